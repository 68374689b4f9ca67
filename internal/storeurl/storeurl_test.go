package storeurl

import (
	"strings"
	"testing"
)

func TestLocationStringOmitsSecrets(t *testing.T) {
	for text, expected := range map[string]string{
		"later-data":                            "later-data",
		`C:/jobs`:                               `C:/jobs`,
		"postgres://u:hunter2@db:5432/app":      "postgres://db:5432/app",
		"POSTGRESQL://a,b/app?password=hunter2": "postgresql://a,b/app",
		"postgres://u:1/hunter2@x@db/app":       "postgres://db/app",
		"postgres://u:hunter2?x@db/app":         "postgres://",
		"postgres://db/app?password=x@hunter2":  "postgres://",
	} {
		if got, err := Parse(text); err != nil || got.String() != expected {
			t.Errorf("%q: got %q, %v, expected %q", text, got, err, expected)
		}
	}
}

func TestParseRejectsMalformedURL(t *testing.T) {
	for text, expected := range map[string]string{
		"mysql://u:hunter2@db":           "mysql:// store is not supported",
		"jdbc:postgresql://u:hunter2@db": "must start with postgresql://",
		`"postgres://u:hunter2@db"`:      "must start with postgres://",
		"postgres:/u:hunter2@db":         "must start with postgres://",
		"host=db password=hunter2":       "keyword=value",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, expected %q and no password", text, err, expected)
		}
	}
}

func TestRedactRemovesOnlySecrets(t *testing.T) {
	for text, expected := range map[string]string{
		"my data": "my data",
		"postgres://app@db/app?later_schema=jobs":    "postgres://app@db/app?later_schema=jobs",
		"postgres://app:hun@ter2@db/app":             "postgres://app@db/app",
		"postgres://db/app?password=x&sslmode=allow": "postgres://db/app?sslmode=allow",
		"postgres://u:hunter2?x@db/app":              "postgres://",
	} {
		location, err := Parse(text)
		if got, isComplete := location.Redact(); err != nil || got != expected || isComplete != (text == expected) {
			t.Errorf("%q: got %q, %v, %v, expected %q", text, got, isComplete, err, expected)
		}
	}
}
