package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/store"
)

// DeadLetterOptions selects the jobs of the dead-letter queue to replay or purge.
type DeadLetterOptions struct {
	Filter
	States []string // "dead", "expired", "skipped" or "all"
	Limit  int      // 0 means no limit

	SkipConfirmation bool // --yes
	DryRun           bool // only count the selected jobs
}

var unsentStates = []admin.State{admin.StateDead, admin.StateExpired, admin.StateSkipped}

// A deadLetterAction holds what differs between replay and purge.
type deadLetterAction struct {
	verb, pastTense string
	warning         string
	call            func(admin.Operator, context.Context, string, []string) (admin.Resolved, error)
}

// RunReplay makes the selected jobs of the dead-letter queue pending again.
func (s *Session) RunReplay(ctx context.Context, queue string, options DeadLetterOptions) error {
	return s.resolveDeadLetters(ctx, queue, options, deadLetterAction{
		"replay", "Replayed", "Each is sent again, after the jobs that its key has now.", admin.Operator.Replay,
	})
}

// RunPurge deletes the selected jobs from the dead-letter queue.
func (s *Session) RunPurge(ctx context.Context, queue string, options DeadLetterOptions) error {
	return s.resolveDeadLetters(ctx, queue, options, deadLetterAction{
		"purge", "Purged", "Their payloads are deleted for good.", admin.Operator.Purge,
	})
}

// A deadLetterResult is the output of "later replay --json" and "later purge --json".
type deadLetterResult struct {
	Queue           string              `json:"queue"`
	SelectedCount   int                 `json:"counted"`
	ResolvedCount   int                 `json:"jobs"` // replayed or purged
	SelectedByState map[admin.State]int `json:"states"`
	ExcludedByState map[admin.State]int `json:"left"` // match the filter, but not --state

	ids idList
}

// resolveDeadLetters collects the IDs before the confirmation prompt, so action
// applies only to the jobs that were counted, and to each once.
func (s *Session) resolveDeadLetters(ctx context.Context, queue string, options DeadLetterOptions, action deadLetterAction) error {
	states, err := options.parseStates()
	if err != nil {
		return err
	}
	result, err := s.selectDeadLetters(ctx, queue, options, states)
	if err != nil {
		return err
	}
	plan := fmt.Sprintf("%s %s of queue %q", action.verb, formatStateCounts(result.SelectedByState), queue)
	switch {
	case result.SelectedCount == 0:
		return s.printDeadLetterResult(result, fmt.Sprintf("Nothing to %s: no job of queue %q matches.", action.verb, queue))
	case options.DryRun:
		return s.printDeadLetterResult(result, "This would "+plan+".")
	case options.SkipConfirmation:
	case !s.console.IsInteractive():
		return exitError{exitRefused, "this would " + plan + ", and there is no terminal to ask at: add --yes"}
	default:
		s.console.PrintMessage("This will " + plan + ".\n" + action.warning)
		if !s.console.Confirm(ctx, "Go on?") {
			return cmp.Or[error](ctx.Err(), exitError{exitRefused, "nothing was changed"})
		}
	}
	if err := s.applyDeadLetterAction(ctx, &result, action); err != nil {
		return appendErrorDetail(err, "%s %s of %s. Run it again for the rest.", action.pastTense, formatNumber(result.ResolvedCount), formatCount(result.SelectedCount, "job"))
	}
	if result.ResolvedCount < result.SelectedCount {
		return s.printDeadLetterResult(result, fmt.Sprintf("%s %s of %s: someone else has replayed or purged the rest.", action.pastTense, formatNumber(result.ResolvedCount), formatCount(result.SelectedCount, "job")))
	}
	return s.printDeadLetterResult(result, fmt.Sprintf("%s %s of queue %q.", action.pastTense, formatStateCounts(result.SelectedByState), queue))
}

func (options DeadLetterOptions) parseStates() (states []admin.State, err error) {
	for _, text := range options.States {
		switch state := admin.State(strings.ToLower(strings.TrimSpace(text))); {
		case state == "all":
			states = append(states, unsentStates...)
		case slices.Contains(unsentStates, state):
			states = append(states, state)
		default:
			return nil, NewUsageError("--state takes dead, expired, skipped or all: a pending job is ended with \"later skip ID\"")
		}
	}
	return states, nil
}

func (s *Session) selectDeadLetters(ctx context.Context, queue string, options DeadLetterOptions, states []admin.State) (deadLetterResult, error) {
	result := deadLetterResult{Queue: queue, SelectedByState: map[admin.State]int{}, ExcludedByState: map[admin.State]int{}}
	q, status, err := s.findQueue(ctx, queue)
	if err != nil {
		return result, err
	}
	err = s.forEachPage(ctx, q, status.At, admin.StateDead, options.Filter, func(jobs []admin.Job) bool {
		for _, job := range jobs {
			id, ok := store.ParseID(job.ID)
			if !ok || !slices.Contains(states, job.State) {
				result.ExcludedByState[job.State]++
				continue
			}
			result.SelectedByState[job.State]++
			if result.ids.add(id); result.ids.count == options.Limit {
				clear(result.ExcludedByState) // the scan stops early, so these counts are incomplete
				return false
			}
		}
		return true
	})
	result.SelectedCount = result.ids.count
	return result, err
}

func (s *Session) applyDeadLetterAction(ctx context.Context, result *deadLetterResult, action deadLetterAction) error {
	for ids := range result.ids.iterateChunks(admin.MaxLimit) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		// Not cancelable, so that ResolvedCount is exact.
		resolved, err := action.call(s.operator, context.WithoutCancel(ctx), result.Queue, ids)
		if err != nil {
			return err
		}
		result.ResolvedCount += resolved.Jobs
		s.console.ShowProgress(fmt.Sprintf("%s %s of %s", action.pastTense, formatNumber(result.ResolvedCount), formatCount(result.SelectedCount, "job")))
	}
	return nil
}

func (s *Session) printDeadLetterResult(result deadLetterResult, sentence string) error {
	return printResult(s, result, func() {
		s.printf("%s\n", sentence)
		for _, state := range unsentStates {
			if n := result.ExcludedByState[state]; n > 0 {
				s.printf("Left alone: %s. To take those, add --state %s.\n", formatCount(n, string(state)+" job"), state)
			}
		}
	})
}

// formatStateCounts returns, for example, "3 dead jobs and 1 skipped job".
func formatStateCounts(counts map[admin.State]int) string {
	var parts []string
	for _, state := range unsentStates {
		if n := counts[state]; n > 0 {
			parts = append(parts, formatCount(n, string(state)+" job"))
		}
	}
	return formatList(parts)
}
