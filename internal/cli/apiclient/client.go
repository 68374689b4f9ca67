package apiclient

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
)

const (
	requestTimeout   = time.Minute
	maxResponseBytes = 64 << 20
)

// A Client is an [admin.Operator]. It returns the server's error responses as [*admin.Problem].
type Client struct {
	baseURL    *url.URL
	token      string
	httpClient *http.Client
}

// New returns a client of the server whose dashboard is at baseURL. The token may be empty.
func New(baseURL, token string) (*Client, error) {
	base, err := url.Parse(strings.TrimSpace(baseURL))
	// The errors quote neither baseURL, which can contain a password, nor token.
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, fmt.Errorf("%w: the URL must be that of the dashboard, such as http://localhost:7070", later.ErrInvalid)
	}
	if !httpguts.ValidHeaderFieldValue(token) {
		return nil, fmt.Errorf("%w: the token has a line break or another control character", later.ErrInvalid)
	}
	base.RawQuery, base.Fragment = "", ""
	return &Client{base, token, &http.Client{
		Timeout: requestTimeout,
		// Following a redirect would forward the Later-Token header.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

func encodeIDs(ids []string) []byte {
	body, _ := json.Marshal(map[string][]string{"ids": append([]string{}, ids...)}) // strings always encode
	return body
}

func sendRequest[T any](ctx context.Context, c *Client, method, name string, q query, body []byte) (result T, err error) {
	address := c.baseURL.JoinPath("api/v1", name)
	address.RawQuery = q.encode()
	req, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(body))
	if err != nil {
		return result, c.wrapTransportError(err)
	}
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if c.token != "" {
		req.Header.Set("Later-Token", c.token)
	}
	resp, err := c.httpClient.Do(req)
	if err != nil {
		return result, c.wrapTransportError(err)
	}
	defer func() { _ = resp.Body.Close() }()

	decoder := json.NewDecoder(io.LimitReader(resp.Body, maxResponseBytes))
	switch mediaType, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type")); {
	case mediaType == "application/json" && resp.StatusCode == http.StatusOK:
		if err := decoder.Decode(&result); err != nil {
			return result, c.wrapTransportError(err)
		}
		return result, nil
	case mediaType == "application/problem+json":
		if problem := new(admin.Problem); decoder.Decode(problem) == nil && problem.Detail != "" {
			return result, problem
		}
	}
	return result, fmt.Errorf("%s answered %d %s, and not as Later does: give the URL of the dashboard",
		c.baseURL.Host, resp.StatusCode, http.StatusText(resp.StatusCode))
}

// wrapTransportError removes the URL, which may contain secrets, from an error of net/http.
func (c *Client) wrapTransportError(err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	return fmt.Errorf("no answer from %s: %w", c.baseURL.Host, err)
}
