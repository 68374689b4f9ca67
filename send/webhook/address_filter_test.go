package webhook

import (
	"errors"
	"net/netip"
	"strings"
	"testing"
)

func TestAddressFilterAcceptsOnlyPublicAddresses(t *testing.T) {
	const (
		public = `1.1.1.1 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 198.20.0.0 223.255.255.255
			2606:4700::1 2001:200::1 ::ffff:1.1.1.1 64:ff9b::101:101`
		notPublic = `0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.0 100.127.255.255 127.0.0.1 127.9.9.9 168.63.129.16 169.254.169.254
			172.16.0.0 172.31.255.255 192.0.0.1 192.0.2.1 192.88.99.1 192.168.0.1 198.19.0.1 198.51.100.1 203.0.113.1
			224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::1.1.1.1 ::ffff:127.0.0.1 ::ffff:0:a00:1 64:ff9b::a00:1 64:ff9b:1::1
			100::1 2001::1 2001:db8::1 2001:db8::1%eth0 2002:a00:1:: 3fff::1 fd00::1 fe80::1%eth0 fec0::1 ff02::1`
	)
	for address := range strings.FieldsSeq(public) {
		if err := (addressFilter{}).checkAddress(netip.MustParseAddr(address)); err != nil {
			t.Error(err)
		}
	}
	for address := range strings.FieldsSeq(notPublic) {
		if err := (addressFilter{}).checkAddress(netip.MustParseAddr(address)); !errors.Is(err, ErrNotPublic) {
			t.Errorf("%s: got %v", address, err)
		}
	}
}

func TestAddressFilterAcceptsAllowedPrefixes(t *testing.T) {
	filter := addressFilter{netip.MustParsePrefix("10.1.0.0/16")}
	for address, expected := range map[string]bool{"10.1.2.3": true, "::ffff:10.1.2.3": true, "10.2.0.1": false, "1.1.1.1": true} {
		if actual := filter.checkAddress(netip.MustParseAddr(address)) == nil; actual != expected {
			t.Errorf("%s: got %v", address, actual)
		}
	}
}
