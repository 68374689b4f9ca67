//go:build linux

package main

import (
	"encoding/xml"
	"os"
	"testing"
	"time"
)

func TestOnlyDiskModeMailsEveryUserAfterKill(t *testing.T) {
	// An example cannot import the repository's internal test helpers.
	if os.Getenv("LATER_TEST_FULL") == "" {
		t.Skip(`this test is in the full tier: run "make test", or set LATER_TEST_FULL=1`)
	}
	binary, err := buildServer(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		mode, scenario string
		losesMail      bool
	}{
		{"inline", "healthy", false},
		{"goroutine", "hung", true},
		{"timeout", "down", true},
		{"memory", "down", false},
		{"memory", "down+kill", true},
		{"disk", "healthy+kill", false},
		{"disk", "slow+kill", false},
		{"disk", "hung+kill", false},
		{"disk", "down+kill", false},
	} {
		t.Run(test.mode+" "+test.scenario, func(t *testing.T) {
			t.Parallel()
			got, err := trial{binary: binary, mode: test.mode, scenario: test.scenario, rate: 100, duration: 2 * time.Second}.run()
			if err != nil {
				t.Fatal(err)
			}
			if got.userCount == 0 || (got.lost > 0) != test.losesMail {
				t.Errorf("%d users: %s", got.userCount, got.formatRow())
			}
			if err := xml.Unmarshal(renderPlot([]result{got}), new(struct{})); err != nil {
				t.Error(err)
			}
		})
	}
}
