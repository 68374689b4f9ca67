package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/later-queue/later/admin"
)

// RunWhy explains what blocks queue, or one key of it if key is not empty.
// If exitCode is true and it is stuck, RunWhy returns an error with the code exitStuck.
func (s *Session) RunWhy(ctx context.Context, queue, key string, exitCode bool) error {
	if err := s.connect(ctx); err != nil {
		return err
	}
	explanation, err := s.operator.Why(ctx, queue, key)
	if errors.Is(err, admin.ErrNoQueue) {
		_, _, lookupErr := s.findQueue(ctx, queue)
		return cmp.Or(lookupErr, err)
	}
	if err != nil {
		return err
	}
	if err := printResult(s, explanation, func() { s.printExplanation(explanation) }); err != nil {
		return err
	}
	if exitCode && explanation.Stuck {
		return exitError{code: exitStuck}
	}
	return nil
}

func (s *Session) printExplanation(e admin.Explanation) {
	s.printf("%s\n", e.Summary)
	for _, c := range e.Causes {
		s.printf("\n")
		s.printParagraph("* ", c.Text)
		s.printCause(c, e.At)
		for _, fix := range c.Fixes {
			if fix.Verb == "" {
				s.printParagraph("  ", fix.Text)
				continue
			}
			s.printParagraph("  ", fix.Text+":")
			s.printf("    %s\n", s.suggestCommand(fix.Verb, fix.Arg, buildFixFlags(c, fix)...))
		}
	}
}

func buildFixFlags(c admin.Cause, fix admin.Fix) (flags []string) {
	if fix.Verb == "replay" && c.Job != nil && c.Job.State != admin.StateDead { // replay selects only the state dead by default
		fix.State = string(c.Job.State)
	}
	for _, flag := range [][]string{{"--state", fix.State}, {"--target", fix.Target}, {"--error", fix.Error}} {
		if flag[1] != "" {
			flags = append(flags, flag...)
		}
	}
	return flags
}

func formatGroupTargets(group *admin.ErrorGroup) string {
	text := strings.Join(group.Targets, ", ")
	if omittedCount := group.TargetCount - len(group.Targets); omittedCount > 0 {
		text += fmt.Sprintf(" and %s more", formatNumber(omittedCount))
	}
	return text
}

func (s *Session) printCause(c admin.Cause, now time.Time) {
	if c.Group != nil {
		if c.Group.Count > 1 {
			s.printField("    ", "Error", c.Group.Error)
		}
		s.printField("    ", "Targets", formatGroupTargets(c.Group))
	}
	if !c.Since.IsZero() {
		s.printField("    ", "Since", formatTimestamp(c.Since, now))
	}
	if c.Last != nil && c.Last.Error != "" {
		s.printField("    ", "Last answer", c.Last.Error+" ("+formatRelativeTime(c.Last.At, now)+")")
	}
	if !c.NextTry.IsZero() {
		s.printField("    ", "Next try", formatDueTime(c.NextTry, now))
	}
}
