package admintest

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
)

// A View is a CLI command or a dashboard page, and the API requests that it makes.
type View struct {
	Name     string
	Fragment string   // of the page's URL; empty for a command
	Requests []string // targets of GET requests
}

func newPageView(name, fragment string, requests ...string) View {
	return View{name, "#/" + fragment, append([]string{"/status", "/history?span=5m"}, requests...)}
}

// NewQueueView returns the page that lists the jobs of queue in state.
func NewQueueView(queue, state string) View {
	return newPageView(queue+"-"+state, "queue?name="+queue+"&state="+state, "/why?queue="+queue, "/jobs?queue="+queue+"&state="+state+"&limit=25")
}

// ListViews returns the views of a box that [FillBacklog] has filled.
func ListViews(box *later.Box) []View {
	firstID := Must(admin.New(box).Jobs(context.Background(), "blocked", admin.Filter{Limit: 1})).Jobs[0].ID
	key := formatKey(7)
	var searchRequests []string
	for _, spec := range backlogQueues {
		searchRequests = append(searchRequests, "/token?queue="+spec.name+"&token="+key, "/why?queue="+spec.name+"&key="+key)
		for _, state := range []string{"pending", "dead", "done"} {
			searchRequests = append(searchRequests, fmt.Sprintf("/jobs?queue=%s&state=%s&key=%s&limit=10", spec.name, state, key))
		}
	}
	return []View{
		{Name: "status", Requests: []string{"/status"}},
		{Name: "why-blocked", Requests: []string{"/why?queue=blocked"}},
		{Name: "why-down", Requests: []string{"/why?queue=down"}},
		{Name: "why-failing", Requests: []string{"/why?queue=failing"}},
		{Name: "why-key", Requests: []string{"/why?queue=blocked&key=" + key}},
		newPageView("overview", "", "/why?queue=blocked", "/why?queue=down", "/why?queue=failing"),
		NewQueueView("blocked", "pending"), NewQueueView("blocked", "failing"), NewQueueView("down", "pending"),
		NewQueueView("dead", "dead"), NewQueueView("done", "done"),
		newPageView("key", "queue?name=blocked&key="+key, "/why?queue=blocked&key="+key, "/jobs?queue=blocked&key="+key+"&limit=25"),
		newPageView("job", "job?id="+firstID, "/job?id="+firstID),
		newPageView("search", "search?q="+key, searchRequests...),
	}
}

// SendRequests sends the view's requests to handler, and fails the test on an
// error response. A search may get 404, for a token that no job has.
func (v View) SendRequests(tb testing.TB, handler http.Handler) {
	for _, target := range v.Requests {
		response := SendRequest(handler, "GET "+target)
		if response.Code != http.StatusOK && (response.Code != http.StatusNotFound || v.Name != "search") {
			tb.Fatalf("%s: got %d %s", target, response.Code, response.Body)
		}
	}
}
