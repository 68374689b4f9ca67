package ses_test

import (
	"context"
	"log"

	"github.com/later-queue/later"
	"github.com/later-queue/later/send/mail"
	"github.com/later-queue/later/send/mail/ses"
)

func Example() {
	ctx := context.Background()
	provider, err := ses.New(ctx, ses.Config{URL: "ses://eu-west-1"})
	if err != nil {
		log.Fatal(err)
	}
	box, err := later.Open("later-data")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = box.Close() }()

	message := mail.Message{From: "shop@example.com", To: []string{"ada@example.org"}, Subject: "Welcome", Text: "Hello"}
	if _, err := mail.Handle(box, "mail", provider).Push(ctx, message); err != nil {
		log.Print(err)
	}
}
