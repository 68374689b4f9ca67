package openapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/testutil/admintest"
)

// A validatingClient validates every response, and every request that succeeds,
// against openapi.yaml. The API serves a SQLite queue "q", in a synctest bubble.
type validatingClient struct {
	*testing.T
	queue     *later.Queue[string]
	operator  admin.Operator
	handler   http.Handler
	spec      *openapi3.T
	succeeded map[*openapi3.Operation]bool
}

func runWithClient(t *testing.T, test func(c validatingClient)) {
	spec := loadSpec(t)
	for _, schema := range spec.Components.Schemas {
		schema.Value.WithoutAdditionalProperties() // clients must accept new fields, but openapi.yaml must list them all
	}
	synctest.Test(t, func(t *testing.T) {
		box := admintest.Must(later.Open(t.TempDir(), admintest.DiscardLogs))
		defer func() { _ = box.Close() }()
		queue, operator := later.Handle(box, "q", handleJob), admin.New(box)
		synctest.Wait()
		test(validatingClient{t, queue, operator, admin.Handler(operator), spec, map[*openapi3.Operation]bool{}})
	})
}

func handleJob(ctx context.Context, payload string) error {
	switch payload {
	case "bad":
		return errors.New("422")
	case "down":
		return later.RetryAfter(time.Hour, errors.New("503"))
	case "hangs":
		<-ctx.Done()
		return ctx.Err()
	case "fatal":
		return later.Permanent(errors.New("410"))
	}
	return nil
}

func (c validatingClient) pushJob(payload string, opts ...later.PushOption) (id string) {
	defer synctest.Wait()
	return string(admintest.Must(c.queue.Push(c.Context(), payload, opts...)))
}

func (c validatingClient) assertResponse(requestLine string, status int, expectedText string) {
	c.Helper()
	response, r := admintest.SendRequest(c.handler, requestLine), admintest.NewRequest(requestLine)
	if response.Code != status || !strings.Contains(response.Body.String(), expectedText) {
		c.Errorf("%.80s: got %d %s, expected %d with %s", requestLine, response.Code, response.Body, status, expectedText)
	}
	item := c.spec.Paths.Value(strings.TrimPrefix(r.URL.Path, "/api/v1"))
	request := &openapi3filter.RequestValidationInput{
		Request: r, Route: &routers.Route{Spec: c.spec, PathItem: item, Operation: item.GetOperation(r.Method)},
		Options: &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc, RejectWhenRequestBodyNotSpecified: true},
	}
	err := openapi3filter.ValidateResponse(c.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: request, Status: response.Code, Header: response.Header(), Body: io.NopCloser(response.Body),
	})
	if err == nil && response.Code == http.StatusOK {
		c.succeeded[request.Route.Operation] = true
		err = openapi3filter.ValidateRequest(c.Context(), request)
	}
	if err != nil {
		c.Errorf("%.80s: %v", requestLine, err)
	}
}

func TestEveryOperationMatchesSpec(t *testing.T) {
	runWithClient(t, func(c validatingClient) {
		assertOK := func(requestLine, expectedText string) {
			c.Helper()
			c.assertResponse(requestLine, http.StatusOK, expectedText)
		}
		assertOK("GET /history", `"queues":[]`)
		assertOK("GET /status", `"health":"idle"`)
		assertOK("GET /why?queue=q", `"causes":[]`)
		assertOK("GET /jobs?queue=q", `"jobs":[]`)

		bad := c.pushJob("bad", later.Key("k"), later.TTL(time.Hour))
		c.pushJob("behind", later.Key("k"))
		done, fatal := c.pushJob("ok", later.Once("t")), c.pushJob("fatal")
		c.pushJob("down", later.Target("shop"))
		c.pushJob("delayed", later.Key("d"), later.After(time.Hour))
		time.Sleep(time.Minute)

		assertOK("GET /status", `"target":"shop"`)
		assertOK("GET /history?queue=q&span=1h&after=2000-01-01T00:00:01Z", `"pending":4`)
		assertOK("GET /why?queue=q", `"verb":"skip"`)
		assertOK("GET /why?queue=q&key=d", `"waits":"delay"`)
		assertOK("GET /jobs?queue=q&limit=1&scan=5", `"next":`)
		assertOK("GET /jobs?queue=q&state=failing", `"behind":1`)
		assertOK("GET /jobs?queue=q&state=done", done)
		assertOK("GET /job?id="+bad, `"payload":{"text":"\"bad\""}`)
		assertOK("GET /token?queue=q&token=t", done)
		assertOK("POST /retry?id="+bad, `"applied":true`)
		assertOK("POST /skip?id="+bad, `"state":"skipped"`)
		assertOK("POST /pause?queue=q", `"paused":true`)
		assertOK(fmt.Sprintf(`POST /replay?queue=q {"ids": [%q]}`, bad), `{"jobs":1}`)
		assertOK(fmt.Sprintf(`POST /purge?queue=q {"ids": [%q, %q]}`, fatal, done), `{"jobs":1}`)
		assertOK(`POST /push?queue=q {"format": "json", "jobs": [{"payload": "Im9rIg==", "key": "p"}]}`, `"repeats":0`)
		assertOK(`POST /push?queue=q {"format": "json", "jobs": []}`, `"ids":[]`)
		assertOK("POST /resume?queue=q", `"paused":false`)
		assertOK("GET /openapi.yaml", "openapi: 3")

		for path, item := range c.spec.Paths.Map() {
			for method, operation := range item.Operations() {
				if !c.succeeded[operation] {
					c.Errorf("this test does not request %s %s", method, path)
				}
			}
		}
	})
}

