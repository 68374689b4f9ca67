package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/cli/terminal"
)

// ListOptions selects the jobs that "later jobs" lists.
type ListOptions struct {
	Filter
	State string
	Token string // selects the job with this idempotency token, in any state
	Limit int    // 0 means no limit
}

var listableStates = []admin.State{admin.StatePending, admin.StateFailing, admin.StateDead, admin.StateExpired, admin.StateSkipped, admin.StateDone}

// RunJobs lists the jobs of the named queue, or of all queues if name is empty. It keeps one page in memory.
func (s *Session) RunJobs(ctx context.Context, name string, options ListOptions) error {
	state := admin.State(strings.ToLower(cmp.Or(options.State, string(admin.StatePending))))
	switch {
	case !slices.Contains(listableStates, state):
		return NewUsageError("--state is one of pending, failing, dead, expired, skipped and done")
	case options.Token != "" && (options.State != "" || options.Filter != Filter{}):
		return NewUsageError("--once finds one job, and takes no other filter")
	}
	status, err := s.fetchFilteredStatus(ctx, name)
	if err != nil {
		return err
	}
	printer := &jobPrinter{session: s, now: status.At, limit: options.Limit}
	for _, q := range status.Queues {
		if options.Token != "" {
			err = printer.printJobByToken(ctx, q.Name, options.Token)
		} else if !printer.truncated {
			err = s.forEachPage(ctx, q, status.At, state, options.Filter, printer.printJobs)
		}
		if err = cmp.Or(err, printer.err); err != nil {
			return err
		}
	}
	printer.printFooter(state, options)
	return nil
}

// A jobPrinter streams a job listing, as table rows or as JSON.
type jobPrinter struct {
	session *Session
	now     time.Time
	limit   int
	table   table

	printedCount int
	truncated    bool
	err          error
}

func (p *jobPrinter) printJobByToken(ctx context.Context, queue, token string) error {
	job, err := p.session.operator.FindToken(ctx, queue, token)
	if err == nil {
		p.printJobs([]admin.Job{job})
	}
	if errors.Is(err, later.ErrNotFound) {
		return nil
	}
	return err
}

func (p *jobPrinter) printJobs(jobs []admin.Job) (shouldContinue bool) {
	if remaining := p.limit - p.printedCount; p.limit > 0 && len(jobs) > remaining {
		jobs, p.truncated = jobs[:remaining], true
	}
	if p.session.jsonOutput {
		p.printJSON(jobs)
	} else {
		p.printRows(jobs)
	}
	p.printedCount += len(jobs)
	if len(jobs) > 0 {
		p.err = cmp.Or(p.err, p.session.flush())
	}
	return !p.truncated && p.err == nil
}

func (p *jobPrinter) printJSON(jobs []admin.Job) {
	for i, job := range jobs {
		text, err := terminal.EncodeJSON(job)
		if p.err = cmp.Or(p.err, err); p.printedCount+i == 0 {
			p.session.printf(`{"jobs":[`+"\n%s", text)
		} else {
			p.session.printf(",\n%s", text)
		}
	}
}

func (p *jobPrinter) printRows(jobs []admin.Job) {
	var rows [][]string
	if p.printedCount == 0 && len(jobs) > 0 {
		rows = append(rows, []string{"ID", "QUEUE", "STATE", "AGE", "TRIES", "KEY", "NOTE"})
	}
	for _, job := range jobs {
		note := formatWaitReason(job)
		if n := len(job.Failures); n > 0 {
			note = terminal.TruncateLine(job.Failures[n-1].Error, 100)
		}
		rows = append(rows, []string{
			job.ID, job.Queue, string(job.State), formatDuration(p.now.Sub(job.Pushed)), formatNumber(job.Attempts), terminal.TruncateLine(cmp.Or(job.Key, "-"), 40), note,
		})
	}
	p.table.rightAligned = []bool{false, false, false, true, true}
	p.table.printRows(p.session, rows)
}

func (p *jobPrinter) printFooter(state admin.State, options ListOptions) {
	switch {
	case p.session.jsonOutput && p.printedCount == 0:
		p.session.printf(`{"jobs":[],"more":false}` + "\n")
	case p.session.jsonOutput:
		p.session.printf("\n"+`],"more":%t}`+"\n", p.truncated)
	case p.truncated:
		p.session.console.PrintMessage("These are the first " + formatNumber(p.printedCount) + ". For more, add --limit N or --all.")
	case p.printedCount > 0:
	case options.Token != "":
		p.session.printf("No job has this token. A receipt, and so its token, is kept for 24 hours by default.\n")
	case options.Filter != Filter{}:
		p.session.printf("No %s job matches.\n", state)
	case options.State == "":
		p.session.printf("No job is pending. For others, add --state dead or --state done.\n")
	default:
		p.session.printf("No job is %s.\n", state)
	}
}

func formatWaitReason(job admin.Job) string {
	return map[admin.Wait]string{
		admin.WaitWorker: "running, or waiting its turn",
		admin.WaitDelay:  "delayed",
		admin.WaitRetry:  "waiting to be retried",
		admin.WaitTarget: "waiting for its target",
		admin.WaitKey:    "behind an earlier job of its key",

		admin.WaitOperator:    "held until it is retried or skipped",
		admin.WaitRetryBudget: "being retried, or waiting for its target's retry budget",
		admin.WaitHandover:    "still running in another process",
	}[job.Waits]
}
