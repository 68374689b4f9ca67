package main

import (
	"log"
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestScoreboardReceivesEveryLapInOrder(t *testing.T) {
	var out strings.Builder
	if err := runRace(t.TempDir(), 5*time.Millisecond, log.New(&out, "", 0)); err != nil {
		t.Fatal(err)
	}
	for _, team := range teams {
		laps := ""
		for _, match := range regexp.MustCompile("shows "+team+` on lap (\d)`).FindAllStringSubmatch(out.String(), -1) {
			laps += match[1]
		}
		if laps != "12345678" {
			t.Errorf("%s was shown on laps %s:\n%s", team, laps, out.String())
		}
	}
}
