package relay_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/later-queue/later"
	"github.com/later-queue/later/send/relay"
)

func Example() {
	arrived := make(chan string, 1)
	scoreboard := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		arrived <- r.Method + " " + r.RequestURI
	}))
	defer scoreboard.Close()

	sender, err := relay.New(relay.Config{URL: scoreboard.URL + "/api", Ordered: true})
	if err != nil {
		log.Print(err)
		return
	}
	box := later.InMemory()
	laps := later.Handle(box, "laps", sender.Send, later.Ordered())

	lap := relay.Request{Method: "POST", Path: "/laps", Query: "?team=7", Body: []byte(`{"lap":41}`)}
	if _, err := relay.Push(context.Background(), laps, lap); err != nil {
		log.Print(err)
		return
	}
	fmt.Println(<-arrived)
	if err := box.Close(); err != nil {
		log.Print(err)
		return
	}
	// Output: POST /api/laps?team=7
}
