package kafka

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A pausableNetwork proxies the connections of one client, to simulate a network partition.
type pausableNetwork struct{ resumed atomic.Pointer[chan struct{}] }

func (p *pausableNetwork) dialerOption() kgo.Opt {
	return kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		clientEnd, proxyEnd := net.Pipe()
		go p.forwardBytes(conn, proxyEnd)
		go p.forwardBytes(proxyEnd, conn)
		return clientEnd, nil
	})
}

// pause delays all traffic until resume is called. No bytes are dropped.
func (p *pausableNetwork) pause(t *testing.T) (resume func()) {
	resumed := make(chan struct{})
	p.resumed.Store(&resumed)
	resume = sync.OnceFunc(func() { close(resumed) })
	t.Cleanup(resume)
	return resume
}

func (p *pausableNetwork) forwardBytes(destination, source net.Conn) {
	defer func() { _ = destination.Close() }()
	for buffer := make([]byte, 64<<10); ; {
		n, readErr := source.Read(buffer)
		if resumed := p.resumed.Load(); resumed != nil {
			<-*resumed
		}
		if _, err := destination.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}
