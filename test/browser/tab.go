// Package browser drives Chromium with mouse and keyboard events, locating
// elements by their visible text. Its tests cover the dashboard.
package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/internal/testutil/testserver"
)

// Keys for [Tab.PressKeys].
const (
	KeyEnter  = kb.Enter
	KeyEscape = kb.Escape
)

// A Tab is the only tab of a dedicated browser. Its methods wait for their
// preconditions, and fail the test after [testutil.WaitTimeout].
type Tab struct {
	t   *testing.T
	ctx context.Context
}

// NewTab runs a browser, which can reach only 127.0.0.1, until the test ends. An
// uncaught exception or a Content Security Policy violation fails the test.
func NewTab(t *testing.T) *Tab {
	t.Helper()
	ctx, cancel := chromedp.NewContext(context.Background(),
		chromedp.WithListener(func(event any) {
			switch e := event.(type) {
			case *runtime.EventExceptionThrown:
				t.Errorf("uncaught exception: %+v", e.ExceptionDetails.Exception)
			case *log.EventEntryAdded:
				if e.Entry.Source == "security" && strings.Contains(e.Entry.Text, "-src") {
					t.Errorf("Content Security Policy violation: %s", e.Entry.Text)
				}
			}
		}),
		chromedp.WithAllocatorOptions(
			chromedp.ExecPath(testserver.RequireProgram(t, "chromium")),
			chromedp.NoSandbox, // the sandbox needs privileges that containers lack
			chromedp.Flag("no-proxy-server", true),
			chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
			chromedp.WSURLReadTimeout(testutil.WaitTimeout)))
	t.Cleanup(cancel)
	if err := chromedp.Do(ctx, chromedp.EmulateViewport(1400, 1000)); err != nil {
		t.Fatalf("starting the browser: %v", err)
	}
	return &Tab{t, ctx}
}

