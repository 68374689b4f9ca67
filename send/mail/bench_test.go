package mail

import (
	"io"
	"net"
	"net/smtp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/testutil/smtptest"
	"github.com/later-queue/later/internal/testutil/testserver"
)

const benchWorkers = 32

// BenchmarkDrain sends a backlog of 1 KB mails, from disk through Later and from
// memory through smtp.SendMail, with the same number of workers.
func BenchmarkDrain(b *testing.B) {
	flags, _ := testserver.NewMailpitTLSConfig(b)
	// SendMail has no TLS configuration, so it needs the certificate in the system roots.
	b.Setenv("SSL_CERT_FILE", flags[slices.Index(flags, "--smtp-tls-cert")+1])
	startTLSServer := func(b *testing.B) string {
		return testserver.StartMailpit(b, append(flags, "--smtp-require-starttls", "--smtp-auth-accept-any")...).SMTPAddress
	}
	m := welcomeMessage
	m.Text = strings.Repeat("Your account is ready.\n", 40)

	for _, server := range []struct {
		name  string
		login bool
		start func(*testing.B) (address string)
	}{
		{"mailpit,TLS,20ms", true, func(b *testing.B) string { return startLatencyProxy(b, startTLSServer(b), 20*time.Millisecond) }},
		{"mailpit,TLS", true, startTLSServer},
		{"mailpit,20ms", false, func(b *testing.B) string {
			return startLatencyProxy(b, testserver.StartMailpit(b).SMTPAddress, 20*time.Millisecond)
		}},
		{"mailpit", false, func(b *testing.B) string { return testserver.StartMailpit(b).SMTPAddress }},
		{"discard", false, newDiscardServerStarter()},
		{"discard,pipelining", false, newDiscardServerStarter("PIPELINING")},
		{"discard,pipelining,20ms", false, func(b *testing.B) string {
			return startLatencyProxy(b, newDiscardServerStarter("PIPELINING")(b), 20*time.Millisecond)
		}},
	} {
		b.Run(server.name+"/Later", func(b *testing.B) {
			url := "smtp://" + server.start(b)
			if server.login {
				url = strings.Replace(url, "//", "//shop:password@", 1)
			}
			drainWithLater(b, newSMTP(b, SMTPConfig{URL: url}), m)
		})
		b.Run(server.name+"/SendMail", func(b *testing.B) {
			var auth smtp.Auth
			if server.login {
				auth = smtp.PlainAuth("", "shop", "password", "127.0.0.1")
			}
			drainWithSendMail(b, server.start(b), auth, m)
		})
	}
}

func drainWithLater(b *testing.B, transport *SMTP, m Message) {
	box, err := later.Open(b.TempDir(), discardLogs, later.Grace(time.Hour))
	if err != nil {
		b.Fatal(err)
	}
	backlog := Producer(box, "mail", transport)
	runInParallel(b.N, func(int) {
		if _, err := backlog.Push(b.Context(), m); err != nil {
			b.Error(err)
		}
	})
	measureThroughput(b, func() {
		jobs := Handle(box, "mail", transport, later.Workers(benchWorkers)).Jobs()
		for stats := (later.Stats{Pending: 1}); stats.Pending > 0; time.Sleep(2 * time.Millisecond) {
			if stats, err = jobs.Stats(b.Context()); err != nil || stats.Dead > 0 {
				b.Fatal(stats, err)
			}
		}
	})
	if err := box.Close(); err != nil {
		b.Fatal(err)
	}
}

func drainWithSendMail(b *testing.B, address string, auth smtp.Auth, m Message) {
	backlog := make([]Envelope, b.N)
	for i := range backlog {
		backlog[i] = mustBuildEnvelopes(b, m)[0]
	}
	measureThroughput(b, func() {
		runInParallel(b.N, func(i int) {
			if err := smtp.SendMail(address, auth, backlog[i].From, []string{backlog[i].To}, backlog[i].Data); err != nil {
				b.Error(err)
			}
		})
	})
}

func measureThroughput(b *testing.B, drain func()) {
	b.ResetTimer()
	drain()
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "mails/s")
}

func runInParallel(n int, do func(int)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range benchWorkers {
		workers.Go(func() {
			for i := int(next.Add(1)); i <= n; i = int(next.Add(1)) {
				do(i - 1)
			}
		})
	}
	workers.Wait()
}

func newDiscardServerStarter(extensions ...string) func(*testing.B) string {
	return func(b *testing.B) string {
		server := smtptest.Server{Extensions: extensions}
		address, err := server.Listen()
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(server.Close)
		return address
	}
}

// startLatencyProxy returns the address of a TCP proxy to server that adds
// roundTrip of latency.
func startLatencyProxy(b *testing.B, server string, roundTrip time.Duration) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			clientConn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				time.Sleep(roundTrip) // TCP's handshake
				serverConn, err := net.Dial("tcp", server)
				if err != nil {
					_ = clientConn.Close()
					return
				}
				go copyWithDelay(serverConn, clientConn, roundTrip/2)
				copyWithDelay(clientConn, serverConn, roundTrip/2)
			}()
		}
	}()
	return listener.Addr().String()
}

func copyWithDelay(destination io.WriteCloser, source io.Reader, latency time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	link := make(chan packet, 64)
	go func() {
		defer close(link)
		for buffer := make([]byte, 8<<10); ; {
			n, err := source.Read(buffer)
			if err != nil {
				return
			}
			link <- packet{slices.Clone(buffer[:n]), time.Now().Add(latency)}
		}
	}()
	for p := range link {
		time.Sleep(time.Until(p.due))
		_, _ = destination.Write(p.data) // the peer detects the failure
	}
	_ = destination.Close()
}
