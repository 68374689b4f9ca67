//go:build linux

package main

import (
	"net"
	"net/url"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/later-queue/later/internal/testutil/testserver"
)

// A backend is a store, with the means to inject faults into it.
type backend struct {
	storeURL     string // the value of --store
	processCount int

	takeoverTime time.Duration // after which a suspended owner is replaced; zero for never

	disk               *disk
	proxies            []*proxy // between the processes and each server
	restartStoreServer func(downtime time.Duration)
}

// leaseTakeoverTime exceeds a lease or session timeout, plus the time that other processes
// need to detect its expiry.
const leaseTakeoverTime = 9 * time.Second

func newDirectoryBackend(tb testing.TB) backend {
	return backend{storeURL: filepath.Join(tb.TempDir(), "store"), processCount: 1}
}

// newSharedDirectoryBackend has two processes, of which one takes the queue over from the
// other.
func newSharedDirectoryBackend(tb testing.TB) backend {
	s := newDirectoryBackend(tb)
	s.processCount = 2
	return s
}

func newDiskImageBackend(tb testing.TB) backend {
	d := newDisk(tb)
	return backend{storeURL: filepath.Join(d.dir, "store"), processCount: 1, disk: d}
}

func newPostgresBackend(tb testing.TB) backend {
	server := testserver.StartPostgres(tb)
	address, err := url.Parse(server.URL)
	assertNoError(tb, err)
	p := startProxy(tb, address.Host, 0)
	address.Host = p.Addr().String()
	return backend{storeURL: address.String(), processCount: 3, takeoverTime: leaseTakeoverTime, proxies: []*proxy{p}, restartStoreServer: func(downtime time.Duration) {
		server.Crash()
		sleep(tb, downtime)
		server.Start()
	}}
}

func newKafkaBackend(tb testing.TB) backend {
	const brokerCount = 3

	// If kfake cannot deliver a JoinGroup response, it never expires that member's session,
	// and the rebalance can block forever.
	const linger = time.Minute

	s := backend{processCount: 3, takeoverTime: leaseTakeoverTime}
	data, listenCount := kfake.DataDir(tb.TempDir()), 0

	// A broker keeps its port across a restart, and advertises the address of its proxy.
	listen := kfake.ListenFn(func(network, address string) (net.Listener, error) {
		broker := listenCount % brokerCount
		if listenCount++; listenCount > brokerCount {
			address = s.proxies[broker].serverAddress
		}
		listener, err := net.Listen(network, address)
		if err != nil {
			return nil, err
		}
		if listenCount <= brokerCount {
			s.proxies = append(s.proxies, startProxy(tb, listener.Addr().String(), linger))
		}
		return proxiedListener{listener, s.proxies[broker]}, nil
	})
	cluster := testserver.StartFakeKafka(tb, kfake.NumBrokers(brokerCount), data, listen)
	s.storeURL = cluster.URL() + "?" + url.Values{"dir": {tb.TempDir()}}.Encode()
	s.restartStoreServer = func(downtime time.Duration) {
		cluster.Fake.Close()
		sleep(tb, downtime)
		cluster = testserver.StartFakeKafka(tb, kfake.NumBrokers(brokerCount), data, listen)
	}
	return s
}

type proxiedListener struct {
	net.Listener
	proxy *proxy
}

func (p proxiedListener) Addr() net.Addr { return p.proxy.Addr() }
