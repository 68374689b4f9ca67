package later

import (
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

const (
	maxNameBytes  = 128
	maxLabelBytes = 512 // of a key, token, target or fingerprint

	// maxDuration is far beyond any real use, and far from any overflow.
	maxDuration = 10 * 365 * 24 * time.Hour
)

// applyOptions calls each of opts on cfg, and stops at the first error.
func applyOptions[Config any, Option ~func(*Config) error](cfg *Config, opts []Option) error {
	for _, opt := range opts {
		if opt == nil {
			return invalidErrorf("an option is nil")
		}
		if err := opt(cfg); err != nil {
			return err
		}
	}
	return nil
}

func validateQueueName(name string) error {
	switch {
	case strings.TrimSpace(name) == "":
		return invalidErrorf("the queue's name is empty")
	case len(name) > maxNameBytes:
		return invalidErrorf("the queue's name has %d bytes, and the limit is %d", len(name), maxNameBytes)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return invalidErrorf("the queue's name has a control character or invalid UTF-8")
	}
	return nil
}

// setLabel sets *field to text, if every store can represent that as text.
func setLabel(field *string, fieldName, text string) error {
	switch {
	case len(text) > maxLabelBytes:
		return invalidErrorf("the %s has %d bytes, and the limit is %d", fieldName, len(text), maxLabelBytes)
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		return invalidErrorf("the %s has a NUL byte or invalid UTF-8", fieldName)
	}
	*field = text
	return nil
}

func setDuration(field *time.Duration, option string, d, minimum time.Duration) error {
	switch {
	case d < 0:
		return invalidErrorf("%s is %v, and must not be negative", option, d)
	case d < minimum:
		return invalidErrorf("%s is %v, and must be at least %v", option, d, minimum)
	case d > maxDuration:
		return invalidErrorf("%s is %v, and must be at most 10 years", option, d)
	}
	*field = d
	return nil
}

func setCount[N int | int64](field *N, option string, n, maximum N) error {
	switch {
	case n < 1:
		return invalidErrorf("%s is %d, and must be at least 1", option, n)
	case n > maximum:
		return invalidErrorf("%s is %d, and must be at most %d", option, n, maximum)
	}
	*field = n
	return nil
}
