package cli

import (
	"context"

	"github.com/later-queue/later/internal/bridge"
	"github.com/later-queue/later/internal/store/sqlite"
	"github.com/later-queue/later/internal/store/verify"
)

// A checkResult is the output of "later check --json".
type checkResult struct {
	OK bool `json:"ok"`
	verify.Report
}

// RunCheck verifies the store without changing it. If it is damaged, the error has the code exitDamaged.
func (s *Session) RunCheck(ctx context.Context) error {
	if s.endpoint.url != "" {
		return newStoreRequiredError("check")
	}
	progress := func(jobs, totalJobs int) {
		s.console.ShowProgress("Checked " + formatNumber(jobs) + " of " + formatCount(totalJobs, "job"))
	}
	var report verify.Report
	var err error
	covered := "the counts and the order of each key"
	if dir, ok := s.endpoint.store.Dir(); ok {
		covered = "the file, each job's checksum, " + covered
		if report, err = s.checkFile(ctx, dir, progress); sqlite.IsDamage(err) {
			report.Problems, err = append(report.Problems, verify.Problem{Text: err.Error()}), nil
		}
	} else if err = s.connect(ctx); err == nil {
		report, err = verify.CheckStore(ctx, bridge.GetStore(s.box), progress)
	}
	if err != nil {
		return err
	}
	result := checkResult{len(report.Problems) == 0, report}
	if err := printResult(s, result, func() { s.printReport(report, covered) }); err != nil || result.OK {
		return err
	}
	return exitError{code: exitDamaged}
}

func (s *Session) checkFile(ctx context.Context, dir string, progress func(jobs, totalJobs int)) (report verify.Report, err error) {
	snapshot, err := sqlite.OpenSnapshot(dir)
	if err != nil {
		return report, s.addOpenErrorHint(err)
	}
	defer func() { _ = snapshot.Close() }() // the snapshot is read-only

	report, jobsErr := verify.CheckStore(ctx, snapshot, progress)
	if jobsErr != nil && !sqlite.IsDamage(jobsErr) {
		return report, jobsErr
	}
	problems, err := snapshot.CheckFile(ctx, func() { s.console.ShowProgress("Checking the file's pages, indexes and tables") })
	for _, text := range problems {
		report.Problems = append(report.Problems, verify.Problem{Text: text})
	}
	if jobsErr != nil {
		return report, jobsErr
	}
	return report, err
}

func (s *Session) printReport(r verify.Report, covered string) {
	for _, p := range r.Problems {
		switch {
		case p.Job != "":
			s.printf("Job %s of queue %q: %s.\n", p.Job, p.Queue, p.Text)
		case p.Queue != "":
			s.printf("Queue %q: %s.\n", p.Queue, p.Text)
		default:
			s.printf("%s\n", p.Text)
		}
	}
	if len(r.Problems) > 0 {
		s.printf("\n")
		s.printf("The store is damaged: %s. Nothing was changed.\n", formatCount(len(r.Problems), "problem"))
		if _, embedded := s.endpoint.store.Dir(); embedded {
			s.printf("Stop the program, and copy what is intact to a new store:\n  %s\n", s.suggestCommand("rescue", "rescued-data"))
		}
		return
	}
	s.printf("The store is sound: %s in %s.\nChecked %s.\n", formatCount(r.Jobs, "job"), formatCount(r.Queues, "queue"), covered)
	for _, queue := range r.Uncounted {
		s.printf("Queue %q kept changing, so its counts were not compared.\n", queue)
	}
}
