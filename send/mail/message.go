package mail

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/later-queue/later"
)

// MaxRecipients bounds To, Cc and Bcc together. It is the limit of Amazon SES.
const MaxRecipients = 50

// A Message is one mail. An address is written "ada@example.com" or
// "Ada Lovelace <ada@example.com>", and all text is UTF-8.
type Message struct {
	From    string    `json:"from"`
	To      Addresses `json:"to,omitempty"`
	Cc      Addresses `json:"cc,omitempty"`
	Bcc     Addresses `json:"bcc,omitempty"`
	ReplyTo Addresses `json:"reply_to,omitempty"`
	Subject string    `json:"subject,omitempty"`

	// Text and HTML are two forms of the same content. Either may be empty.
	Text string `json:"text,omitempty"`
	HTML string `json:"html,omitempty"`

	Attachments []Attachment `json:"attachments,omitempty"`

	// Headers adds headers such as List-Unsubscribe. It may replace Date and
	// Message-ID, but no header that is generated from the other fields.
	Headers map[string]string `json:"headers,omitempty"`
}

// Addresses has one address in each string.
type Addresses []string

// UnmarshalJSON accepts an array of strings, or one string.
func (a *Addresses) UnmarshalJSON(data []byte) error {
	if len(data) > 0 && data[0] == '"' {
		*a = make(Addresses, 1)
		return json.Unmarshal(data, &(*a)[0])
	}
	return json.Unmarshal(data, (*[]string)(a))
}

// An Attachment is a file in a message.
type Attachment struct {
	Name    string `json:"name"`
	Content []byte `json:"content"`
	// ContentType defaults to the media type of Name's extension.
	ContentType string `json:"content_type,omitempty"`
	// ContentID makes the file an inline part of the HTML, which refers to it as
	// "cid:" followed by this ID.
	ContentID string `json:"content_id,omitempty"`
}

// Envelopes validates and encodes m, with a new Message-ID. It returns an envelope
// for each recipient, in the order To, Cc, Bcc and without duplicates. They share
// their Data. An error wraps [later.ErrInvalid], and names the field.
func (m Message) Envelopes() ([]Envelope, error) {
	envelopes, err := m.buildEnvelopes(time.Now())
	if err != nil {
		return nil, fmt.Errorf("%w: %w", later.ErrInvalid, err)
	}
	return envelopes, nil
}

func (m Message) buildEnvelopes(now time.Time) ([]Envelope, error) {
	addresses, err := m.parseAddresses()
	if err != nil {
		return nil, err
	}
	if m.Subject == "" && m.Text == "" && m.HTML == "" && len(m.Attachments) == 0 {
		return nil, errors.New("the message is empty: give a subject, text, html or an attachment")
	}
	header, err := m.buildHeader(addresses, now)
	if err != nil {
		return nil, err
	}
	body, err := m.buildBody()
	if err != nil {
		return nil, err
	}
	data, err := body.encodeMessage(header)
	if err != nil {
		return nil, err
	}
	var envelopes []Envelope
	for _, recipient := range slices.Concat(addresses.to, addresses.cc, addresses.bcc) {
		to := formatMailbox(recipient)
		if !slices.ContainsFunc(envelopes, func(e Envelope) bool { return strings.EqualFold(e.To, to) }) {
			envelopes = append(envelopes, Envelope{From: formatMailbox(addresses.from), To: to, Data: data})
		}
	}
	return envelopes, nil
}
