package later_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/later-queue/later/internal/testutil"
)

func TestRootPackageImportsNoServerClients(t *testing.T) {
	forbiddenPrefixes := []string{"github.com/jackc/pg", "github.com/twmb/", "github.com/aws/", "github.com/prometheus/", "go.opentelemetry.io/"}
	for _, goos := range []string{"linux", "darwin", "windows"} {
		list := testutil.NewCommand(t, "go", "list", "-deps", ".")
		list.Env, list.Stderr = append(list.Environ(), "GOOS="+goos), t.Output()
		output, err := list.Output()
		if err != nil {
			t.Fatal(err)
		}
		linked := strings.Fields(string(output))
		if !slices.Contains(linked, "modernc.org/sqlite") {
			t.Fatalf("on %s the list lacks SQLite, so it is incomplete: %q", goos, linked)
		}
		for _, path := range linked {
			if slices.ContainsFunc(forbiddenPrefixes, func(prefix string) bool { return strings.HasPrefix(path, prefix) }) {
				t.Errorf("on %s the root package links %s", goos, path)
			}
		}
	}
}
