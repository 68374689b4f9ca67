package admin

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
)

// This file has the user-facing text of explanations, which assumes no knowledge of Later.

func formatSummary(status *Queue) string {
	problems := listProblems(status)
	waiting := formatCount(status.Pending, "job is", "jobs are") + " pending"
	switch {
	case status.Health == Idle:
		return fmt.Sprintf("Nothing is pending in queue %q.", status.Name)
	case status.Health == Paused:
		return fmt.Sprintf("Queue %q is paused, and %s.", status.Name, waiting)
	case status.Health == Unhandled:
		return fmt.Sprintf("Nothing is running queue %q, and %s.", status.Name, waiting)
	case len(problems) > 0:
		return fmt.Sprintf("In queue %q %s, and %s.", status.Name, strings.Join(problems, ", "), waiting)
	case status.Full:
		return fmt.Sprintf("Queue %q is full: %s, and none has failed.", status.Name, waiting)
	case status.Oldest.IsZero():
		return fmt.Sprintf("Queue %q is not stuck: %s, and delayed until later.", status.Name, waiting)
	}
	return fmt.Sprintf("Queue %q is not stuck: %s, and none has failed.", status.Name, waiting)
}

// listProblems returns a clause each for down targets, hanging targets and failing jobs.
func listProblems(status *Queue) (clauses []string) {
	if status.TargetsDown == 1 && len(status.Outages) == 1 {
		clauses = append(clauses, formatTarget(status.Outages[0].Target)+" is down")
	} else if status.TargetsDown > 0 {
		clauses = append(clauses, formatCount(status.TargetsDown, "target is", "targets are")+" down")
	}
	if status.TargetsHanging == 1 {
		clauses = append(clauses, formatTarget(status.Hanging[0].Target)+" is not answering")
	} else if status.TargetsHanging > 1 {
		clauses = append(clauses, formatNumber(status.TargetsHanging)+" targets are not answering")
	}
	if status.Failing > 0 {
		clause := formatCount(status.Failing, "job keeps", "jobs keep") + " failing"
		if status.MoreFailing {
			clause = "at least " + clause
		}
		clauses = append(clauses, clause)
	}
	return clauses
}

// buildQueueWideCauses returns the causes that block every job of the queue.
func buildQueueWideCauses(status *Queue) (causes []Cause) {
	if status.Paused {
		causes = append(causes, Cause{
			Kind: CausePaused, Text: "Someone has paused the queue. It takes pushes, and starts no job.",
			Fixes: []Fix{{Text: "Let it run again", Verb: "resume", Arg: status.Name}},
		})
	}
	if !status.Handled && status.Pending > 0 {
		causes = append(causes, Cause{
			Kind: CauseUnhandled, Since: status.Oldest, Text: "No running program handles the queue, or not all of it. Its jobs are safe, and wait.",
			Fixes: []Fix{{Text: "Start the program that handles it, on this store."}},
		})
	}
	return causes
}

func buildOutageCause(status *Queue, o Outage, job *Job) Cause {
	c := Cause{
		Kind: CauseOutage, Since: o.Since, Last: &o.Last, NextTry: o.NextProbe, Target: o.Target, Job: job,
		Text:  fmt.Sprintf("Jobs for %s are held because it is down. One at a time is tried, and the rest follow by themselves when that works.", formatTarget(o.Target)),
		Fixes: []Fix{{Text: "Bring the receiver back, or correct its address or credentials. Nothing is lost meanwhile."}},
	}
	if status.Health == Unhandled {
		c.Text = fmt.Sprintf("When the queue last ran, %s was down.", formatTarget(o.Target))
	}
	if job != nil {
		c.Fixes = append(c.Fixes,
			Fix{Text: "Try now, without waiting", Verb: "retry", Arg: job.ID},
			Fix{Text: "If the receiver fails only on this job, set it aside", Verb: "skip", Arg: job.ID})
	}
	return c
}

