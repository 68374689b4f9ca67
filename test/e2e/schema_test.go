package e2e

import (
	"testing"

	"github.com/later-queue/later/postgres"
)

func TestSchemaPrintsSQLForNamedSchema(t *testing.T) {
	t.Parallel()
	expected, err := postgres.SQL("jobs")
	if err != nil {
		t.Fatal(err)
	}
	if actual, err := newCommand(t, t.TempDir(), "schema", "--name", "jobs").Output(); err != nil || string(actual) != expected {
		t.Errorf("got %.80q, %v", actual, err)
	}
	if actual, err := newCommand(t, t.TempDir(), "schema", "--name", `a"b`).Output(); err == nil || len(actual) > 0 {
		t.Errorf("an invalid schema name gave %.80q, %v", actual, err)
	}
}
