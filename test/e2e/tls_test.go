package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/later-queue/later/internal/testutil"
)

func writePEM(t *testing.T, path, kind string, der []byte) {
	t.Helper()
	if err := os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600); err != nil {
		t.Fatal(err)
	}
}

// newCertificate writes cert.pem and keyFile, and returns a client that trusts only that certificate.
func newCertificate(t *testing.T, dir, keyFile string) *http.Client {
	t.Helper()
	public, private, _ := ed25519.GenerateKey(nil) // crypto/rand does not fail
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	key, _ := x509.MarshalPKCS8PrivateKey(private)
	certificate, _ := x509.ParseCertificate(der)
	writePEM(t, filepath.Join(dir, "cert.pem"), "CERTIFICATE", der)
	writePEM(t, filepath.Join(dir, keyFile), "PRIVATE KEY", key)

	trusted := x509.NewCertPool()
	trusted.AddCert(certificate)
	return &http.Client{Timeout: testutil.WaitTimeout, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}}}
}

func TestTLSCertificateRotationKeepsConnectionsOpen(t *testing.T) {
	t.Parallel()
	receiver, _ := newRecordingReceiver(t, 10)
	const config = "[tls]\ncert_file = 'cert.pem'\nkey_file = 'key.pem'"
	dir := t.TempDir()
	first := newCertificate(t, dir, "key.pem")
	writeConfig(t, dir, config)
	later := startServe(t, dir, "--config", "later.toml", "--to", "q="+receiver.url)
	later.url, later.client = strings.Replace(later.url, "http", "https", 1), first
	later.pushRequest("/to/q", "")

	newCertificate(t, dir, "elsewhere.pem")
	assertContains(t, later.reloadConfig(config), "former settings stay", "does not match")
	first.CloseIdleConnections()
	later.pushRequest("/to/q", "")

	second := newCertificate(t, dir, "key.pem")
	later.reloadConfig(config)
	later.pushRequest("/to/q", "on the connection from before")
	later.client = second
	later.pushRequest("/to/q", "")
}

func TestCAFileTrustsPrivateCertificate(t *testing.T) {
	t.Parallel()
	received := make(chan string, 1)
	receiver := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { received <- r.URL.Path }))
	t.Cleanup(receiver.Close)
	later := startServeWithConfig(t, "", "--to", "q="+receiver.URL)
	later.pushRequest("/to/q/lap", "")
	later.waitForLog("unknown authority")

	writePEM(t, filepath.Join(later.cmd.Dir, "ca.pem"), "CERTIFICATE", receiver.Certificate().Raw)
	later.reloadConfig("queues.q.ca_file = 'ca.pem'")
	assertContains(t, testutil.Receive(t, "a request", received), "/lap")
}
