package cli

import (
	"context"

	"github.com/later-queue/later/admin"
)

// RunPause pauses the named queue, so that it starts no more jobs.
func (s *Session) RunPause(ctx context.Context, name string) error {
	if _, _, err := s.findQueue(ctx, name); err != nil {
		return err
	}
	q, err := s.operator.Pause(ctx, name)
	if err != nil {
		return err
	}
	return printResult(s, q, func() {
		s.printf("Queue %q is paused, with %s pending.\n", name, formatCount(q.Pending, "job"))
		s.printf("It takes pushes and starts no job, even after a restart, until:\n  %s\n", s.suggestCommand("resume", q.Name))
	})
}

// RunResume undoes [Session.RunPause].
func (s *Session) RunResume(ctx context.Context, name string) error {
	before, _, err := s.findQueue(ctx, name)
	if err != nil {
		return err
	}
	q, err := s.operator.Resume(ctx, name)
	if err != nil {
		return err
	}
	return printResult(s, q, func() {
		if before.Paused {
			s.printf("Queue %q is resumed, with %s pending.\n", name, formatCount(q.Pending, "job"))
		} else {
			s.printf("Queue %q was not paused.\n", name)
		}
		if q.Health.Stuck() {
			s.printf("Something else holds it up:\n  %s\n", s.suggestCommand("why", name))
		}
	})
}

// RunRetry attempts a pending job now, or replays a job of the dead-letter queue.
func (s *Session) RunRetry(ctx context.Context, id string) error {
	return s.runJobCommand(ctx, id, admin.Operator.Retry)
}

// RunSkip moves a pending job to the dead-letter queue, in the state skipped.
func (s *Session) RunSkip(ctx context.Context, id string) error {
	return s.runJobCommand(ctx, id, admin.Operator.Skip)
}

func (s *Session) runJobCommand(ctx context.Context, id string, command func(admin.Operator, context.Context, string) (admin.Result, error)) error {
	if err := s.connect(ctx); err != nil {
		return err
	}
	result, err := command(s.operator, ctx, id)
	if err != nil {
		return err
	}
	return printResult(s, result, func() {
		s.printf("%s\n", result.Text)
		switch result.Job.State {
		case admin.StateSkipped:
			s.printf("To send it after all:\n  %s\n", s.suggestCommand("retry", result.Job.ID))
		case admin.StatePending:
			s.printf("To see how it went:\n  %s\n", s.suggestCommand("show", result.Job.ID))
		default:
		}
	})
}
