package browser_test

import (
	"testing"

	"github.com/later-queue/later/internal/testutil/admintest"
)

func TestDashboardSeparatesDownFailingAndHanging(t *testing.T) {
	f := newFixture(t)
	admintest.StartProblemQueues(t, f.box)
	f.Open(f.url)
	f.WaitForText("h1", "3 of 3 queues need attention")
	f.WaitForText(".cause-row", "Outage", "bank", "503")
	f.WaitForText(".cause-row", "No answer", "crm", "Running\n4")
	f.WaitForText(".cause-row", "Failing jobs", `order …: Post "…": status 500`, "Jobs\n30")
	f.SaveScreenshot("overview")

	f.Click("table", "down")
	f.WaitForText(".why", `target "bank" is down, and 5 jobs are pending`)
	f.SaveScreenshot("down")

	f.Click(".sidebar", "hanging")
	f.WaitForText(".why", `target "crm" is not answering`, "with 4 attempts running")
	f.SaveScreenshot("hanging")

	f.Click(".sidebar", "failing")
	f.WaitForText(".summary", "40 jobs keep failing")
	f.WaitForText(".cause", "10 jobs fail with this error", "status 404", "shop-0, shop-1, shop-2")
	f.SaveScreenshot("failing")
	f.Click(".cause:nth-of-type(2)", "List jobs")
	f.WaitUntil(`() => {
		const rows = [...document.querySelectorAll("tbody tr")];
		return rows.length === 10 && rows.every((row) => row.innerText.includes('?key=***": status 404'));
	}`)
}
