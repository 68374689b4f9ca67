package lease

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestLeaseExpiryCountsFromRenewalSendTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		l := New(5*time.Second, start)
		time.Sleep(4 * time.Second)
		l.Renew(start.Add(3 * time.Second))
		<-l.Context().Done()
		if elapsed := time.Since(start); elapsed != 8*time.Second {
			t.Fatalf("the lease expired after %v, expected 8s", elapsed)
		}
		if l.Renew(time.Now()); !l.CheckExpired() {
			t.Fatal("Renew extended an expired lease")
		}
	})
}
