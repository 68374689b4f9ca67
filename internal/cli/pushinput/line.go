package pushinput

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"
)

// lineFields is the JSON object in one input line. Field names are case-insensitive.
type lineFields struct {
	Payload       rawField `json:"payload"`
	PayloadBase64 rawField `json:"payload_base64"`
	Key           rawField `json:"key"`
	Target        rawField `json:"target"`
	Token         rawField `json:"token"`
	Delay         rawField `json:"delay"`
	TTL           rawField `json:"ttl"`
	Method        rawField `json:"method"`
	Path          rawField `json:"path"`
	Headers       rawField `json:"headers"`
}

const (
	lineSyntaxHint = `a line is an object such as {"payload": …, "key": "…"}, or with --bare the payload alone`
	lineFieldNames = "payload, payload_base64, key, target, token, delay, ttl, method, path and headers"
)

// A rawField is undecoded JSON, or nil if the field is absent.
type rawField []byte

// UnmarshalJSON rejects a duplicate field, which would otherwise replace the first.
func (f *rawField) UnmarshalJSON(raw []byte) error {
	if *f != nil {
		return errors.New("a field is given twice")
	}
	*f = bytes.Clone(raw)
	return nil
}

// isAbsent treats null as absent, because database exports write it for an empty column.
func (f rawField) isAbsent() bool { return f == nil || string(f) == "null" }

// parseLine parses text, which must not be blank. The argument job supplies the defaults for absent fields.
func parseLine(text []byte, job Job, bare bool) (Job, error) {
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return job, errors.New("it is not text in UTF-8: save the file in that encoding")
	}
	if bare {
		if !json.Valid(text) {
			return job, decodeStrictJSON(text, new(json.RawMessage))
		}
		job.Payload, job.isJSON = text, true
		return job, nil
	}
	var l lineFields
	if err := decodeStrictJSON(text, &l); err != nil {
		return job, err
	}
	return job, errors.Join(
		l.readPayload(&job),
		l.Key.readStringOrInteger("key", &job.Key), l.Target.readStringOrInteger("target", &job.Target), l.Token.readStringOrInteger("token", &job.Token),
		l.Delay.readDuration("delay", &job.Delay), l.TTL.readDuration("ttl", &job.TTL),
		l.Method.readString("method", &job.Method), l.Path.readString("path", &job.Path), l.Headers.readHeaders(&job.Header))
}

// decodeStrictJSON rejects unknown fields and trailing data: a misspelled "delay" would send the job at the wrong time.
func decodeStrictJSON[T any](text []byte, destination *T) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(destination)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("it is not JSON, at byte %d: %w", syntax.Offset, err)
	}
	_, mismatch := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case text[0] == '[' && (mismatch || len(text) == 1):
		return errors.New(`it begins a JSON array: "jq -c '.[]'" writes one of jobs as a line for each`)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("its JSON is unfinished: each job takes one line, as \"jq -c\" writes them")
	case mismatch:
		return errors.New(lineSyntaxHint)
	case err != nil && strings.HasPrefix(err.Error(), "json: unknown field"):
		return fmt.Errorf("%.100s: there are %s; add --bare if each line is a payload alone", strings.TrimPrefix(err.Error(), "json: "), lineFieldNames)
	case err == nil && bytes.HasPrefix(text[decoder.InputOffset():], []byte("\r")):
		return errors.New("the file's lines end in CR alone: save it with LF or CRLF")
	case err == nil && decoder.InputOffset() < int64(len(text)):
		return fmt.Errorf("it goes on after byte %d, where its JSON ends: each job takes one line, with no comma", decoder.InputOffset())
	}
	return err
}

func (l *lineFields) readPayload(job *Job) error {
	if l.PayloadBase64.isAbsent() {
		if job.Payload, job.isJSON = l.Payload, true; l.Payload.isAbsent() {
			job.Payload, job.isJSON, job.payloadAbsent = nil, false, true
		}
		return nil
	}
	if !l.Payload.isAbsent() {
		return errors.New("give payload or payload_base64, and not both")
	}
	var text string
	err := l.PayloadBase64.readString("payload_base64", &text)
	if err == nil {
		if job.Payload, err = base64.StdEncoding.DecodeString(text); err != nil {
			return errors.New("payload_base64 must be standard base64")
		}
	}
	return err
}

func (f rawField) readString(name string, destination *string) error {
	if !f.isAbsent() && json.Unmarshal(f, destination) != nil {
		return fmt.Errorf("%s must be a string", name)
	}
	return nil
}

// readStringOrInteger also accepts a non-negative integer, such as a user ID.
func (f rawField) readStringOrInteger(name string, destination *string) error {
	if len(f) > 0 && len(bytes.Trim(f, "0123456789")) == 0 {
		*destination = string(f)
		return nil
	}
	return f.readString(name, destination)
}

func (f rawField) readDuration(name string, destination **time.Duration) error {
	if f.isAbsent() || string(f) == `""` {
		return nil
	}
	var text string
	_ = f.readString(name, &text) // on error text is empty, which ParseDuration rejects
	d, err := time.ParseDuration(strings.TrimSpace(text))
	if err != nil {
		return fmt.Errorf(`%s must be a duration with a unit, such as "30s", "5m" or "24h"`, name)
	}
	*destination = &d
	return nil
}

func (f rawField) readHeaders(destination *http.Header) error {
	if f.isAbsent() {
		return nil
	}
	var rawHeaders map[string]rawField
	if json.Unmarshal(f, &rawHeaders) != nil {
		return errors.New("headers must be an object of strings")
	}
	merged := http.Header{}
	for name, raw := range rawHeaders {
		var value string
		if err := raw.readString("each header", &value); err != nil {
			return err
		}
		if merged.Add(name, value); len(merged.Values(name)) > 1 {
			return fmt.Errorf("the header %.100q is given twice", http.CanonicalHeaderKey(name))
		}
	}
	for name, values := range *destination {
		if merged[name] == nil {
			merged[name] = values
		}
	}
	*destination = merged
	return nil
}
