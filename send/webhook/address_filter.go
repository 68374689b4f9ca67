package webhook

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"syscall"
)

// ErrNotPublic means that an endpoint's address is neither public nor in [Config.Allow].
var ErrNotPublic = errors.New("not a public address")

var (
	globalIPv6Prefix = netip.MustParsePrefix("2000::/3")
	// An IPv6-only network reaches IPv4 addresses through this prefix (RFC 6052).
	nat64Prefix = netip.MustParsePrefix("64:ff9b::/96")

	// These ranges are not public, although netip classifies them as global unicast
	// and not private.
	specialPurposePrefixes = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"),        // this network
		netip.MustParsePrefix("100.64.0.0/10"),    // carrier-grade NAT
		netip.MustParsePrefix("168.63.129.16/32"), // Azure's services for the host
		netip.MustParsePrefix("192.0.0.0/24"),     // protocol assignments
		netip.MustParsePrefix("192.0.2.0/24"),     // documentation
		netip.MustParsePrefix("192.88.99.0/24"),   // 6to4 relays
		netip.MustParsePrefix("198.18.0.0/15"),    // benchmarking
		netip.MustParsePrefix("198.51.100.0/24"),  // documentation
		netip.MustParsePrefix("203.0.113.0/24"),   // documentation
		netip.MustParsePrefix("240.0.0.0/4"),      // reserved
		netip.MustParsePrefix("2001::/23"),        // protocol assignments, Teredo among them
		netip.MustParsePrefix("2001:db8::/32"),    // documentation
		netip.MustParsePrefix("2002::/16"),        // 6to4, which can wrap any IPv4 address
		netip.MustParsePrefix("3fff::/20"),        // documentation
	}
)

// An addressFilter prevents SSRF: it accepts only public addresses and those in its prefixes.
type addressFilter []netip.Prefix

func (filter addressFilter) checkAddress(address netip.Addr) error {
	address = address.Unmap().WithZone("") // Prefix.Contains never matches an IPv4-mapped or zoned address
	if !isPublic(address) && !containsAddress(filter, address) {
		return fmt.Errorf("%s is %w", address, ErrNotPublic)
	}
	return nil
}

// controlDial is a [net.Dialer.Control] function. It runs after name resolution
// and before each connection, so DNS rebinding cannot bypass the filter.
func (filter addressFilter) controlDial(_, address string, _ syscall.RawConn) error {
	resolved, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	return filter.checkAddress(resolved.Addr())
}

func isPublic(address netip.Addr) bool {
	if nat64Prefix.Contains(address) {
		address = netip.AddrFrom4([4]byte(address.AsSlice()[12:]))
	}
	return address.IsGlobalUnicast() && !address.IsPrivate() &&
		(address.Is4() || globalIPv6Prefix.Contains(address)) && !containsAddress(specialPurposePrefixes, address)
}

func containsAddress(prefixes []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Contains(address) })
}
