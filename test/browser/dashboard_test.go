package browser_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/testutil/admintest"
	"github.com/later-queue/later/test/browser"
)

const mountPath = "/ops/later"

// A fixture is an application that has mounted the dashboard at mountPath, and a browser tab.
type fixture struct {
	*browser.Tab
	t          *testing.T
	url        string
	box        *later.Box
	operator   admin.Operator
	allSucceed atomic.Bool
	offline    atomic.Bool
	apiCalled  atomic.Bool // the API received a request
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	f := &fixture{Tab: browser.NewTab(t), t: t, box: later.InMemory(admintest.DiscardLogs, later.Grace(0))}
	t.Cleanup(func() { _ = f.box.Close() })
	f.operator = admin.New(f.box)
	mux := http.NewServeMux()
	mux.Handle(mountPath+"/", http.StripPrefix(mountPath, admin.Handler(f.operator)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, mountPath) && r.URL.Path != "/favicon.ico" {
			t.Errorf("the page requested %s, which is outside mountPath", r.URL)
		}
		if f.offline.Load() {
			panic(http.ErrAbortHandler)
		}
		if strings.Contains(r.URL.Path, "/api/") {
			f.apiCalled.Store(true)
		}
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	f.url = server.URL + mountPath + "/"
	return f
}

// createQueue returns the push function of a queue whose payloads have the form
// "OUTCOME ERROR_TEXT". A failed job is not retried within the test's run time.
func (f *fixture) createQueue(name string) func(payload string, opts ...later.PushOption) string {
	q := later.Handle(f.box, name, func(_ context.Context, job []byte) error {
		switch outcome, errorText, _ := strings.Cut(string(job), " "); {
		case f.allSucceed.Load():
		case outcome == "bad":
			return errors.New(errorText)
		case outcome == "down":
			return later.RetryAfter(time.Hour, errors.New(errorText))
		case outcome == "fatal":
			return later.Permanent(errors.New(errorText))
		}
		return nil
	}, later.RetryEvery(time.Hour))
	return func(payload string, opts ...later.PushOption) string {
		return string(admintest.Must(q.Push(f.t.Context(), []byte(payload), opts...)))
	}
}

func (f *fixture) waitForQueueCounts(pending, dead int, done int64) {
	f.t.Helper()
	f.WaitUntil(`async (expected) => {
		const [q] = (await (await fetch("api/v1/status")).json()).queues;
		return [q.pending, q.dead, q.done].join(" ") === expected;
	}`, fmt.Sprint(pending, dead, done))
}

func (f *fixture) confirmDialog(question, verb, outcome string) {
	f.t.Helper()
	f.WaitForText("dialog", question)
	f.Click("dialog", verb)
	f.WaitForText("#toast", outcome)
}

func TestDashboardRetriesPausesReplaysAndPurges(t *testing.T) {
	f := newFixture(t)
	f.Open(strings.TrimSuffix(f.url, "/"))
	f.WaitForText("h1", "No queues yet")

	push := f.createQueue("mail")
	for range 30 {
		push("fatal 550")
	}
	push("bad 451")
	f.waitForQueueCounts(1, 30, 0)
	f.WaitForText("h1", "1 of 1 queue needs attention")
	f.Click("table", "30")
	f.WaitUntil(`() => document.activeElement.ariaLabel === "Jobs" && scrollY > 0`)
	f.Click(".pager", "Next page")
	f.WaitUntil(`() => document.querySelectorAll("tbody tr").length === 5`)
	f.Click("tbody", "Select job")
	f.Click(".section-head", "Purge 1 selected")
	f.confirmDialog("Purge 1 job?", "Purge", "Purged 1 job.")
	f.waitForQueueCounts(1, 29, 0)

	f.allSucceed.Store(true)
	f.Click(".cause", "Retry now")
	f.waitForQueueCounts(0, 29, 1)

	f.Click(".heading", "Pause")
	f.confirmDialog("Pause the queue?", "Pause", "The queue is paused.")
	f.Click(".cause", "Replay all")
	f.confirmDialog("Replay 29 jobs?", "Replay", "Replayed 29 jobs.")
	f.waitForQueueCounts(29, 0, 1)
	f.Click(".heading", "Resume")
	f.waitForQueueCounts(0, 0, 30)
	f.WaitForText(".summary", "Nothing is pending")
	f.WaitUntil(`() => [...document.querySelectorAll(".chart .line")].filter((line) => line.getBBox().width > 0).length === 3`)
}

func TestDashboardWorksWithKeyboardOnly(t *testing.T) {
	f := newFixture(t)
	push := f.createQueue("ledger")
	bad := push("bad 422", later.Key("ada"), later.Once("order/1"))
	push("ok", later.Key("ada"))
	f.Open(f.url)
	f.WaitForText(".cause-row", "Blocked key", "ada", "422")

	for _, text := range []string{" " + strings.ToUpper(bad), "order/1", "ada"} {
		f.PressKeys("/" + text + browser.KeyEnter)
		f.WaitForText("main", strings.TrimSpace(text), "In ledger", bad[24:])
		f.WaitUntil(`() => document.activeElement.tagName === "H1"`)
	}
	f.FocusWithTabKey("…" + bad[24:])
	f.PressKeys(browser.KeyEnter)
	f.WaitForText(".timeline", "Pushed", "Failed", "422", "Next try")

	// The focus survives a refresh, and a second Enter cancels the dialog.
	f.FocusWithTabKey("Skip…")
	push("ok", later.Key("ada"))
	f.WaitForText(".sidebar", "3")
	for _, cancel := range []string{browser.KeyEnter, browser.KeyEscape} {
		f.PressKeys(browser.KeyEnter)
		f.WaitForText("dialog", "Skip 1 job?", "behind it (2)")
		f.PressKeys(cancel)
		f.WaitUntil(`() => !dialog.open && document.activeElement.innerText === "Skip…"`)
	}
	f.waitForQueueCounts(3, 0, 0)
	f.PressKeys(browser.KeyEnter)
	f.WaitForText("dialog", "Skip 1 job?")
	f.FocusWithTabKey("Skip")
	f.PressKeys(browser.KeyEnter)
	f.waitForQueueCounts(0, 1, 2)
	f.WaitForText(".heading", "skipped")
	f.WaitUntil(`() => document.querySelector("main").contains(document.activeElement)`)
}

func TestDashboardEscapesMarkupAndFitsNarrowViewport(t *testing.T) {
	const markup = `"'></a><img src=x onerror=alert(1)><script>alert(1)</script>&amp;#%zz`
	const name = `<i>q</i>/..#?&%`
	longText := strings.Repeat("W", 170)
	f := newFixture(t)
	push := f.createQueue(name)
	id := push("bad "+markup+"\u202e\x1b[2J"+longText, later.Key(markup+longText), later.Once(markup))
	push("down "+markup, later.Target("javascript:alert(1)"+longText))
	push("fatal "+markup, later.Key("<b>"))
	for i := range 2 {
		push(fmt.Sprint("bad <i>row ", i, " ", longText), later.Target(fmt.Sprint(markup, i, longText)))
	}
	f.Open(f.url)

	assertRenderedSafely := func(selector string, texts ...string) {
		t.Helper()
		f.WaitForText(selector, texts...)
		if injected := browser.Evaluate[[]string](f.Tab, `() => [...document.body.querySelectorAll("i, b, script, [onerror], img:not(.brand img), a:not([href^='#/'])")].map((e) => e.outerHTML)`); len(injected) > 0 {
			t.Errorf("text was parsed as markup: %q", injected)
		}
		for _, width := range []int64{320, 800, 1400} {
			f.ResizeViewport(width, 800)
			f.WaitUntil(`() => document.documentElement.scrollWidth <= innerWidth`)
		}
		f.ResizeViewport(360, 800)
	}
	assertRenderedSafely("main", name, markup, "Outage", "Failing jobs", "<i>row … W")
	f.Click("table", name)
	assertRenderedSafely(".why", markup+`\u202e\u001b[2J`, "javascript:alert(1)", "Blocked key", markup+"1", "Dead jobs")
	f.Click("table", markup)
	assertRenderedSafely(".summary", "waits for job "+id)
	f.Click(".cause", "Open job")
	assertRenderedSafely(".payload", "bad "+markup)
	f.Click(".heading", "Skip")
	assertRenderedSafely("dialog", name)
	f.Open(f.url + "#/search?q=" + url.QueryEscape(markup))
	assertRenderedSafely("main", "Search for "+markup, id[24:])
	f.Open(f.url + "#/queue?name=" + url.QueryEscape("<b>typo"))
	assertRenderedSafely("main", "Not found", `no such queue: "<b>typo"`)
}

func TestDashboardFollowsSystemThemeUntilOverridden(t *testing.T) {
	f := newFixture(t)
	waitForDarkTheme := func(dark bool) {
		t.Helper()
		f.WaitUntil(`(dark) => parseInt(getComputedStyle(document.body).backgroundColor.slice(4)) < 128 === dark`, dark)
	}
	f.SetColorScheme("light")
	f.Open(f.url)
	waitForDarkTheme(false)
	f.SetColorScheme("dark")
	waitForDarkTheme(true)
	f.Click(".top", "Switch between light and dark")
	f.Open(f.url)
	waitForDarkTheme(false)
}

func TestDashboardShowsOfflineStateAndRecovers(t *testing.T) {
	f := newFixture(t)
	push := f.createQueue("mail")
	f.Open(f.url)
	f.WaitForText("h1", "Nothing is stuck")
	f.offline.Store(true)
	f.WaitForText("#app", "Offline", "The server does not answer. What you see is from", "Nothing is stuck")
	push("down 503")
	f.offline.Store(false)
	f.WaitForText("#app", "Live", "Outage", "503")
}

func TestDashboardReportsFullQueueWithoutFailures(t *testing.T) {
	f := newFixture(t)
	q := later.Handle(f.box, "q", func(context.Context, int) error { return nil }, later.Capacity(1))
	admintest.Must(q.Push(t.Context(), 1, later.After(time.Hour)))
	f.Open(f.url)
	f.WaitForText("main", "needs attention", "Full", "refuses pushes")
}

func TestDashboardBlocksCrossOriginWritesReadsAndFraming(t *testing.T) {
	f := newFixture(t)
	f.createQueue("q")
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `<!doctype html><iframe src="%[1]s" onload="window.framed = true"></iframe>
			<form method="post" action="%[1]sapi/v1/pause?queue=q"><button>Send</button></form>`, f.url)
	}))
	defer other.Close()
	f.Open(other.URL)
	f.WaitUntil(`() => window.framed`)
	if f.apiCalled.Load() {
		t.Error("the dashboard ran in another site's frame")
	}
	f.WaitUntil(`(url) => fetch(url).then(() => false, () => true)`, f.url+"api/v1/status")
	f.Click("form", "Send")
	f.WaitForText("body", "changes that another site asks for are refused")
	if admintest.Must(f.operator.Status(t.Context())).Queues[0].Paused {
		t.Error("another site has paused the queue")
	}
}

func TestDashboardRequestsMatchBenchmarkedViews(t *testing.T) {
	f := newFixture(t)
	admintest.FillBacklog(t, f.box, 100)
	for _, v := range admintest.ListViews(f.box) {
		if v.Fragment == "" {
			continue
		}
		f.Open(f.url + v.Fragment)
		f.WaitForText("h1")
		f.WaitUntil(`(expected) => {
			const calls = performance.getEntriesByType("resource").map(({name}) => name.split("/api/v1")[1]?.replace(/\?$|&after=.*/, ""));
			return String([...new Set(calls.filter(Boolean))].sort()) === String(expected);
		}`, slices.Sorted(slices.Values(v.Requests)))
	}
}
