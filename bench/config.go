package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/later-queue/later"
)

// A config holds the parsed flags.
type config struct {
	load         workload
	systems      []system
	measures     []measure
	runs         int
	scenarioRuns int
	dir          string
	profileDir   string
	plotFile     string
	binary       string // path of the later binary
}

func parseFlags(args []string, usage io.Writer) (config, error) {
	var c config
	systemName := func(s system) string { return s.name }
	measureName := func(m measure) string { return m.name }

	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(usage)
	systemList := flags.String("systems", "", "a comma-separated `list` of: "+joinNames(systems, systemName)+"; !name leaves one out (default all)")
	measureList := flags.String("measures", "", "a comma-separated `list` of: "+joinNames(measures, measureName)+"; !name leaves one out (default all)")
	file := flags.String("payloads", "", "take the payloads from this JSON Lines `file`")
	size := flags.Int("size", 256, "`bytes` in a payload, without -payloads")
	flags.IntVar(&c.runs, "runs", 3, "runs of each speed measure; the median is shown")
	flags.IntVar(&c.scenarioRuns, "scenario-runs", 1, "runs of each scenario; the median is shown")
	flags.DurationVar(&c.load.Span, "span", 1500*time.Millisecond, "about how long each rate is measured for")
	flags.IntVar(&c.load.Backlog, "backlog", fullBacklog, "`jobs` in the isolation and backfill scenarios; memory stores twice as many")
	flags.DurationVar(&c.load.Outage, "outage", fullOutage, "length of the outage")
	flags.DurationVar(&c.load.Snapshot, "snapshot", fullSnapshot, "how long the snapshot is held")
	flags.StringVar(&c.dir, "dir", "/var/tmp", "`directory` on the disk to measure; every store is made in it and removed")
	flags.StringVar(&c.profileDir, "cpuprofile", "", "write CPU profiles of Later's runs to this `directory`, as SYSTEM-MEASURE.prof")
	flags.StringVar(&c.plotFile, "plot", "", "draw the main results in this SVG `file`")
	flags.StringVar(&c.binary, "later", "", "the `binary` for later-serve (default: built from this checkout)")
	if err := flags.Parse(args); err != nil {
		return c, err
	}
	switch {
	case flags.NArg() > 0:
		return c, fmt.Errorf("unexpected argument %q: see -help", flags.Arg(0))
	case c.runs < 1 || c.scenarioRuns < 1 || c.load.Backlog < 1 || c.load.Span <= 0 || c.load.Outage <= 0 || c.load.Snapshot <= 0:
		return c, errors.New("-runs, -scenario-runs, -backlog, -span, -outage and -snapshot must be above zero")
	case *size < jobNumberSize || *size > later.DefaultMaxJobSize:
		return c, fmt.Errorf("-size must be from %d to %d", jobNumberSize, later.DefaultMaxJobSize)
	}

	var systemErr, measureErr, payloadErr, dirErr error
	c.systems, systemErr = selectByPatterns("-systems", *systemList, systems, systemName)
	c.measures, measureErr = selectByPatterns("-measures", *measureList, measures, measureName)
	c.load.Payloads, payloadErr = loadPayloads(*file, *size)
	c.dir, dirErr = filepath.Abs(c.dir)
	return c, errors.Join(systemErr, measureErr, payloadErr, dirErr)
}

// selectByPatterns returns the items whose names match the comma-separated patterns in list, such
// as "isolation*", or all for an empty list. A pattern after "!" excludes its matches. A list that
// begins with an exclusion starts from all items.
func selectByPatterns[T any](flagName, list string, all []T, name func(T) string) ([]T, error) {
	if list == "" {
		return all, nil
	}
	selected := map[string]bool{}
	if strings.HasPrefix(list, "!") {
		list = "*," + list
	}
	for pattern := range strings.SplitSeq(list, ",") {
		pattern, excluded := strings.CutPrefix(pattern, "!")
		known := false
		for _, item := range all {
			if matches, _ := filepath.Match(pattern, name(item)); matches { // a malformed pattern matches nothing
				selected[name(item)], known = !excluded, true
			}
		}
		if !known {
			return nil, fmt.Errorf("%s: %q is none of %s", flagName, pattern, joinNames(all, name))
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !selected[name(item)] }), nil
}

func joinNames[T any](all []T, name func(T) string) string {
	names := make([]string, len(all))
	for i, item := range all {
		names[i] = name(item)
	}
	return strings.Join(names, ", ")
}
