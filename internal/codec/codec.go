// Package codec encodes values as job payloads and decodes them, and defines the
// names and prefixes of the payload formats.
package codec

import (
	"bytes"
	"context"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/later-queue/later/internal/store"
)

// A Codec converts between values and jobs. The value and the payload never share
// memory, so a retry receives the pushed value even if the caller or an earlier
// attempt has modified its copy.
type Codec[T any] struct {
	Encode func(T, *store.Job) error
	Decode func(*store.Job) (T, error)
	Format string // one of the Format constants
	Err    error  // non-nil if values of type T cannot be stored
}

// ForType returns the codec for T: a plain copy for []byte, and JSON for any other type.
func ForType[T any]() Codec[T] {
	if raw, ok := any(bytesCodec).(Codec[T]); ok {
		return raw
	}
	return Codec[T]{Encode: encodeJSON[T], Decode: decodeJSON[T], Format: FormatJSON, Err: validateType(reflect.TypeFor[T]())}
}

var bytesCodec = Codec[[]byte]{
	Format: FormatBytes,
	Encode: func(b []byte, job *store.Job) error {
		job.Payload = bytes.Clone(b)
		return nil
	},
	Decode: func(job *store.Job) ([]byte, error) { return bytes.Clone(job.Payload), nil },
}

// Actions is the codec for functions, which only the memory store can hold.
var Actions = Codec[func(context.Context) error]{
	Format: FormatAction,
	Encode: func(action func(context.Context) error, job *store.Job) error {
		if action == nil {
			return errors.New("the action is nil")
		}
		job.Action = action
		return nil
	},
	Decode: func(job *store.Job) (func(context.Context) error, error) {
		if job.Action == nil {
			return nil, errors.New("the job is not an action")
		}
		return job.Action, nil
	},
}

func encodeJSON[T any](value T, job *store.Job) (err error) {
	// Marshal a pointer, as decoding does, so that both use the same method set.
	if job.Payload, err = json.Marshal(&value); err != nil {
		return err
	}
	if !bytes.Contains(job.Payload, []byte(`\ufffd`)) {
		return nil
	}
	// encoding/json silently replaces invalid UTF-8 with that escape sequence. It
	// writes a real U+FFFD unescaped, so a round trip detects a replacement.
	var decoded T
	if err := json.Unmarshal(job.Payload, &decoded); err != nil {
		return err
	}
	if reencoded, err := json.Marshal(&decoded); err != nil || !bytes.Equal(reencoded, job.Payload) {
		return errors.New("a string has invalid UTF-8, which JSON would alter: use []byte for it")
	}
	return nil
}

func decodeJSON[T any](job *store.Job) (value T, err error) {
	err = json.Unmarshal(job.Payload, &value)
	if err == nil && reflect.Indirect(reflect.ValueOf(&value).Elem()).IsValid() {
		err = checkZeroValueWasPushed(&value, job.Payload)
	}
	if err != nil {
		return value, fmt.Errorf("the stored payload does not decode as %v: %w", reflect.TypeFor[T](), err)
	}
	return value, nil
}

// checkZeroValueWasPushed returns an error if value is zero only because payload
// encodes a different type. Decoding ignores null and unknown fields, so that
// fields can be added and removed between versions, but it must not discard all of
// a job's data.
func checkZeroValueWasPushed[T any](value *T, payload []byte) error {
	if !reflect.Indirect(reflect.ValueOf(value).Elem()).IsZero() {
		return nil
	}
	encodedZero, err := json.Marshal(value)
	switch {
	case err == nil && bytes.Equal(encodedZero, payload):
		return nil
	case string(payload) == "null":
		return errors.New("it is null")
	}
	strictDecoder := json.NewDecoder(bytes.NewReader(payload))
	strictDecoder.DisallowUnknownFields()
	return strictDecoder.Decode(new(T))
}

// validateType rejects a payload type that would encode without error, and then
// decode as an empty value or fail to decode.
func validateType(t reflect.Type) error {
	if reason := describeUnsupportedType(t, map[reflect.Type]bool{}); reason != "" {
		return fmt.Errorf("payloads of type %v cannot be encoded: %s", t, reason)
	}
	return nil
}

// describeUnsupportedType describes the component of t that does not survive a
// JSON round trip. It returns "" if there is none.
func describeUnsupportedType(t reflect.Type, visited map[reflect.Type]bool) string {
	if visited[t] || hasCustomDecoder(t) {
		return ""
	}
	visited[t] = true
	if implements[encoding.TextMarshaler](t) && !implements[json.Marshaler](t) && t.Kind() != reflect.String {
		return fmt.Sprintf("%v has MarshalText and no UnmarshalText", t)
	}
	switch t.Kind() {
	case reflect.Interface:
		if t.NumMethod() > 0 {
			return fmt.Sprintf("JSON cannot decode into the interface %v", t)
		}
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return describeUnsupportedType(t.Elem(), visited)
	case reflect.Struct:
		fields := reflect.VisibleFields(t)
		if len(fields) > 0 && !slices.ContainsFunc(fields, reflect.StructField.IsExported) {
			return fmt.Sprintf("%v has no exported fields", t)
		}
		for _, f := range fields {
			// VisibleFields already includes the fields of an embedded struct.
			if !f.IsExported() || f.Tag.Get("json") == "-" || f.Anonymous && f.Type.Kind() == reflect.Struct {
				continue
			}
			if reason := describeUnsupportedType(f.Type, visited); reason != "" {
				return fmt.Sprintf("field %s: %s", f.Name, reason)
			}
		}
	default:
	}
	return ""
}

func hasCustomDecoder(t reflect.Type) bool {
	return implements[json.Unmarshaler](t) || implements[encoding.TextUnmarshaler](t)
}

func implements[Interface any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[Interface]())
}
