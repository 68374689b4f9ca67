package store

import (
	"encoding/json"
	"fmt"
)

// CheckFormatVersion returns an error if version is newer than supportedVersion.
// The message lacks its subject, which the caller prepends: "the schema %s %w".
func CheckFormatVersion(version, supportedVersion int) error {
	if version > supportedVersion {
		return fmt.Errorf("has format version %d, and this build reads up to %d: use a newer Later", version, supportedVersion)
	}
	return nil
}

// EncodeFailures returns the stored JSON of failures, or "" if there are none.
func EncodeFailures(failures []Failure) string {
	if len(failures) == 0 {
		return ""
	}
	text, _ := json.Marshal(failures) // fails only for a time after the year 9999, and text is then empty
	return string(text)
}

// DecodeFailures is the inverse of [EncodeFailures]. It ignores malformed text:
// failures are informational, so their corruption must not block the job.
func DecodeFailures(text string) []Failure {
	if text == "" {
		return nil
	}
	var failures []Failure
	_ = json.Unmarshal([]byte(text), &failures)
	return failures
}