func runAction[T any](tab *Tab, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(tab.ctx, testutil.WaitTimeout)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func (tab *Tab) mustRun(action chromedp.Action[chromedp.Void]) {
	tab.t.Helper()
	if _, err := runAction(tab, action); err != nil {
		tab.t.Fatal(err)
	}
}

func sendCommand[P, R any](tab *Tab, command cdp.Command[P, R], params P) {
	tab.t.Helper()
	tab.mustRun(chromedp.Func(func(ctx context.Context, target *chromedp.Target) error {
		_, err := cdp.Call(ctx, target, command, params)
		return err
	}))
}

func newCallAction[T any](function string, args ...any) chromedp.Action[T] {
	encodedArgs, _ := json.Marshal(append([]any{}, args...)) // args are strings, numbers and booleans
	return chromedp.Evaluate[T](fmt.Sprintf("(%s)(...%s)", function, encodedArgs), chromedp.EvalAwaitPromise)
}

// Evaluate calls a JavaScript function with args, and returns its awaited result.
func Evaluate[T any](tab *Tab, function string, args ...any) T {
	tab.t.Helper()
	value, err := runAction(tab, newCallAction[T](function, args...))
	if err != nil {
		tab.t.Fatalf("%s: %v", function, err)
	}
	return value
}

// WaitUntil waits until a JavaScript function returns true.
func (tab *Tab) WaitUntil(function string, args ...any) {
	tab.t.Helper()
	var err error
	isTrue := func() (result bool) {
		result, err = runAction(tab, newCallAction[bool](function, args...)) // it may fail while a page loads
		return result
	}
	if !testutil.PollUntil(testutil.WaitTimeout, isTrue) {
		tab.t.Fatalf("timed out waiting for %s with arguments %q (last error: %v). Page text:\n%s", function, args, err, Evaluate[string](tab, "() => document.body.innerText"))
	}
}

// Open loads url as a new document.
func (tab *Tab) Open(url string) {
	tab.t.Helper()
	tab.mustRun(chromedp.Steps(chromedp.Navigate("about:blank"), chromedp.Navigate(url)))
}

// WaitForText waits until a visible element that matches selector contains all texts.
func (tab *Tab) WaitForText(selector string, texts ...string) {
	tab.t.Helper()
	tab.WaitUntil(`(selector, ...texts) => [...document.querySelectorAll(selector)]
		.some((e) => e.checkVisibility() && texts.every((text) => e.innerText.includes(text)))`, prependArgument(selector, texts)...)
}

func prependArgument(first string, rest []string) []any {
	all := []any{first}
	for _, text := range rest {
		all = append(all, text)
	}
	return all
}

// hasNamePrefix is a JavaScript function. A control's name is its aria-label, or else its text.
const hasNamePrefix = `(e, name) => (e.ariaLabel ?? e.innerText).trim().startsWith(name)`

// Click clicks the first control within selector whose name begins with name,
// once no other element covers it.
func (tab *Tab) Click(selector, name string) {
	tab.t.Helper()
	tab.WaitUntil(`(selector, name) => {
		const control = [...document.querySelectorAll(":is(" + selector + ") :is(a, button, input)")].find((e) => (`+hasNamePrefix+`)(e, name));
		control.scrollIntoView({block: "center"});
		const {x, y, width, height} = control.getClientRects()[0];
		window.clickPoint = [x + width / 2, y + height / 2];
		Object.assign(window, {clickTarget: control, clickMissed: false});
		window.clickGuard ??= (event) => { // a missed click must not activate another element
			window.clickMissed = clickTarget !== null && !clickTarget.contains(event.target);
			window.clickTarget = null;
			if (clickMissed) {
				event.preventDefault();
				event.stopPropagation();
			}
		};
		addEventListener("click", clickGuard, {capture: true});
		return control.contains(document.elementFromPoint(...clickPoint));
	}`, selector, name)
	clickPoint := Evaluate[[2]float64](tab, "() => clickPoint")
	tab.mustRun(chromedp.MouseClickXY(clickPoint[0], clickPoint[1]))
	if Evaluate[bool](tab, "() => window.clickMissed === true") { // a refresh moved the control
		tab.Click(selector, name)
	}
}

// PressKeys presses each key in turn.
func (tab *Tab) PressKeys(keys string) {
	tab.t.Helper()
	for _, key := range keys {
		events := kb.Encode(key)
		down, up := events[0], events[len(events)-1]
		if len(events) == 3 { // a separate char event would be typed even after preventDefault
			down.Type, down.Text = "keyDown", events[1].Text
		}
		sendCommand(tab, input.DispatchKeyEvent, *down)
		sendCommand(tab, input.DispatchKeyEvent, *up)
	}
}

// FocusWithTabKey presses Tab until a control whose name begins with name has the
// focus and a focus outline.
func (tab *Tab) FocusWithTabKey(name string) {
	tab.t.Helper()
	for range 200 {
		if tab.PressKeys(kb.Tab); Evaluate[bool](tab, `(name) => document.activeElement !== document.body && (`+hasNamePrefix+`)(document.activeElement, name)`, name) {
			tab.WaitUntil(`() => getComputedStyle(document.activeElement).outlineStyle !== "none"`)
			return
		}
	}
	tab.t.Fatalf("the Tab key never reaches %q", name)
}

// ResizeViewport sets the size of the page, in CSS pixels.
func (tab *Tab) ResizeViewport(width, height int64) {
	tab.t.Helper()
	tab.mustRun(chromedp.EmulateViewport(width, height))
}

// SetColorScheme sets the system's color scheme to "light" or "dark".
func (tab *Tab) SetColorScheme(scheme string) {
	tab.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	sendCommand(tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
}

// SaveScreenshot writes the page to NAME.png in the test's artifact directory, which
// "go test -artifacts" keeps.
func (tab *Tab) SaveScreenshot(name string) {
	tab.t.Helper()
	const pngQuality = 100
	image, err := runAction(tab, chromedp.FullScreenshot(pngQuality))
	if err == nil {
		err = os.WriteFile(filepath.Join(tab.t.ArtifactDir(), name+".png"), image, 0o600)
	}
	if err != nil {
		tab.t.Fatalf("saving the screenshot %q: %v", name, err)
	}
}
