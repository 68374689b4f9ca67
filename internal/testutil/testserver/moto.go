package testserver

import (
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
)

// A Moto is a running emulator of Amazon SES, in us-east-1.
type Moto struct {
	URL string
	tb  testing.TB
}

// StartMoto runs moto until the test ends.
func StartMoto(tb testing.TB) *Moto {
	tb.Helper()
	address := findFreeAddress(tb)
	host, port, _ := net.SplitHostPort(address)
	startServer(tb, newServerCommand(RequireProgram(tb, "moto_server"), "-H", host, "-p", port), address)
	return &Moto{URL: "http://" + address, tb: tb}
}

// AWSEnvironment returns the environment variables that restrict the AWS SDK to
// endpoint, with dummy credentials, and disable the user's configuration files and
// the instance metadata service.
func AWSEnvironment(endpoint string) map[string]string {
	return map[string]string{
		"AWS_ENDPOINT_URL": endpoint, "AWS_ENDPOINT_URL_SESV2": endpoint, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "false",
		"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_SESSION_TOKEN": "", "AWS_PROFILE": "",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_EC2_METADATA_DISABLED": "true",
	}
}

// VerifyIdentity authorizes an address or a domain as a sender.
func (m *Moto) VerifyIdentity(identity string) {
	m.tb.Helper()
	req, err := http.NewRequest(http.MethodPost, m.URL+"/v2/email/identities", strings.NewReader(`{"EmailIdentity":"`+identity+`"}`))
	if err != nil {
		m.tb.Fatal(err)
	}
	// Moto reads the service and the region from this header, and does not verify the signature.
	req.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=dummy/20000101/us-east-1/ses/aws4_request, SignedHeaders=host, Signature=0")
	req.Header.Set("Content-Type", "application/json")
	doRequest(m.tb, req)
}

// A MotoMessage is a message that moto has accepted.
type MotoMessage struct {
	Source       string   `json:"source"`
	Destinations []string `json:"destinations"`
	Data         string   `json:"raw_data"`
}

// Messages returns all accepted messages.
func (m *Moto) Messages() []MotoMessage {
	m.tb.Helper()
	type state struct {
		SES struct{ RawMessage []MotoMessage }
	}
	return httpGetJSON[state](m.tb, m.URL+"/moto-api/data.json").SES.RawMessage
}
