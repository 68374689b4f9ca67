// Package apiclient implements [admin.Operator] over the admin HTTP API of another process.
package apiclient

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"

	"github.com/later-queue/later/admin"
)

var _ admin.Operator = (*Client)(nil)

// Status implements [admin.Operator].
func (c *Client) Status(ctx context.Context) (admin.Status, error) {
	return getJSON[admin.Status](ctx, c, "status", nil)
}

// Why implements [admin.Operator].
func (c *Client) Why(ctx context.Context, queue, key string) (admin.Explanation, error) {
	return getJSON[admin.Explanation](ctx, c, "why", query{"queue": queue, "key": key})
}

// Jobs implements [admin.Operator].
func (c *Client) Jobs(ctx context.Context, queue string, f admin.Filter) (admin.Page, error) {
	return getJSON[admin.Page](ctx, c, "jobs", query{
		"queue": queue, "state": string(f.State), "key": f.Key, "target": f.Target, "error": f.Error,
		"after": f.After, "limit": formatNonZero(f.Limit), "scan": formatNonZero(f.Scan),
	})
}

// Show implements [admin.Operator].
func (c *Client) Show(ctx context.Context, id string) (admin.Job, error) {
	return getJSON[admin.Job](ctx, c, "job", query{"id": id})
}

// FindToken implements [admin.Operator].
func (c *Client) FindToken(ctx context.Context, queue, token string) (admin.Job, error) {
	return getJSON[admin.Job](ctx, c, "token", query{"queue": queue, "token": token})
}

// Retry implements [admin.Operator].
func (c *Client) Retry(ctx context.Context, id string) (admin.Result, error) {
	return postJSON[admin.Result](ctx, c, "retry", query{"id": id}, nil)
}

// Skip implements [admin.Operator].
func (c *Client) Skip(ctx context.Context, id string) (admin.Result, error) {
	return postJSON[admin.Result](ctx, c, "skip", query{"id": id}, nil)
}

// Replay implements [admin.Operator].
func (c *Client) Replay(ctx context.Context, queue string, ids []string) (admin.Resolved, error) {
	return postJSON[admin.Resolved](ctx, c, "replay", query{"queue": queue}, encodeIDs(ids))
}

// Purge implements [admin.Operator].
func (c *Client) Purge(ctx context.Context, queue string, ids []string) (admin.Resolved, error) {
	return postJSON[admin.Resolved](ctx, c, "purge", query{"queue": queue}, encodeIDs(ids))
}

// Pause implements [admin.Operator].
func (c *Client) Pause(ctx context.Context, queue string) (admin.Queue, error) {
	return postJSON[admin.Queue](ctx, c, "pause", query{"queue": queue}, nil)
}

// Resume implements [admin.Operator].
func (c *Client) Resume(ctx context.Context, queue string) (admin.Queue, error) {
	return postJSON[admin.Queue](ctx, c, "resume", query{"queue": queue}, nil)
}

// Push implements [admin.Operator].
func (c *Client) Push(ctx context.Context, queue string, batch admin.Batch) (admin.Pushed, error) {
	body, err := json.Marshal(batch)
	if err != nil {
		return admin.Pushed{}, err
	}
	return postJSON[admin.Pushed](ctx, c, "push", query{"queue": queue}, body)
}

func getJSON[T any](ctx context.Context, c *Client, name string, q query) (T, error) {
	return sendRequest[T](ctx, c, http.MethodGet, name, q, nil)
}

func postJSON[T any](ctx context.Context, c *Client, name string, q query, body []byte) (T, error) {
	return sendRequest[T](ctx, c, http.MethodPost, name, q, body)
}

// A query holds URL query parameters. Empty values are omitted.
type query map[string]string

func (q query) encode() string {
	values := url.Values{}
	for name, value := range q {
		if value != "" {
			values.Set(name, value)
		}
	}
	return values.Encode()
}

func formatNonZero(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}
