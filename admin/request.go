package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/httputil"
)

// maxIDListBytes fits MaxLimit IDs with any reasonable indentation.
const maxIDListBytes = 128 << 10

// An apiRequest is a request whose query parameters are valid for its endpoint.
type apiRequest struct {
	url.Values
	ctx       context.Context
	limitBody func(limit int64) io.Reader
}

// parseRequest rejects unknown and repeated parameters, because a misspelled
// filter would otherwise match every job.
func parseRequest(w http.ResponseWriter, r *http.Request, route endpoint) (apiRequest, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return apiRequest{}, newInvalidError("the query is malformed (%v): percent-encode its values", err)
	}
	known := slices.Concat(route.required, route.optional)
	for name, values := range query {
		if !slices.Contains(known, name) {
			return apiRequest{}, newInvalidError("parameter %.40q is unknown: this path takes %s", name, cmp.Or(strings.Join(known, ", "), "none"))
		}
		if len(values) > 1 {
			return apiRequest{}, newInvalidError("parameter %s is given %d times: give it once", name, len(values))
		}
	}
	for _, name := range route.required {
		if query.Get(name) == "" {
			return apiRequest{}, newInvalidError("parameter %s is missing from the query", name)
		}
	}
	return apiRequest{query, r.Context(), func(limit int64) io.Reader { return http.MaxBytesReader(w, r.Body, limit) }}, nil
}

func (request apiRequest) parseInt(name string) (int, error) {
	n, err := strconv.Atoi(cmp.Or(request.Get(name), "0"))
	if err != nil {
		return 0, newInvalidError("parameter %s must be a whole number", name)
	}
	return n, nil
}

func (request apiRequest) parseTime(name string) (time.Time, error) {
	if request.Get(name) == "" {
		return time.Time{}, nil
	}
	t, err := time.Parse(time.RFC3339, request.Get(name))
	if err != nil {
		return t, newInvalidError("parameter %s must be a time such as 2027-01-31T12:00:00Z", name)
	}
	return t, nil
}

func (request apiRequest) readIDs() ([]string, error) {
	text, err := io.ReadAll(request.limitBody(maxIDListBytes))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, newProblem(http.StatusRequestEntityTooLarge, "the body is over %d KiB: send at most %d IDs at a time", maxIDListBytes>>10, MaxLimit)
	}
	if err != nil {
		return nil, newInvalidError("the body could not be read: %v", err)
	}
	var body struct {
		IDs []string `json:"ids"`
	}
	if json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &body) != nil || body.IDs == nil {
		return nil, newInvalidError(`the body must be JSON such as {"ids": ["ID", "ID"]}`)
	}
	return body.IDs, nil
}

// maxBatchBytes fits a base64-encoded job of the default maximum size.
const maxBatchBytes = 32 << 20

func (request apiRequest) readBatch() (batch Batch, err error) {
	text, err := io.ReadAll(request.limitBody(maxBatchBytes))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return batch, fmt.Errorf("%w: the API takes %d MiB at a time, in base64", later.ErrTooLarge, maxBatchBytes>>20)
	}
	if httputil.CountJSONCommas(text) > MaxBatch*reflect.TypeFor[NewJob]().NumField() {
		return batch, newInvalidError("one call takes %d jobs at most", MaxBatch)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err == nil {
		err = decoder.Decode(&batch)
	}
	if err != nil {
		return batch, newInvalidError(`the body must be JSON such as {"format": "json", "jobs": [{"payload": "BASE64"}]}: %.200v`, err)
	}
	if decoder.More() {
		return batch, newInvalidError("the body goes on after the batch")
	}
	return batch, nil
}
