package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/later-queue/later/admin"
)

// RunStatus prints the status of the named queue, or of all queues if name is empty.
// If exitCode is true and a queue is stuck, it returns an error with the code exitStuck.
func (s *Session) RunStatus(ctx context.Context, name string, exitCode bool) error {
	status, err := s.fetchFilteredStatus(ctx, name)
	if err != nil {
		return err
	}
	if err := printResult(s, status, func() { s.printStatus(status) }); err != nil {
		return err
	}
	if exitCode && slices.ContainsFunc(status.Queues, func(q admin.Queue) bool { return q.Health.Stuck() }) {
		return exitError{code: exitStuck}
	}
	return nil
}

func (s *Session) fetchFilteredStatus(ctx context.Context, name string) (admin.Status, error) {
	if name == "" {
		return s.fetchStatus(ctx)
	}
	q, status, err := s.findQueue(ctx, name)
	status.Queues = []admin.Queue{q}
	return status, err
}

func (s *Session) printStatus(status admin.Status) {
	if len(status.Queues) == 0 {
		s.printf("The store has no queue yet.\n")
		return
	}
	rows := [][]string{{"QUEUE", "HEALTH", "PENDING", "OLDEST", "DEAD", "DONE"}}
	if slices.ContainsFunc(status.Queues, func(q admin.Queue) bool { return formatProblems(q) != "" }) {
		rows[0] = append(rows[0], "NOTE")
	}
	var stuck, withDead []string
	for _, q := range status.Queues {
		oldest := "-"
		if !q.Oldest.IsZero() {
			oldest = formatDuration(status.At.Sub(q.Oldest))
		}
		rows = append(rows, []string{q.Name, string(q.Health), formatNumber(q.Pending), oldest, formatNumber(q.Dead), formatNumber(q.Done), formatProblems(q)})
		if q.Health.Stuck() {
			stuck = append(stuck, q.Name)
		} else if q.Dead > 0 {
			withDead = append(withDead, q.Name)
		}
	}
	(&table{rightAligned: []bool{false, false, true, true, true, true}}).printRows(s, rows)
	s.printWhySuggestions("Stuck. To see why, and what to do:", stuck)
	s.printWhySuggestions("Not stuck, but some jobs have ended unsent:", withDead)
}

// formatProblems lists all that apply, whereas the queue's health names only the most severe.
func formatProblems(q admin.Queue) string {
	var problems []string
	if q.TargetsDown > 0 {
		problems = append(problems, formatCount(q.TargetsDown, "target")+" down")
	}
	if q.TargetsHanging > 0 {
		problems = append(problems, formatCount(q.TargetsHanging, "target")+" hanging")
	}
	if failing := formatCount(q.Failing, "job") + " failing"; q.Failing > 0 && q.MoreFailing {
		problems = append(problems, "at least "+failing)
	} else if q.Failing > 0 {
		problems = append(problems, failing)
	}
	return strings.Join(problems, ", ")
}

func (s *Session) printWhySuggestions(heading string, queues []string) {
	const maxSuggestions = 5
	if len(queues) > 0 {
		s.printf("\n%s\n", heading)
	}
	for _, name := range queues[:min(len(queues), maxSuggestions)] {
		s.printf("  %s\n", s.suggestCommand("why", name))
	}
	if len(queues) > maxSuggestions {
		s.printf("  and so on, for %s more\n", formatNumber(len(queues)-maxSuggestions))
	}
}
