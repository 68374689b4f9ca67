package e2e

import (
	"regexp"
	"runtime"
	"testing"
)

func TestVersionPrintsBuildAndPlatform(t *testing.T) {
	output, err := newCommand(t, t.TempDir(), "--version").Output()
	expected := regexp.MustCompile(`^later version \S+ go.+ ` + runtime.GOOS + "/" + runtime.GOARCH + "\n$")
	if err != nil || !expected.Match(output) {
		t.Errorf("got %q (%v)", output, err)
	}
}
