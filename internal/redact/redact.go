// Package redact masks secrets in text that Later did not generate: handlers'
// errors, targets and payloads.
package redact

import (
	"regexp"
	"strings"
)

// Placeholder replaces a secret.
const Placeholder = "***"

const (
	secretKeywords    = `passw|pwd|secret|token|authorization|credential|cookie|signature`
	secretNamePattern = `[\w.-]*(?:` + secretKeywords + `|(?:api|private|access)[_-]?key)[\w.-]*`
)

// The closing quotes are optional because the text may be truncated.
const (
	jsonStringPattern = `"(?:[^"\\]|\\.)*"?`

	// escapedStringPattern matches a JSON string nested in another, or printed with %q.
	escapedStringPattern = `\\"(?:[^"\\]|\\\\\\.|\\[^"])*(?:\\")?`
)

var (
	userinfoPattern = regexp.MustCompile(`(:\\?/\\?/)[^\s"/]*@`)

	// Matches a password that was not percent-encoded. Only digits after the colon are a port.
	unescapedUserinfoPattern = regexp.MustCompile(`(:\\?/\\?/)[^\s"/:\[]*:\d*[^\s"/\\?#\d][^\s"]*@`)

	urlQueryPattern   = regexp.MustCompile(`/[^\s"?]*\?[^\s"]+`)
	authSchemePattern = regexp.MustCompile(`\b(Bearer|Basic) [\w.~+/=-]{8,}`)
)

// secretFieldRules has a rule for each syntax of a name-value pair. The first
// capture group, which contains the name, is preserved.
var secretFieldRules = []struct {
	pattern     *regexp.Regexp
	replacement string
}{
	{compileFieldPattern(`NAME=`, jsonStringPattern+`|`+escapedStringPattern+`|'[^']*'?|[^\s&"]+`), Placeholder},
	{compileFieldPattern(`\nNAME: `, `[^\r\n]+`), Placeholder}, // a header

	// An array is the JSON encoding of a value of [net/http.Header].
	{compileFieldPattern(`"NAME"\s*:\s*`, jsonStringPattern+`|\[(?:\s*`+jsonStringPattern+`\s*,?)+\]?|-?\d[\w.]*`), `"` + Placeholder + `"`},
	{compileFieldPattern(`\\"NAME\\"\s*:\s*\[?`, escapedStringPattern+`|-?\d[\w.]*`), `\"` + Placeholder + `\"`},

	{compileFieldPattern(`[{\[ ]NAME:`, jsonStringPattern+`|\[[^\]]*\]?|\d*[^\s}\]:\d][^\s}\]]*`), Placeholder},    // a struct or map printed by fmt, but not host:port
	{compileFieldPattern(`<(?:\w+:)?NAME(?:\s[^<>]*)?>`, `<!\[CDATA\[.*?(?:\]\]>|$)|\s*[^<\s][^<]*`), Placeholder}, // XML
	{compileFieldPattern(`; name="NAME"[^\n]*\n(?:[^\r\n]+\r?\n)*\r?\n`, `[^\r\n]+`), Placeholder},                 // a multipart form
}

// compileFieldPattern substitutes secretNamePattern for "NAME" in name, and captures name.
func compileFieldPattern(name, value string) *regexp.Regexp {
	return regexp.MustCompile(`(?i)(` + strings.Replace(name, "NAME", secretNamePattern, 1) + `)(?:` + value + `)`)
}

// MaskText masks the userinfo and query values of URLs, and the values of fields
// whose names indicate a secret. It cannot detect a secret without such context.
func MaskText(text string) string {
	if strings.Contains(text, "@") {
		text = userinfoPattern.ReplaceAllString(text, "${1}"+Placeholder+"@")
		text = unescapedUserinfoPattern.ReplaceAllString(text, "${1}"+Placeholder+"@")
	}
	if strings.ContainsAny(text, "?B") {
		text = urlQueryPattern.ReplaceAllStringFunc(text, MaskQuery)
		text = authSchemePattern.ReplaceAllString(text, "${1} "+Placeholder)
	}
	if containsSecretKeyword(text) {
		for _, rule := range secretFieldRules {
			text = rule.pattern.ReplaceAllString(text, "${1}"+rule.replacement)
		}
	}
	return text
}

// containsSecretKeyword is a fast pre-filter, so that most text skips the slow
// secretFieldRules.
func containsSecretKeyword(text string) bool {
	text = strings.ToLower(text)
	for word := range strings.SplitSeq(secretKeywords+"|key", "|") {
		if strings.Contains(text, word) {
			return true
		}
	}
	return false
}

// MaskQuery masks every value after the first "?" of a URL or a path.
func MaskQuery(url string) string {
	path, query, found := strings.Cut(url, "?")
	if !found {
		return url
	}
	pairs := strings.Split(query, "&")
	for i, pair := range pairs {
		// Without a value, the name may be the secret, such as base64 followed by its "=" padding.
		if name, value, _ := strings.Cut(pair, "="); strings.Trim(value, "=") != "" {
			pairs[i] = name + "=" + Placeholder
		} else if pair != "" {
			pairs[i] = Placeholder
		}
	}
	return path + "?" + strings.Join(pairs, "&")
}

// This is an allowlist, because any other header can contain a credential.
var safeHeaderPattern = regexp.MustCompile(`(?i)^(accept(-\w+)?|content-\w+|date|user-agent|idempotency-key|traceparent|.*-(event|type|version|delivery|request-id))$`)

// MaskHeader returns value if the header name is known not to contain secrets, and
// otherwise [Placeholder].
func MaskHeader(name, value string) string {
	if safeHeaderPattern.MatchString(name) {
		return value
	}
	return Placeholder
}
