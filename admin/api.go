package admin

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"net/http"
)

//go:embed openapi.yaml
var openAPISpec []byte

// An endpoint takes queue names as query parameters, because browsers and
// proxies would normalize a name such as ".." or "a/b" in the path.
type endpoint struct {
	method             string
	required, optional []string
	handle             func(http.ResponseWriter, apiRequest) error
}

type api struct {
	operator  Operator
	history   statusHistory
	endpoints map[string]endpoint
}

func newAPI(operator Operator) *api {
	const get, post = http.MethodGet, http.MethodPost
	id, queue := []string{"id"}, []string{"queue"}
	a := &api{operator: operator}
	a.endpoints = map[string]endpoint{
		"status":       {get, nil, nil, handleAsJSON(a.getStatus)},
		"history":      {get, nil, []string{"queue", "span", "after"}, handleAsJSON(a.getHistory)},
		"why":          {get, queue, []string{"key"}, handleAsJSON(a.getExplanation)},
		"jobs":         {get, queue, []string{"state", "key", "target", "error", "after", "limit", "scan"}, handleAsJSON(a.listJobs)},
		"job":          {get, id, nil, handleWithParameter("id", operator.Show)},
		"token":        {get, []string{"queue", "token"}, nil, handleAsJSON(a.findToken)},
		"retry":        {post, id, nil, handleWithParameter("id", operator.Retry)},
		"skip":         {post, id, nil, handleWithParameter("id", operator.Skip)},
		"replay":       {post, queue, nil, handleWithIDs(operator.Replay)},
		"purge":        {post, queue, nil, handleWithIDs(operator.Purge)},
		"pause":        {post, queue, nil, handleWithParameter("queue", operator.Pause)},
		"resume":       {post, queue, nil, handleWithParameter("queue", operator.Resume)},
		"push":         {post, queue, nil, handleAsJSON(a.pushBatch)},
		"openapi.yaml": {get, nil, nil, serveOpenAPISpec},
	}
	return a
}

func (a *api) serveEndpoint(w http.ResponseWriter, r *http.Request, name string) error {
	route, ok := a.endpoints[name]
	if !ok {
		return newProblem(http.StatusNotFound, "the API has no %.40q: see openapi.yaml beside it", name)
	}
	if err := requireMethod(w, r, route.method); err != nil {
		return err
	}
	request, err := parseRequest(w, r, route)
	if err != nil {
		return err
	}
	return route.handle(w, request)
}

func (a *api) getStatus(request apiRequest) (Status, error) {
	status, err := a.operator.Status(request.ctx)
	if err == nil {
		a.history.recordStatus(status)
	}
	return status, err
}

func (a *api) getHistory(request apiRequest) (timeline, error) {
	after, err := request.parseTime("after")
	if err != nil {
		return timeline{}, err
	}
	return a.history.readTimeline(request.Get("span"), request.Get("queue"), after)
}

func (a *api) getExplanation(request apiRequest) (Explanation, error) {
	return a.operator.Why(request.ctx, request.Get("queue"), request.Get("key"))
}

func (a *api) listJobs(request apiRequest) (Page, error) {
	limit, limitErr := request.parseInt("limit")
	scan, scanErr := request.parseInt("scan")
	if err := errors.Join(limitErr, scanErr); err != nil {
		return Page{}, err
	}
	return a.operator.Jobs(request.ctx, request.Get("queue"), Filter{
		State: State(request.Get("state")), Key: request.Get("key"), Target: request.Get("target"), Error: request.Get("error"),
		After: request.Get("after"), Limit: limit, Scan: scan,
	})
}

func (a *api) findToken(request apiRequest) (Job, error) {
	return a.operator.FindToken(request.ctx, request.Get("queue"), request.Get("token"))
}

func (a *api) pushBatch(request apiRequest) (Pushed, error) {
	batch, err := request.readBatch()
	if err != nil {
		return Pushed{}, err
	}
	return a.operator.Push(request.ctx, request.Get("queue"), batch)
}

func serveOpenAPISpec(w http.ResponseWriter, _ apiRequest) error {
	w.Header().Set("Content-Type", "application/yaml")
	_, _ = w.Write(openAPISpec) // fails only when the client has disconnected
	return nil
}

func handleWithParameter[T any](parameter string, method func(context.Context, string) (T, error)) func(http.ResponseWriter, apiRequest) error {
	return handleAsJSON(func(request apiRequest) (T, error) { return method(request.ctx, request.Get(parameter)) })
}

func handleWithIDs(method func(context.Context, string, []string) (Resolved, error)) func(http.ResponseWriter, apiRequest) error {
	return handleAsJSON(func(request apiRequest) (Resolved, error) {
		ids, err := request.readIDs()
		if err != nil {
			return Resolved{}, err
		}
		return method(request.ctx, request.Get("queue"), ids)
	})
}

func handleAsJSON[T any](handle func(apiRequest) (T, error)) func(http.ResponseWriter, apiRequest) error {
	return func(w http.ResponseWriter, request apiRequest) error {
		value, err := handle(request)
		if err != nil {
			return err
		}
		body, err := json.Marshal(value)
		if err != nil {
			return err
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(append(body, '\n')) // fails only when the client has disconnected
		return nil
	}
}
