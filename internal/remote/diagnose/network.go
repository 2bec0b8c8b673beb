package diagnose

import (
	"encoding/hex"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/inhaul/inhaul/transport"
)

// The states of a socket that matter, as /proc/net writes them.
const (
	established = "01"
	connecting  = "02"
	listening   = "0A"
)

type socket struct {
	local, peer netip.AddrPort
	state       string
}

// parseSocket reads "PROTOCOL N: LOCAL PEER STATE QUEUES TIMER RETRIES UID PROBES INODE …".
func parseSocket(line, arch string) (inode string, k socket, ok bool) {
	f := strings.Fields(line)
	if len(f) < 11 {
		return "", socket{}, false
	}
	k = socket{local: parseAddress(f[2], arch), peer: parseAddress(f[3], arch), state: f[4]}
	return f[10], k, k.local.IsValid() && k.peer.IsValid()
}

// parseAddress reads ADDRESS:PORT in hex, each 32 bits in the host's byte order.
func parseAddress(text, arch string) netip.AddrPort {
	address, port, _ := strings.Cut(text, ":")
	raw, err := hex.DecodeString(address)
	number, portErr := strconv.ParseUint(port, 16, 16)
	if err != nil || portErr != nil {
		return netip.AddrPort{}
	}
	if !slices.Contains([]string{"s390x", "ppc", "ppc64", "sparc64"}, arch) {
		for word := range slices.Chunk(raw, 4) {
			slices.Reverse(word)
		}
	}
	ip, _ := netip.AddrFromSlice(raw)
	return netip.AddrPortFrom(ip.Unmap(), uint16(number))
}

// onSockets explains a wait on one of targets. Unless the call can be about
// nothing else, a server gets no answer: it has sockets whatever it waits for.
func (s *snapshot) onSockets(targets []string, certain bool) (finding, bool) {
	addresses := map[string][]string{}
	for _, target := range targets {
		k := s.sockets[target]
		address := k.peer.String()
		if k.state == listening {
			address = k.local.String()
		}
		if !slices.Contains(addresses[k.state], address) {
			addresses[k.state] = append(addresses[k.state], address)
		}
	}
	f := finding{kind: transport.BlockedOnNetwork, rank: rankNetwork}
	var found []string
	switch {
	case len(addresses[connecting]) > 0:
		f.says, found = "is trying to connect to ", addresses[connecting]
	case len(addresses[listening]) > 0 && certain && len(targets) == 1:
		f.says, found = "is waiting for a connection on ", addresses[listening]
		f.rank = rankUnknown // usual for a helper in the background
	case len(addresses[listening]) == 0 && len(addresses[established]) > 0:
		f.says, found = "is waiting on its connection to ", addresses[established]
	default:
		return finding{}, false
	}
	if f.says += some(found); len(found) == 1 {
		f.target = found[0]
	}
	return f, true
}
