// Laps is a lap counter whose scoreboard goes down in mid-race and comes back.
// The counter never waits for it, and it still gets every lap, in order.
//
//	go run ./examples/laps
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"time"

	"github.com/later-queue/later"
)

// A Lap is the payload that the counter sends to the scoreboard.
type Lap struct {
	Team   string
	Number int
}

const lapsInRace = 8

var teams = []string{"red", "blue"}

func main() {
	// A real counter would use the same directory each time, and so resume
	// after a crash or a power failure.
	dir, err := os.MkdirTemp("", "laps")
	if err == nil {
		err = errors.Join(runRace(dir, 400*time.Millisecond, log.New(os.Stdout, "", 0)), os.RemoveAll(dir))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func runRace(dir string, lapTime time.Duration, out *log.Logger) (err error) {
	board, err := startScoreboard(out)
	if err != nil {
		return err
	}
	defer board.stop()

	box, err := later.Open(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, box.Close()) }() // delivers the pending laps

	laps := later.Handle(box, "laps", func(ctx context.Context, lap Lap) error {
		return postLap(ctx, board.url, lap)
	})

	for number := 1; number <= lapsInRace; number++ {
		board.setDown(number >= 3 && number <= 6)
		for _, team := range teams {
			out.Printf("counter:    %s finishes lap %d", team, number)
			if _, err := laps.Push(context.Background(), Lap{team, number}, later.Key(team)); err != nil {
				return err
			}
		}
		time.Sleep(lapTime)
	}
	return nil
}

// postLap is an ordinary function. Later calls it until it returns nil.
func postLap(ctx context.Context, scoreboardURL string, lap Lap) error {
	query := url.Values{"team": {lap.Team}, "lap": {strconv.Itoa(lap.Number)}}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, scoreboardURL+"?"+query.Encode(), nil)
	if err != nil {
		return later.Permanent(err)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return later.Unavailable(err)
	}
	defer func() { _ = resp.Body.Close() }()
	_, _ = io.Copy(io.Discard, resp.Body)

	switch resp.StatusCode {
	case http.StatusOK:
		return nil
	case http.StatusServiceUnavailable:
		return later.Unavailable(errors.New("the scoreboard is down"))
	default:
		return fmt.Errorf("the scoreboard answered %d", resp.StatusCode)
	}
}
