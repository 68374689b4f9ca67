package testserver

import (
	"encoding/json"
	"io"
	"net/http"
	"testing"

	"github.com/later-queue/later/internal/testutil"
)

var httpClient = &http.Client{Timeout: testutil.WaitTimeout}

func httpGet(tb testing.TB, url string) []byte {
	tb.Helper()
	req, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		tb.Fatal(err)
	}
	return doRequest(tb, req)
}

func doRequest(tb testing.TB, req *http.Request) []byte {
	tb.Helper()
	response, err := httpClient.Do(req)
	if err != nil {
		tb.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		tb.Fatalf("%s %s: %s %v", req.Method, req.URL, response.Status, err)
	}
	return body
}

func httpGetJSON[T any](tb testing.TB, url string) (value T) {
	tb.Helper()
	if err := json.Unmarshal(httpGet(tb, url), &value); err != nil {
		tb.Fatal(err)
	}
	return value
}
