// Dashboard mounts Later's dashboard in an app, with a simulated shop whose jobs fail in several ways.
//
//	go run ./examples/dashboard
package main

import (
	"context"
	"flag"
	"log"
	"log/slog"
	"net/http"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
)

func main() {
	address := flag.String("listen", "127.0.0.1:8080", "the address to listen on")
	flag.Parse()

	box := later.InMemory(later.Logger(slog.New(slog.DiscardHandler)))
	ctx := context.Background()
	startShop(ctx, box)

	log.Printf("open http://%s/ops/later", *address)
	server := &http.Server{Addr: *address, Handler: newRouter(ctx, box), ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}

func newRouter(ctx context.Context, box *later.Box) http.Handler {
	dashboard := admin.Handler(admin.New(box), admin.KeepHistory(ctx))
	mux := http.NewServeMux()
	// The handler has no authentication. A real app wraps it in its own.
	mux.Handle("/ops/later/", http.StripPrefix("/ops/later", dashboard))
	return mux
}
