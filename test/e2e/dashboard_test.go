package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"regexp"
	"testing"

	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/test/browser"
)

func TestDashboardShowsOutageAndSkipsFailingJob(t *testing.T) {
	t.Parallel()
	tab, received := browser.NewTab(t), make(chan string, 100)
	receiver := newReceiver(t, func(_ *http.Request, actual receivedRequest) int {
		if actual.body == `{"lap":-1}` {
			return http.StatusUnprocessableEntity
		}
		received <- actual.body
		return http.StatusOK
	})
	later := startServe(t, t.TempDir(), "--to", "laps="+receiver.url)
	tab.Open(later.url)
	tab.WaitForText("h1", "Nothing is stuck")

	receiver.offline.Store(true)
	for _, lap := range []int{1, -1, 2, 3, 4} {
		later.pushRequest("/to/laps", fmt.Sprintf(`{"lap":%d}`, lap))
	}
	tab.WaitForText(".cause-row", "Outage", "laps", "answered 503", "Since", "Next try")
	tab.Click(".cause-row", "Why?")
	tab.WaitForText(".why", "the receiver is down, and 5 jobs are pending", "Nothing is lost")

	receiver.offline.Store(false)
	tab.WaitForText(".cause", "422 Unprocessable Entity", "with 3 jobs behind it")
	tab.Click(".cause", "Open job")
	tab.WaitForText(".payload", "POST", `"lap": -1`)
	tab.Click(".heading", "Skip")
	tab.WaitForText("dialog", "Skip 1 job?", "behind it (3)")
	tab.Click("dialog", "Skip")
	tab.WaitForText(".heading", "skipped")

	tab.Click(".sidebar", "Overview")
	tab.WaitForText("h1", "Nothing is stuck")
	tab.WaitForText(".chart", "Backlog", "\n0\n")
	for lap := 1; lap <= 4; lap++ {
		if actual, expected := testutil.Receive(t, "a request", received), fmt.Sprintf(`{"lap":%d}`, lap); actual != expected {
			t.Errorf("got %s, expected %s", actual, expected)
		}
	}
}

func TestDashboardRequiresTokenAndRedactsSecrets(t *testing.T) {
	t.Parallel()
	tab := browser.NewTab(t)
	// The receiver returns an error status, and echoes the request.
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, _ := httputil.DumpRequest(r, true)
		w.WriteHeader(map[string]int{"dead": 410, "down": 503, "failing": 422}[r.Header.Get("X-Queue")])
		_, _ = w.Write(request)
	}))
	t.Cleanup(echo.Close)
	const token = "hunter2-token"
	queues, config := []string{"dead", "down", "failing"}, "token = '"+token+"'\n"
	for _, name := range queues {
		config += fmt.Sprintf(`
			[queues.%[1]s]
			url = "http://user:hunter2@%[2]s/hunter2?key=hunter2"
			headers = { X-Api-Key = "hunter2", X-Queue = %[1]q }
			give_up_on = [410]
			`, name, echo.Listener.Addr())
	}
	later, ids := startServeWithConfig(t, config), map[string]string{}
	for _, name := range queues {
		var job struct{ ID string }
		response := later.pushRequest("/to/"+name+"/orders?sig=hunter2", `{"user":"ada","password":"hunter2","next":"https://a:hunter2@b/?c=hunter2"}`,
			"Later-Token", token, "Later-Key", "k", "Authorization", "Bearer hunter2", "Cookie", "a=hunter2", "X-Own", "hunter2")
		if err := json.Unmarshal([]byte(response), &job); err != nil {
			t.Fatal(err)
		}
		ids[name] = job.ID
	}

	tab.Open(later.url + "/#/queue?name=dead")
	tab.WaitForText("form", "The server's token")
	tab.PressKeys("wrong" + browser.KeyEnter)
	tab.WaitForText("form", "does not take that token")
	// Record all further API responses in window.seen.
	tab.WaitUntil(`() => {
		const fetchAnswer = fetch;
		window.seen = "";
		window.fetch = async (...request) => {
			const answer = await fetchAnswer(...request);
			const text = await answer.clone().text();
			seen += request[0] + text;
			return answer;
		};
		return true;
	}`)
	tab.PressKeys(token + browser.KeyEnter)
	tab.WaitForText(".why", "410 Gone")

	assertPageHasNoSecret := func(fragment string, texts ...string) {
		t.Helper()
		tab.WaitUntil(`(fragment) => Boolean(location.hash = fragment)`, fragment)
		tab.WaitForText("main", texts...)
		seen := browser.Evaluate[string](tab, `() => seen + document.documentElement.outerHTML + location.href + document.cookie + JSON.stringify(localStorage)`)
		// The second alternative is user:hunter2 in base64, as in basic authentication.
		if match := regexp.MustCompile(`.{0,200}(hunter2|dXNlcjpodW50ZXIy)`).FindString(seen); match != "" {
			t.Errorf("%s shows a secret: %q", fragment, match)
		}
	}
	assertPageHasNoSecret("#/", "503 Service Unavailable", "422 Unprocessable Entity")
	assertPageHasNoSecret("#/search?q=k", "In dead", "In down", "In failing")
	for name, id := range ids {
		assertPageHasNoSecret("#/queue?name="+name, fmt.Sprintf("queue %q", name), id[24:])
		assertPageHasNoSecret("#/job?id="+id, id, "/orders?sig=***", "Authorization: ***", `"user": "ada"`, `"password": "***"`)
	}

	tab.Click(".top", "Sign out")
	tab.WaitForText("form", "The server's token")
	tab.WaitUntil(`async () => sessionStorage.length === 0 && (await fetch("api/v1/status")).status === 401`)
}
