package relay

import (
	"encoding/hex"
	"errors"
	"net/url"
	"strings"

	"github.com/later-queue/later/internal/redact"
)

func validatePath(path string) error {
	if path != "" && path[0] != '/' {
		return errors.New("the path must be empty or start with a slash")
	}
	if _, err := url.PathUnescape(path); err != nil || redact.NeedsEscaping(path) || strings.Contains(path, "?") {
		return errors.New(`the path contains a space, a control character, "#", "?" or "%" that is not escaped`)
	}
	if hasPathTraversal(path) {
		return errors.New(`the path has a ".." segment, which could climb out of the queue's URL`)
	}
	return nil
}

func validateQuery(query string) error {
	if query != "" && query[0] != '?' {
		return errors.New(`the query must be empty or start with "?"`)
	}
	if redact.NeedsEscaping(query) {
		return errors.New(`the query contains a space, a control character or "#" that is not escaped`)
	}
	return nil
}

// hasPathTraversal reports whether any receiver could interpret a segment of path
// as "..". Servers differ in what they decode, how many times, and which
// characters end a segment, so this assumes the most permissive parser. For the
// same reason it does not track depth: "a%2Fb" is one segment to some servers and
// two to others.
func hasPathTraversal(path string) bool {
	isSeparator := func(r rune) bool { return r == '/' || r == '\\' }
	for segment := range strings.FieldsFuncSeq(unescapeFully(path), isSeparator) {
		if end := strings.IndexAny(segment, ";?#\x00"); end >= 0 {
			segment = segment[:end]
		}
		if strings.TrimSpace(segment) == ".." {
			return true
		}
	}
	return false
}

// unescapeFully decodes percent-encoding of any nesting depth, in one pass.
func unescapeFully(path string) string {
	out := make([]byte, 0, len(path))
	for i := range len(path) {
		out = append(out, path[i])
		for n := len(out); n >= 3 && out[n-3] == '%'; n = len(out) {
			var decoded [1]byte
			if _, err := hex.Decode(decoded[:], out[n-2:]); err != nil {
				break
			}
			out = append(out[:n-3], decoded[0])
		}
	}
	return string(out)
}
