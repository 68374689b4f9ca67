//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestOperatorCommandsRedactSecrets(t *testing.T) {
	t.Parallel()
	receiver := newReceiver(t, func(r *http.Request, _ receivedRequest) int {
		if r.Header.Get("X-Gone") != "" {
			return http.StatusGone
		}
		return http.StatusUnauthorized
	})
	runner := cliRunner{t: t, dir: t.TempDir()}
	writeConfig(t, runner.dir, fmt.Sprintf(`token = "${SECRET}"
		[queues.laps]
		url = "http://user:${SECRET}@%s/hunter2?key=hunter2"
		headers = { X-Api-Key = "hunter2" }
		give_up_on = [410]`, receiver.Addr()))
	serve := startServeWithEnv(t, runner.dir, []string{"SECRET=hunter2"}, "--config", "later.toml")
	header := []string{"Later-Token", "hunter2", "Authorization", "Bearer hunter2", "Cookie", "a=hunter2", "X-Custom", "hunter2"}
	const path, body = "/to/laps/laps?sig=hunter2", `{"password": "hunter2", "link": "https://a:hunter2@example.com/?t=hunter2"}`
	serve.pushRequest(path, body, append(header, "X-Gone", "1")...)
	serve.pushRequest(path, body, header...)
	serve.waitForFailingJob("laps")
	dead, failing := runner.listJobs("--state", "dead")[0].ID, runner.listJobs("--state", "failing")[0].ID
	assertContains(t, runner.runExpectingCode(0, "show", failing), "401 Unauthorized", "Authorization: ***", "sig=***", `"password": "***"`)

	withPassword := strings.Replace(serve.url, "://", "://user:hunter2@", 1) + "/?a=hunter2"
	commands := [][]string{
		{"status"}, {"why", "laps"}, {"jobs"}, {"jobs", "--state", "dead"}, {"show", dead}, {"show", failing}, {"retry", failing},
		{"replay", "laps"}, {"purge", "laps", "--dry-run"}, {"pause", "laps"}, {"resume", "laps"}, {"check"}, {"backup", "copy"}, {"rescue", "copy"},
		{"push", "laps", "--path", "/..?sig=hunter2", "--data", body}, {"push", "laps", "-H", "Authorization hunter2", "--data", body},
		{"push", "laps", "-H", "Authorization: hunter2\x01", "--data", body}, {"push", "laps", body}, {"push", "laps"},
	}
	assertRedacted := func(args []string) {
		cmd := runner.newCommand(args...)
		cmd.Stdin = strings.NewReader(body + "\n" + `{"payload": 1, "headers": {"Authorization": ["hunter2"]}, "ttl": "hunter2"}`)
		if text := runner.runCommand(cmd).combinedOutput(); strings.Contains(text, "hunter2") || text == "" {
			t.Errorf("later %q prints:\n%s", args, text)
		}
	}
	for _, args := range commands {
		for _, flags := range [][]string{{"--config", "later.toml"}, {"--json"}, {"--url", withPassword, "--token", "hunter2"}} {
			assertRedacted(append(args, flags...))
		}
	}
	noDatabase := "postgres://user:hunter2@" + receiver.Addr().String() + "/db?sslpassword=hunter2"
	for _, flags := range [][]string{
		{"--store", noDatabase}, {"--store", strings.Replace("host="+receiver.Addr().String(), ":", " password=hunter2 port=", 1)}, {"--store", withPassword}, {"--url", noDatabase},
		{"--url", "http://user:hunter2@" + receiver.Addr().String()}, {"--url", serve.url, "--token", "hunter22"}, {"--url", "user:hunter2@"},
		{noDatabase}, {withPassword}, {"--config", noDatabase},
	} {
		for _, verb := range []string{"status", "show", "check"} {
			assertRedacted(append([]string{verb}, flags...))
		}
	}
	assertContains(t, runner.runExpectingCode(1, "status", "--url", serve.url), "LATER_TOKEN")
	assertRedacted([]string{"skip", failing, "--json"})
}
