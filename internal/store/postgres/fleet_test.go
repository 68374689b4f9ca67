//go:build unix

package postgres

import (
	"context"
	"slices"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/testutil"
)

func testBulkPushIsSharedByFleet(s fixture) {
	const jobCount = 60
	stores := []*pgStore{s.openStore(), s.openStore(), s.openStore()}
	started, proceed := make(chan int, jobCount), make(chan struct{})
	var q *later.Queue[string]
	for process, st := range stores {
		q = later.Handle(s.newBoxOn(st), "q", func(context.Context, string) error {
			started <- process
			<-proceed
			return nil
		}, later.Workers(jobCount))
		s.waitForShardCounts(stores, [][]int{{8, 0, 0}, {4, 4, 0}, {3, 3, 2}}[process]...)
	}
	defer close(proceed)
	_, err := q.PushMany(s.Context(), make([]string, jobCount))
	s.must(err)

	jobCounts := make([]int, len(stores))
	for range jobCount {
		jobCounts[testutil.Receive(s, "a job to start", started)]++
	}
	if minimum := 2 * (jobCount / DefaultShards); slices.Min(jobCounts) < minimum {
		s.Errorf("the processes ran %v jobs, expected at least %d each", jobCounts, minimum)
	}
}
