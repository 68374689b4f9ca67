package config

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// An expandedString is a string in which ${NAME} expands to an environment variable, ${file:PATH}
// to a file's content, and $${ to "${". It is a struct because the decoder does not call
// UnmarshalText on a string type.
type expandedString struct{ value string }

func (e *expandedString) UnmarshalText(raw []byte) (err error) {
	e.value, err = expandReferences(string(raw), func(_, value, _ string) string { return value })
	return wrapParserError(raw, err)
}

// An expandedURL is like an expandedString, but a reference in the userinfo or in a query value is
// percent-encoded, so that a password may contain any character.
type expandedURL struct{ value string }

func (e *expandedURL) UnmarshalText(raw []byte) (err error) {
	e.value, err = expandReferences(string(raw), escapeInURL)
	return wrapParserError(raw, err)
}

var (
	referencePattern    = regexp.MustCompile(`\$\$\{|\$\{[^}]*\}?`)
	variableNamePattern = regexp.MustCompile(`^[A-Za-z_]\w*$`)

	authorityPrefixPattern  = regexp.MustCompile(`://[^/?@]*$`)
	userinfoSuffixPattern   = regexp.MustCompile(`^[^/?]*@`)
	queryValuePrefixPattern = regexp.MustCompile(`://.*\?.*=[^&]*$`)
)

func expandReferences(template string, escape func(before, value, after string) string) (string, error) {
	var expanded string
	for {
		span := referencePattern.FindStringIndex(template)
		if span == nil {
			return expanded + template, nil
		}
		value, err := resolveReference(template[span[0]:span[1]])
		if err != nil {
			return "", err
		}
		expanded, template = expanded+template[:span[0]], template[span[1]:]
		expanded += escape(expanded, value, referencePattern.ReplaceAllString(template, ""))
	}
}

// resolveReference returns the value of ref. An empty value is an error, because an empty token
// would disable authentication.
func resolveReference(ref string) (string, error) {
	if ref == "$${" {
		return "${", nil
	}
	name, closed := strings.CutSuffix(ref[len("${"):], "}")
	if path, isFile := strings.CutPrefix(name, "file:"); isFile && closed {
		return readSecret(path)
	}
	if !closed || !variableNamePattern.MatchString(name) {
		return "", errors.New(`"${" must begin ${VARIABLE} or ${file:PATH}; write $${ for the two characters themselves`)
	}
	if value := os.Getenv(name); value != "" {
		return value, nil
	}
	return "", fmt.Errorf("the variable %s is not set, or is empty", name)
}

func escapeInURL(before, value, after string) string {
	escaped := strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
	switch {
	case authorityPrefixPattern.MatchString(before) && userinfoSuffixPattern.MatchString(after):
		return strings.ReplaceAll(escaped, "%3A", ":") // it may be user:password
	case queryValuePrefixPattern.MatchString(before):
		return escaped
	}
	return value
}

const maxSecretSize = 64 << 10

// readSecret returns the content of the file at path without surrounding white space. An empty
// result is an error.
func readSecret(path string) (string, error) {
	content, err := readTextFile(path, maxSecretSize)
	if secret := strings.TrimSpace(string(content)); err != nil || secret != "" {
		return secret, err
	}
	return "", fmt.Errorf("%s is empty", path)
}

// readTextFile returns the file at path as UTF-8 without a byte order mark. More than limit bytes is an error.
func readTextFile(path string, limit int64) ([]byte, error) {
	source, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = source.Close() }()
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(source, unicode.BOMOverride(transform.Nop)), limit+1))
	if int64(len(content)) > limit {
		return nil, fmt.Errorf("%s is larger than %d KiB", path, limit>>10)
	}
	return content, err
}
