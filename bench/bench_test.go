package main

import (
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/later-queue/later/internal/testutil"
)

func TestMain(m *testing.M) {
	runChildRoleIfSet()
	os.Exit(m.Run())
}

func TestAllMeasuresRunOnEmbeddedSystems(t *testing.T) {
	testutil.RequireFullTier(t)
	c, err := parseFlags([]string{
		"-systems", "later,later-nosync,later-memory,nats*,goqite,watermill*,channel,later-serve,net-http,reverse-proxy,later-kafka,franz-go", "-dir", t.TempDir(),
		"-runs", "1", "-span", "20ms", "-backlog", "20", "-outage", "100ms", "-plot", filepath.Join(t.TempDir(), "plot.svg"),
	}, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := runBenchmarks(t.Context(), c, &out, t.Output()); err != nil {
		t.Fatal(err)
	}
	expected := []string{
		"## Memory", "## Outage", "## Isolation", "## Backfill", "## Targets", "## Targets on Kafka",
		"| In memory, end to end |", "| HTTP pushes |", "| HTTP relay, ", "| Later: 10 queues to 100 |",
	}
	for _, s := range c.systems {
		expected = append(expected, "| "+s.title+" |")
	}
	for _, text := range expected {
		if !strings.Contains(out.String(), text) {
			t.Errorf("the report lacks %q:\n%s", text, &out)
		}
	}
	assertPlotComplete(t, c.plotFile)
}

func assertPlotComplete(t *testing.T, file string) {
	svg, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	var plot struct {
		Texts  []string `xml:"text"`
		Labels []string `xml:"g>text"`
	}
	if err := xml.Unmarshal(svg, &plot); err != nil {
		t.Fatal(err)
	}
	for _, p := range panels {
		if !slices.Contains(plot.Texts, p.title) {
			t.Errorf("the plot lacks %q", p.title)
		}
	}
	if !slices.Contains(plot.Labels, "later serve") {
		t.Errorf("the plot has no bar for later serve: %q", plot.Labels)
	}
}

func TestSelectByPatternsIncludesAndExcludes(t *testing.T) {
	for list, expected := range map[string]string{"!b": "a1 a2", "!a*": "b", "a*,!a2": "a1", "b,a1": "a1 b"} {
		got, err := selectByPatterns("-list", list, []string{"a1", "a2", "b"}, func(s string) string { return s })
		if err != nil || strings.Join(got, " ") != expected {
			t.Errorf("%q selected %q (%v), expected %q", list, got, err, expected)
		}
	}
}

func TestPostgresScenariosRun(t *testing.T) {
	testutil.RequireFullTier(t)
	if _, err := (postgres{}).findProgram(); err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	c, err := parseFlags([]string{
		"-systems", "later-postgres,river", "-measures", "tx,snapshot,fleet-1",
		"-dir", os.TempDir(), // the server's user cannot reach t.TempDir
		"-span", "20ms", "-snapshot", "300ms",
	}, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := runBenchmarks(t.Context(), c, &out, t.Output()); err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{"## A push in", "## A snapshot", "## An idle fleet", "## Targets on PostgreSQL", "| River, PostgreSQL |"} {
		if !strings.Contains(out.String(), text) {
			t.Errorf("the report lacks %q:\n%s", text, &out)
		}
	}
}
