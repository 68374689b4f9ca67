package history_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/test/history"
)

// checkScript records a script of events on one key, and checks it. Each word is verb:job,
// and a job's ID is its name. The final state of a job is done unless the script sets
// another.
func checkScript(script string) *history.Result {
	var (
		h        = history.History{MaxAttempts: 2}
		calls    = map[string]history.PushCall{}
		ends     = map[string]func(history.Outcome){}
		states   = map[string]store.State{}
		endFault func()
	)
	for word := range strings.FieldsSeq(script) {
		verb, name, _ := strings.Cut(word, ":")
		job := history.Job{Name: name, Key: "key", Delayed: verb == "delay"}
		switch verb {
		case "unkeyed":
			job.Key = ""
			fallthrough
		case "push", "delay":
			h.RecordPush(job).RecordAccepted(name)
			states[name] = store.Done
		case "call":
			calls[name], states[name] = h.RecordPush(job), store.Done
		case "accept":
			calls[name].RecordAccepted(name)
		case "refuse":
			h.RecordPush(job).RecordRefused()
		case "send":
			h.RecordAttempt(name, name)(history.Succeeded)
		case "alias":
			h.RecordAttempt(name, "another")(history.Failed)
		case "fail":
			h.RecordAttempt(name, name)(history.Failed)
		case "charge":
			h.RecordAttempt(name, name)(history.Charged)
		case "reject":
			h.RecordAttempt(name, name)(history.Rejected)
		case "start":
			ends[name] = h.RecordAttempt(name, name)
		case "finish":
			ends[name](history.Succeeded)
		case "ttl":
			h.AllowFinalState(name, store.Expired)
		case "replay":
			h.RecordReplay(name)
		case "crash":
			h.RecordFault(history.Fault{MaxRepeats: 1})()
		case "suspend":
			endFault = h.RecordFault(history.Fault{MaxRepeats: 9, AllowsStragglers: true})
		case "resume":
			endFault()
		case "absent":
			delete(states, name)
		default:
			states[name] = store.State(verb)
		}
	}
	var finalEntries []history.Entry
	for id, state := range states {
		finalEntries = append(finalEntries, history.Entry{ID: id, State: state})
	}
	return h.Check(finalEntries)
}

func TestCheckAcceptsValidHistories(t *testing.T) {
	for name, script := range map[string]string{
		"retries":                      "push:a push:b fail:a fail:a send:a send:b",
		"a repeat after a crash":       "push:a push:b send:a crash send:a send:b",
		"pushes that overlap":          "call:a call:b accept:a accept:b send:b send:a",
		"delivery before the answer":   "call:a send:a accept:a",
		"an unanswered push, late":     "call:a push:b send:b send:a",
		"an unanswered push, unstored": "call:a absent:a push:b send:b",
		"an unanswered push, pending":  "call:a pending:a",
		"a refusal, then the token":    "refuse:a push:b push:a send:b send:a",
		"jobs without a key":           "unkeyed:a unkeyed:b fail:a send:b send:a",
		"a delay":                      "delay:a push:b send:b send:a",
		"a rejection":                  "push:a push:b reject:a send:b dead:a",
		"an expiry":                    "ttl:a push:a push:b send:b expired:a",
		"a replay":                     "push:a push:b reject:a send:b replay:a send:a",
		"uncharged failures":           "push:a charge:a fail:a fail:a send:a",
		"a charge lost in a crash":     "push:a charge:a crash charge:a send:a",
		"attempts after a replay":      "push:a charge:a charge:a replay:a charge:a send:a",
		"a straggler":                  "push:a push:b suspend send:a send:b send:a resume",
	} {
		if err := checkScript(script).Err(); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestCheckReportsEachKindOfViolation(t *testing.T) {
	for promise, scripts := range map[history.Promise]map[string]string{
		history.Stored: {
			"a dropped job":        "push:a absent:a",
			"dropped after trying": "push:a fail:a absent:a",
		},
		history.AtLeastOnce: {
			"done, and never sent":      "push:a",
			"done after a failure":      "push:a fail:a",
			"a new ID":                  "push:a alias:a send:a",
			"a shared ID":               "unkeyed:a unkeyed:another alias:a send:a send:another",
			"a repeat for no reason":    "push:a send:a send:a",
			"a repeat of an old fault":  "crash push:a send:a send:a",
			"more than were in flight":  "unkeyed:a unkeyed:b send:a send:b crash send:a send:b",
			"a rejected job sent again": "push:a reject:a reject:a dead:a",
		},
		history.AttemptLimit: {
			"one attempt too many":   "push:a charge:a fail:a charge:a send:a",
			"more than a crash lost": "push:a charge:a crash charge:a charge:a send:a",
		},
		history.InOrder: {
			"a swapped pair":             "push:a push:b send:b send:a",
			"1,2,1":                      "push:a push:b send:a send:b crash send:a",
			"1,2,1 of racing pushes":     "call:a call:b send:a send:b crash send:a",
			"past a failing job":         "push:a push:b fail:a send:b pending:a",
			"past a waiting job":         "push:a push:b send:b pending:a",
			"beside a running job":       "push:a push:b start:a send:b finish:a",
			"a delayed job first":        "push:a delay:b send:b send:a",
			"passed, and then sent":      "ttl:a push:a push:b send:b send:a",
			"two stragglers":             "push:a push:b suspend send:a send:b send:a send:a resume",
			"a straggler, much too late": "push:a push:b suspend send:a resume send:b send:a",
		},
		history.NeverGivesUp: {
			"dead of failures":   "push:a fail:a dead:a",
			"another end":        "ttl:a push:a skipped:a",
			"expired, of no TTL": "push:a expired:a",
		},
		history.AccountedFor: {
			"no receipt":        "push:a send:a absent:a",
			"refused, and sent": "refuse:a send:a done:a",
			"refused, and kept": "refuse:a pending:a",
			"never pushed":      "send:a done:a",
			"done, and unseen":  "call:a",
		},
	} {
		for name, script := range scripts {
			if result := checkScript(script); !result.HasViolation(promise) {
				t.Errorf("%s: expected a violation of %q, got %v", name, promise, result.Err())
			}
		}
	}
}

func TestCheckFindsOneDropOrSwapInLongHistory(t *testing.T) {
	const jobCount = 200
	var pushes, sends []string
	for i := range jobCount {
		pushes, sends = append(pushes, fmt.Sprint("push:", i)), append(sends, fmt.Sprint("send:", i))
	}
	checkSends := func(sends []string) *history.Result {
		return checkScript(strings.Join(slices.Concat(pushes, sends), " "))
	}
	if result := checkSends(sends); result.Err() != nil || result.Accepted != jobCount {
		t.Fatalf("%d accepted: %v", result.Accepted, result.Err())
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 100 {
		indexes := random.Perm(jobCount)
		i, j := indexes[0], indexes[1]
		dropped, swapped := slices.Clone(sends), slices.Clone(sends)
		dropped[i] = fmt.Sprint("absent:", i)
		swapped[i], swapped[j] = sends[j], sends[i]
		if !checkSends(dropped).HasViolation(history.Stored) {
			t.Errorf("dropping %d was not detected", i)
		}
		if !checkSends(swapped).HasViolation(history.InOrder) {
			t.Errorf("swapping %d and %d was not detected", i, j)
		}
	}
}
