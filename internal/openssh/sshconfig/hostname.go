package sshconfig

import (
	"encoding/binary"
	"net/netip"
	"strconv"
	"strings"

	"github.com/inhaul/inhaul/internal/openssh/sshpattern"
)

// normalHostName returns the name that ssh dials and looks up in known_hosts:
// a host name in lower case, an address of the right family in its usual form.
func normalHostName(name, family string) string {
	addr, ok := parseAddress(name)
	ok = ok && (family != "inet" || addr.Is4()) && (family != "inet6" || addr.Is6())
	switch {
	case ok && !strings.EqualFold(addr.String(), name):
		return addr.String()
	case ok || looksLikeAddress(name):
		return name
	}
	return sshpattern.Lower(name)
}

func looksLikeAddress(name string) bool {
	return strings.ContainsAny(name, "%:") || strings.Trim(name, "0123456789.") == ""
}

// parseAddress also takes the forms of inet_aton(3), such as 127.1 and 010.0.0.1.
func parseAddress(name string) (netip.Addr, bool) {
	if addr, err := netip.ParseAddr(name); err == nil {
		return addr, true
	}
	parts := strings.Split(sshpattern.Lower(name), ".")
	if len(parts) > 4 {
		return netip.Addr{}, false
	}
	var value uint32
	for i, part := range parts {
		bits := 8
		if i == len(parts)-1 {
			bits = 32 - 8*i
		}
		base := 10
		if digits, hex := strings.CutPrefix(part, "0x"); hex {
			part, base = digits, 16
		} else if strings.HasPrefix(part, "0") {
			base = 8
		}
		n, err := strconv.ParseUint(part, base, bits)
		if err != nil {
			return netip.Addr{}, false
		}
		value = value<<bits | uint32(n)
	}
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, value))), true
}