func TestErrorGroupsAndHangingTargetsMatchSpec(t *testing.T) {
	runWithClient(t, func(c validatingClient) {
		c.pushJob("bad")
		c.pushJob("bad")
		c.pushJob("hangs", later.Target("crm"))
		time.Sleep(10 * time.Second)
		c.assertResponse("GET /status", http.StatusOK, `"hanging":[{"target":"crm"`)
		c.assertResponse("GET /why?queue=q", http.StatusOK, `"group":{"error":"422","count":2,`)
		c.assertResponse("GET /jobs?queue=q&state=failing&error=404", http.StatusOK, `"jobs":[]`)
	})
}

func TestInvalidRequestGetsDescriptiveProblem(t *testing.T) {
	runWithClient(t, func(c validatingClient) {
		done := c.pushJob("ok")
		for requestLine, expectedText := range map[string]string{
			"GET /jobs":                               "queue is missing",
			"GET /jobs?queue=q&kee=k":                 `\"kee\" is unknown`,
			"GET /jobs?queue=q&queue=r":               "given 2 times",
			"GET /jobs?queue=%zz":                     "percent-encode",
			"GET /jobs?queue=q&limit=many":            "whole number",
			"GET /jobs?queue=q&limit=1001":            "from 1 to 1000",
			"GET /jobs?queue=q&scan=100001":           "from 1 to 100000",
			"GET /jobs?queue=q&state=stuck":           "none of pending",
			"GET /jobs?queue=q&after=2":               "of a page",
			"GET /jobs?queue=q&after=1.0x":            "of a page",
			"GET /history?span=2h":                    "5m, 1h or 24h",
			"GET /history?after=noon":                 "must be a time",
			"GET /job?id=7":                           "not a job ID",
			"POST /purge?queue=q":                     "must be JSON",
			`POST /purge?queue=q {"id": ["7"]}`:       "must be JSON",
			`POST /replay?queue=q {"ids": ["7", ""]}`: "not a job ID",
		} {
			c.assertResponse(requestLine, http.StatusBadRequest, expectedText)
		}
		c.assertResponse("GET /why?queue=typo", http.StatusNotFound, `"code":"no_queue"`)
		c.assertResponse("GET /token?queue=q&token=typo", http.StatusNotFound, `"code":"no_job"`)
		c.assertResponse("POST /skip?id="+done, http.StatusConflict, `"code":"wrong_state"`)
		c.assertResponse("POST /purge?queue=q "+strings.Repeat(" ", 1<<20), http.StatusRequestEntityTooLarge, "at most 1000 IDs")

		for requestLine, status := range map[string]int{"GET /pause?queue=q": 405, "POST /status": 405, "GET /typo": 404} {
			var problem admin.Problem
			response := admintest.SendRequest(c.handler, requestLine)
			if err := json.Unmarshal(response.Body.Bytes(), &problem); err != nil || response.Code != status || problem.Status != status {
				c.Errorf("%s: got %d %s", requestLine, response.Code, response.Body)
			}
		}
		if explanation := admintest.Must(c.operator.Why(c.Context(), "q", "")); explanation.Queue.Health != admin.Idle || len(explanation.Causes) > 0 {
			c.Errorf("got %+v, expected an idle queue without causes", explanation)
		}
	})
}
