package hostrange

import (
	"net/netip"
	"regexp"
	"strings"
)

const (
	nameRange = `\[(?:[a-z]:[a-z]|\d+:\d+)(?::\d+)?\]`
	// A label may hold hyphens and underscores, but may not end in one.
	labelEnd = `(?:[\pL\pN]|` + nameRange + `)`
	label    = `(?:(?:_|` + labelEnd + `)(?:[_-]|` + labelEnd + `)*)?` + labelEnd
)

var (
	hostName = regexp.MustCompile(`(?i)^` + label + `(?:\.` + label + `)*$`)
	hexRange = regexp.MustCompile(`(?i)\[[\da-f]+:[\da-f]+(?::\d+)?\]`)
)

// SplitPort splits name:port and [address]:port as Ansible does, with ranges
// allowed in the name. If what comes before the port is not a host name or an
// IP address, it returns entry whole and false.
func SplitPort(entry string) (host, port string, ok bool) {
	host = entry
	if i := strings.LastIndexByte(entry, ':'); i > 0 && i+1 < len(entry) && strings.Trim(entry[i+1:], "0123456789") == "" {
		switch before := entry[:i]; {
		case len(before) > 2 && before[0] == '[' && before[len(before)-1] == ']':
			host, port = before[1:len(before)-1], entry[i+1:]
		case hostName.MatchString(before):
			return before, entry[i+1:], true
		}
	}
	if !hostName.MatchString(host) && !isIPv6(host) {
		return entry, "", false
	}
	return host, port, true
}

func isIPv6(host string) bool {
	// Four digits, since a range must be the whole of its field.
	addr, err := netip.ParseAddr(hexRange.ReplaceAllString(host, "ffff"))
	return err == nil && addr.Is6() && addr.Zone() == ""
}
