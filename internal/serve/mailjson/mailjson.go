// Package mailjson decodes the JSON form of a mail that "later serve" and "later push" accept.
package mailjson

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/httputil"
	"github.com/later-queue/later/send/mail"
)

// maxValues bounds the total number of addresses, headers and attachment fields.
const maxValues = 2000

// Decode parses body as one message. Unknown and duplicate fields are errors, because ignoring one
// would silently change the mail.
func Decode(body []byte) (message mail.Message, err error) {
	if !utf8.Valid(body) {
		return message, errors.New("the body is not valid UTF-8")
	}
	if httputil.CountJSONCommas(body) >= maxValues {
		return message, fmt.Errorf("the message has more than %d values", maxValues)
	}
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&message); err != nil {
		return message, describeJSONError(err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return message, errors.New("the body goes on after the message: post one at a time")
	}
	return message, rejectDuplicateFields(json.NewDecoder(bytes.NewReader(body)))
}

// rejectDuplicateFields consumes the next value of decoder, which must be valid JSON, and returns
// an error if an object at any depth has two names that are equal under case folding.
func rejectDuplicateFields(decoder *json.Decoder) error {
	token, _ := decoder.Token()
	opening, isComposite := token.(json.Delim)
	if !isComposite {
		return nil
	}
	for seen := map[string]bool{}; decoder.More(); {
		if opening == '{' {
			token, _ := decoder.Token()
			field := strings.ToLower(strings.ToUpper(fmt.Sprint(token))) // encoding/json folds ſ to s
			if seen[field] {
				return fmt.Errorf("the field %.100q is given twice", field)
			}
			seen[field] = true
		}
		if err := rejectDuplicateFields(decoder); err != nil {
			return err
		}
	}
	_, err := decoder.Token()
	return err
}

func describeJSONError(err error) error {
	const expectedShape = `the body must be JSON such as {"from": "…", "to": ["…"], "subject": "…", "text": "…"}`
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field == "" {
			return errors.New(expectedShape)
		}
		return fmt.Errorf("%s cannot hold a JSON %s", mismatch.Field, mismatch.Value)
	}
	if _, ok := errors.AsType[base64.CorruptInputError](err); ok {
		return errors.New("attachments.content must be standard base64")
	}
	return fmt.Errorf("%.200s: %s", strings.TrimPrefix(err.Error(), "json: "), expectedShape)
}

// NewFingerprintOption returns the option that makes reusing a token with a different body a conflict.
func NewFingerprintOption(body []byte) later.PushOption {
	sum := sha256.Sum256(body)
	return later.Fingerprint(sum[:])
}
