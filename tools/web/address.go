package web

import (
	"net/netip"
	"slices"
)

// isPublic reports whether an address is one of the internet at large, by IANA's
// registries of special-purpose addresses.
func isPublic(addr netip.Addr) bool {
	addr = addr.WithZone("").Unmap()
	within := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(p string) bool { return netip.MustParsePrefix(p).Contains(addr) })
	}
	switch {
	case within("64:ff9b::/96"): // NAT64, by which a network without IPv4 reaches it
		return isPublic(netip.AddrFrom4([4]byte(addr.AsSlice()[12:])))
	case addr.Is6():
		return within("2000::/3") && !within("2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20")
	}
	return addr.IsGlobalUnicast() && !addr.IsPrivate() &&
		!within("0.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "240.0.0.0/4")
}