func buildHangingCause(status *Queue, h HangingTarget) Cause {
	return Cause{
		Kind: CauseHanging, Since: h.Since, Target: h.Target,
		Text: fmt.Sprintf("An answer from %s is overdue, with %s running.",
			formatTarget(h.Target), formatCount(h.Running, "attempt", "attempts")),
		Fixes: []Fix{
			{Text: "Check whether the receiver is overloaded, or the handler is blocked. An attempt that reaches its timeout counts as a failure."},
			{Text: "List the jobs that wait", Verb: "jobs", Arg: status.Name, Target: h.Target},
		},
	}
}

// buildErrorGroupCause extends the cause of the group's example job.
func buildErrorGroupCause(status *Queue, group ErrorGroup, example Job, searchText string) Cause {
	c := buildFailingJobCause(status, example)
	if c.Group = &group; group.Count == 1 {
		return c
	}
	if group.TargetCount > 1 {
		c.Target = ""
	}
	text := formatNumber(group.Count) + " jobs fail with this error"
	if group.More {
		text = "At least " + text
	}
	if group.Blocking > 1 {
		text += ", and " + formatNumber(group.Blocking) + " of them block other jobs"
	}
	c.Text = text + ". For example, job" + strings.TrimPrefix(c.Text, "Job")
	c.Fixes = []Fix{
		{Text: "List them", Verb: "jobs", Arg: status.Name, State: string(StateFailing), Error: searchText},
		{Text: "See the example", Verb: "show", Arg: example.ID},
		{Text: "Once the cause is fixed, try the example without waiting", Verb: "retry", Arg: example.ID},
		{Text: "If the example can never succeed, set it aside", Verb: "skip", Arg: example.ID},
	}
	return c
}

// buildMoreErrorsCause covers jobCount jobs in groupCount unlisted groups, and the jobs beyond the sample.
func buildMoreErrorsCause(status *Queue, jobCount, groupCount int) Cause {
	var sentences []string
	if jobCount > 0 {
		sentences = append(sentences, fmt.Sprintf("%s with %s.",
			formatCount(jobCount, "more job fails", "more jobs fail"), formatCount(groupCount, "other error", "other errors")))
	}
	if status.MoreFailing {
		sentences = append(sentences, fmt.Sprintf("Only the first %s jobs that have failed were read, so the counts are lower bounds, and other errors may be missing.",
			formatNumber(maxGroupedJobs)))
	}
	return Cause{
		Kind: CauseMoreErrors, Text: strings.Join(sentences, " "),
		Fixes: []Fix{{Text: "List all failing jobs", Verb: "jobs", Arg: status.Name, State: string(StateFailing)}},
	}
}

func buildFailingJobCause(status *Queue, job Job) Cause {
	c := Cause{
		Kind: CauseJob, Since: job.Pushed, Last: &job.Failures[len(job.Failures)-1], NextTry: job.NextTry, Target: job.Target, Job: &job,
		Text: fmt.Sprintf("Job %s has failed %s", job.ID, formatCount(max(job.Attempts, len(job.Failures)), "time", "times")),
		Fixes: []Fix{
			{Text: "See the job", Verb: "show", Arg: job.ID},
			{Text: "Once the cause is fixed, try it without waiting", Verb: "retry", Arg: job.ID},
			{Text: "If it can never succeed, set it aside", Verb: "skip", Arg: job.ID},
		},
	}
	if job.Waits == WaitOperator {
		c.Text = fmt.Sprintf("Job %s is held because it seems to crash the program", job.ID)
	}
	switch {
	case job.Key != "":
		c.Text += fmt.Sprintf(", and blocks key %q%s.", job.Key, formatQueuedBehind(job))
	case status.Settings.Ordered:
		c.Text += fmt.Sprintf(", and blocks the jobs that have no key%s.", formatQueuedBehind(job))
	default:
		c.Text += ". No other job waits for it."
	}
	return c
}

