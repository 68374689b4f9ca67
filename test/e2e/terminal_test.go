//go:build unix

package e2e

import (
	"bufio"
	"io"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/later-queue/later/admin"
)

func TestPurgeConfirmsAtTerminalAndDeletesOnlyCountedJobs(t *testing.T) {
	t.Parallel()
	app := newSQLiteApplication(t)
	app.pushOrder("refused")
	dead := 1
	for _, c := range []struct {
		typed string
		code  int
	}{{"\n", 5}, {"yes please\n", 5}, {"\x04", 5}, {"\x03", 130}, {"Y\n", 0}} {
		app.prepareForCommands(admin.Idle, 0, dead)
		cmd := app.newCommand("purge", "orders")
		terminal, err := pty.Start(cmd)
		app.assertNoError(err)
		prompt, err := bufio.NewReader(terminal).ReadString('?')
		app.assertNoError(err)
		assertContains(t, prompt, "This will purge", "dead job", "for good")

		app.pushOrder("refused meanwhile")
		dead++
		app.prepareForCommands(admin.Idle, 0, dead)
		_, err = terminal.WriteString(c.typed)
		app.assertNoError(err)
		rest, _ := io.ReadAll(terminal) // on Linux, a closed pseudoterminal returns EIO instead of EOF
		_, _ = cmd.Wait(), terminal.Close()
		if code := cmd.ProcessState.ExitCode(); code != c.code {
			t.Fatalf("after %q: exit code %d: %s", c.typed, code, rest)
		}
	}
	app.prepareForCommands(admin.Idle, 0, 1)
}

func TestCompletionOffersCommandsFlagsAndQueues(t *testing.T) {
	t.Parallel()
	runner := cliRunner{t: t, dir: t.TempDir()}
	app := newApplication(t, runner.dir+"/later-data")
	for typed, expected := range map[string]string{"": "status", "why": "orders", "purge --dr": "--dry-run", "pause --store later-data": "orders"} {
		assertContains(t, runner.runExpectingCode(0, append(strings.Fields(typed), "--generate-shell-completion")...), expected)
	}
	for _, shell := range []string{"bash", "zsh", "fish", "pwsh"} {
		assertContains(t, runner.runExpectingCode(0, "completion", shell), "generate-shell-completion")
	}
	app.pushOrder("refused")
	app.prepareForCommands(admin.Idle, 0, 1)
	runner.runExpectingCode(0, "purge", "orders", "--yes", "--generate-shell-completion")
	runner.runCommand(runner.newCommand("purge", "--yes", "--", "orders", "--generate-shell-completion"))
	if len(runner.listJobs("--state", "dead")) != 1 {
		t.Fatal("shell completion ran the command")
	}
}

func TestUsageErrorsReportCause(t *testing.T) {
	t.Parallel()
	runner := cliRunner{t: t, dir: t.TempDir()}
	server, _ := newRecordingReceiver(t, 10)
	for typed, expected := range map[string]string{
		"stauts":                     `try "later status"`,
		"--store x status":           "flags go after the command",
		"why":                        "QUEUE is missing",
		"skip a b":                   "too many arguments",
		"jobs --state lost":          "--state is one of",
		"jobs --since 2":             "since",
		"purge q --state pending":    "later skip",
		"purge q --limit 0":          "above zero",
		"purge q --key=":             "key",
		"purge q --key a --key b":    "key",
		"push q --once a":            `its own "token"`,
		"status --store x --url URL": "not both",
		"status --store URL":         "--url",
		"check --url URL":            "--store",
	} {
		assertContains(t, runner.runExpectingCode(2, strings.Fields(strings.ReplaceAll(typed, "URL", server.url))...), expected)
	}
}
