package admin_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
)

func ExampleNew() {
	ctx := context.Background()
	box := later.InMemory()
	defer func() { _ = box.Close() }()
	if _, err := later.Producer[string](box, "mail").Push(ctx, "hello, Ada"); err != nil {
		log.Print(err)
	}

	status, err := admin.New(box).Status(ctx)
	if err != nil {
		log.Print(err)
	}
	for _, queue := range status.Queues {
		fmt.Printf("%s: %d pending, handled: %t\n", queue.Name, queue.Pending, queue.Handled)
	}
	// Output: mail: 1 pending, handled: false
}

func ExampleHandler() {
	box := later.InMemory()
	defer func() { _ = box.Close() }()

	mux := http.NewServeMux() // behind the application's own authentication
	mux.Handle("/ops/later/", http.StripPrefix("/ops/later", admin.Handler(admin.New(box))))

	response := httptest.NewRecorder()
	mux.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/ops/later/api/v1/status", nil))
	fmt.Println(response.Code)
	// Output: 200
}
