// Compare puts the same signup load on each mode of examples/signup while the
// mail provider fails, and prints a table. It needs Linux.
//
//	go run ./examples/signup/compare -plot docs/signup.svg
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"strings"
	"time"
)

var (
	modes     = flag.String("modes", "inline,goroutine,timeout,memory,disk", "the modes to run")
	scenarios = flag.String("scenarios", "healthy,slow,hung,down+kill", "the provider's states; +kill adds kill -9 and a restart half-way")
	rate      = flag.Int("rate", 300, "signups a second")
	duration  = flag.Duration("duration", 5*time.Second, "how long each load lasts")
	plotFile  = flag.String("plot", "", "write a plot to this SVG file")
)

func main() {
	flag.Parse()
	if err := compareModes(); err != nil {
		log.Fatal(err)
	}
}

func compareModes() (err error) {
	if *rate < 1 || *duration < time.Second {
		return errors.New("the load must have at least 1 signup a second, for at least 1s")
	}
	dir, err := os.MkdirTemp("", "signup")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	binary, err := buildServer(dir)
	if err != nil {
		return err
	}
	fmt.Print(tableHeader)
	var results []result
	for scenario := range strings.SplitSeq(*scenarios, ",") {
		for mode := range strings.SplitSeq(*modes, ",") {
			r, err := trial{binary: binary, mode: mode, scenario: scenario, rate: *rate, duration: *duration}.run()
			if err != nil {
				return fmt.Errorf("%s, %s: %w", scenario, mode, err)
			}
			fmt.Print(r.formatRow())
			results = append(results, r)
		}
	}
	if *plotFile == "" {
		return nil
	}
	return os.WriteFile(*plotFile, renderPlot(results), 0o644)
}
