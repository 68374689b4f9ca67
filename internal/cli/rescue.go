package cli

import (
	"context"

	"github.com/later-queue/later/internal/store/sqlite"
)

// RunRescue copies the readable rows of a damaged embedded store to destination, a new directory.
// If jobs were lost or damaged, it completes the copy and returns an error with the code exitDamaged.
func (s *Session) RunRescue(ctx context.Context, destination string) error {
	dir, err := s.endpoint.requireStoreDirectory("rescue")
	if err != nil {
		return err
	}
	queues, err := sqlite.Rescue(ctx, dir, destination, func(rows int) { s.console.ShowProgress("Copied " + formatNumber(rows) + " jobs and receipts") })
	if err != nil {
		return s.addOpenErrorHint(err)
	}
	result := struct {
		Dir    string           `json:"dir"`
		Queues []sqlite.Rescued `json:"queues"`
	}{destination, append([]sqlite.Rescued{}, queues...)}
	unrecoveredCount := 0
	for _, q := range queues {
		unrecoveredCount += q.Lost + q.Damaged
	}
	if err := printResult(s, result, func() { s.printRescued(queues, unrecoveredCount, dir, destination) }); err != nil || unrecoveredCount == 0 {
		return err
	}
	return exitError{code: exitDamaged}
}

func (s *Session) printRescued(queues []sqlite.Rescued, unrecoveredCount int, source, destination string) {
	rows := [][]string{{"QUEUE", "PENDING", "DEAD", "RECEIPTS", "DAMAGED", "LOST"}}
	for _, q := range queues {
		rows = append(rows, []string{q.Queue, formatNumber(q.Pending), formatNumber(q.Dead), formatNumber(q.Receipts), formatNumber(q.Damaged), formatNumber(q.Lost)})
	}
	(&table{rightAligned: []bool{false, true, true, true, true, true}}).printRows(s, rows)
	if unrecoveredCount > 0 {
		s.printf("\n%s could not be saved. The damaged are among the dead, and are never sent.", formatCount(unrecoveredCount, "job"))
	}
	s.printf("\nThe new store is in %s, and %s is unchanged.\nRun the program on the new one, and never on both.\n", destination, source)
}
