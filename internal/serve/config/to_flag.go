package config

import (
	"fmt"
	"regexp"
	"strings"
)

// A comma is valid in a URL, so "a=http://x,b=http://y" would otherwise parse as one queue.
var commaSeparatedPairPattern = regexp.MustCompile(`^[^?]*,[\w.-]+=(https?|smtps?|ses)://`)

// parseToFlags returns the URL for each queue name. Errors identify a pair by its position,
// because a malformed pair may contain a password.
func parseToFlags(values []string) (map[string]string, error) {
	var pairs []string
	for _, value := range values {
		pairs = append(pairs, strings.Fields(value)...)
	}
	urls := map[string]string{}
	for i, pair := range pairs {
		name, url, ok := strings.Cut(pair, "=")
		if !ok || url == "" || strings.Contains(name, "://") {
			return nil, fmt.Errorf("--to number %d must be NAME=URL without spaces, such as laps=http://scoreboard.local/api", i+1)
		}
		if err := validateQueueName(name); err != nil {
			return nil, fmt.Errorf("--to number %d: %w", i+1, err)
		}
		if commaSeparatedPairPattern.MatchString(url) {
			return nil, fmt.Errorf("--to number %d looks like two queues: separate them with a space, or write the comma as %%2C", i+1)
		}
		if _, repeated := urls[name]; repeated {
			return nil, fmt.Errorf("--to names queue %q twice: give each queue its own name", name)
		}
		urls[name] = url
	}
	return urls, nil
}
