package cli

import (
	"context"
	"strings"
	"time"

	"github.com/later-queue/later/admin"
)

// RunShow prints a job with its failures and its payload.
func (s *Session) RunShow(ctx context.Context, id string) error {
	if err := s.connect(ctx); err != nil {
		return err
	}
	job, err := s.operator.Show(ctx, id)
	if err != nil {
		return err
	}
	return printResult(s, job, func() {
		s.printJob(job, time.Now())
		s.printPayload(job)
	})
}

func (s *Session) printJob(job admin.Job, now time.Time) {
	state := string(job.State)
	if wait := formatWaitReason(job); wait != "" {
		state += ": " + wait
	}
	s.printField("", "Job", job.ID)
	s.printField("", "Queue", job.Queue)
	s.printField("", "State", state)
	s.printField("", "Key", job.Key)
	s.printField("", "Target", job.Target)
	s.printField("", "Token", job.Token)
	s.printField("", "Pushed", formatTimestamp(job.Pushed, now))
	if !job.Ended.IsZero() {
		s.printField("", "Ended", formatTimestamp(job.Ended, now))
	}
	if !job.Expires.IsZero() {
		s.printField("", "Expires", formatTimestamp(job.Expires, now))
	}
	if !job.NextTry.IsZero() {
		s.printField("", "Next try", formatDueTime(job.NextTry, now))
	}
	if job.MoreBehind {
		s.printField("", "Holds up", "at least "+formatCount(job.Behind, "job"))
	} else if job.Behind > 0 {
		s.printField("", "Holds up", formatCount(job.Behind, "job"))
	}
	s.printField("", "Attempts", formatNumber(job.Attempts))
	if len(job.Failures) > 0 {
		s.printf("\nLast failures:\n")
	}
	for _, f := range job.Failures {
		s.printf("  %s  %s\n", formatTimestamp(f.At, now), f.Error)
	}
}

func (s *Session) printPayload(job admin.Job) {
	p := job.Payload
	if p == nil {
		s.printf("\nOnly its receipt is left, without the payload.\n")
		return
	}
	description := "secrets masked"
	if p.Binary {
		description = "binary, in hexadecimal"
	}
	if p.Cut {
		description += ", only its start"
	}
	if job.Damaged {
		description += ", DAMAGED: it fails its checksum"
	}
	s.printf("\nPayload (%s, %s):\n", formatBytes(job.PayloadBytes), description)
	for line := range strings.Lines(p.Text) { // the prefix keeps payload text from imitating the command's own output
		s.printf("  | %s\n", strings.TrimSuffix(line, "\n"))
	}
}