// buildWaitingCause explains the first job of a key, if that job has not failed.
func buildWaitingCause(job Job) Cause {
	c := Cause{Kind: CauseBacklog, Since: job.Pushed, NextTry: job.NextTry, Job: &job, Fixes: []Fix{}}
	switch job.Waits {
	case WaitDelay:
		c.Text = fmt.Sprintf("Job %s was pushed with a delay, and is not due yet.", job.ID)
		c.Fixes = append(c.Fixes, Fix{Text: "Run it now", Verb: "retry", Arg: job.ID})
	case WaitHandover:
		c.Text = fmt.Sprintf("Job %s is still running in another process, which has handed over the rest of its jobs.", job.ID)
	case WaitTarget:
		c.Text = fmt.Sprintf("Job %s has not failed. It waits its turn for %s.", job.ID, formatTarget(job.Target))
	default:
		c.Text = fmt.Sprintf("Job %s has not failed. It is running, or waits for a worker.", job.ID)
	}
	return c
}

func buildBacklogCause(status *Queue) Cause {
	c := Cause{Kind: CauseBacklog, Since: status.Oldest}
	switch {
	case status.Settings.RateLimit != "":
		c.Text = fmt.Sprintf("Jobs wait their turn under a rate limit of %s.", status.Settings.RateLimit)
		c.Fixes = []Fix{{Text: "Raise the rate limit, if the receiver allows."}}
	case status.Settings.Ordered:
		c.Text = "The receiver is slow or has yet to answer, and jobs without a key go one at a time."
		c.Fixes = []Fix{{Text: "Give keys to jobs that need not wait for each other."}}
	default:
		c.Text = fmt.Sprintf("The receiver is slow or has yet to answer, and %s at a time.", formatCount(status.Settings.Workers, "job goes", "jobs go"))
		c.Fixes = []Fix{{Text: "Raise the number of workers, if the receiver allows."}}
	}
	return c
}

func buildFullCause(status *Queue) (_ Cause, full bool) {
	limits := status.Settings
	c := Cause{Kind: CauseFull, Fixes: []Fix{{Text: "Fix what holds the jobs up, or raise the queue's capacity."}}}
	switch {
	case limits.Capacity > 0 && status.Pending >= limits.Capacity:
		c.Text = fmt.Sprintf("The queue is at its capacity of %s, and refuses pushes.", formatCount(limits.Capacity, "job", "jobs"))
	case limits.CapacityBytes > 0 && status.Bytes >= limits.CapacityBytes-limits.CapacityBytes/100:
		c.Text = fmt.Sprintf("The queue is at its capacity of %s, for which dead jobs count too, and refuses pushes that do not fit.",
			humanize.IBytes(uint64(limits.CapacityBytes)))
	}
	return c, c.Text != ""
}

func buildDeadCause(status *Queue, oldest Job) Cause {
	c := Cause{
		Kind: CauseDead, Since: oldest.Ended, Job: &oldest,
		Text: formatCount(status.Dead, "job has", "jobs have") + " ended unsent (dead, expired or skipped). Those hold nothing up, and are kept.",
		Fixes: []Fix{
			{Text: "Send them again", Verb: "replay", Arg: status.Name},
			{Text: "Delete them", Verb: "purge", Arg: status.Name},
		},
	}
	if n := len(oldest.Failures); n > 0 {
		c.Last = &oldest.Failures[n-1]
	}
	return c
}

func formatTarget(name string) string {
	if name == "" {
		return "the receiver"
	}
	return fmt.Sprintf("target %q", name)
}

func formatQueuedBehind(job Job) string {
	switch {
	case job.MoreBehind:
		return ", with at least " + formatNumber(job.Behind) + " jobs behind it"
	case job.Behind > 0:
		return ", with " + formatCount(job.Behind, "job", "jobs") + " behind it"
	}
	return ""
}

func formatNumber(n int) string { return humanize.Comma(int64(n)) }

func formatCount(n int, singular, plural string) string {
	if n == 1 {
		return "1 " + singular
	}
	return formatNumber(n) + " " + plural
}
