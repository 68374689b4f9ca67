package mail_test

import (
	"context"
	"log"
	"os"

	"github.com/later-queue/later"
	"github.com/later-queue/later/send/mail"
)

func Example() {
	provider, err := mail.NewSMTP(mail.SMTPConfig{URL: os.Getenv("SMTP_URL")})
	if err != nil {
		log.Fatal(err)
	}
	box, err := later.Open("later-data")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = box.Close() }()
	outbox := mail.Handle(box, "mail", provider)

	_, err = outbox.PushOnce(context.Background(), "welcome/42", mail.Message{
		From:    "Shop <shop@example.com>",
		To:      []string{"ada@example.org"},
		Subject: "Welcome",
		Text:    "Your account is ready.",
	})
	if err != nil {
		log.Print(err)
	}
}
