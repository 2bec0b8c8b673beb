package inventory

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/inhaul/inhaul/internal/ansible/hostrange"
	"github.com/inhaul/inhaul/internal/text/textfile"
)

// ParseHosts reads a host list such as "web[1-3],deploy@db:2222".
//
// Entries are [user@]address[:port], separated by commas or white space. An
// IPv6 address needs brackets if it has a port. Other brackets hold ranges:
// [1-3,7], [01-20], [a-c], or Ansible's [1:9:2]. Each host's Name is its entry
// with the ranges filled in, so two ports at one address are two hosts. A
// repeated name counts once.
//
// A container is docker://NAME, podman://NAME or kubectl://[NAMESPACE/]POD[/CONTAINER].
// Two names are a namespace and a pod: kubectl:///POD/CONTAINER leaves the namespace out.
func ParseHosts(list string) ([]Host, error) {
	var set hostSet
	if err := set.add(list); err != nil {
		return nil, fmt.Errorf("host list: %w", err)
	}
	if len(set.hosts) == 0 {
		return nil, errors.New("host list: it names no host")
	}
	return set.hosts, nil
}

// ReadHosts reads a host file, such as pdsh's: each line is a list for [ParseHosts],
// and # starts a comment. The file may name no host, and may hold up to 64 MiB.
// An error gives the line.
func ReadHosts(r io.Reader) ([]Host, error) {
	data, err := textfile.ReadAll(r, maxFileSize)
	if err != nil {
		return nil, err
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, err
	}
	var set hostSet
	number := 0
	for line := range strings.Lines(text) {
		number++
		if err := set.addLine(line); err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	return set.hosts, nil
}

// A hostSet holds hosts in order, each name once.
type hostSet struct {
	hosts    []Host
	seen     map[string]bool
	mentions int
}

func (s *hostSet) add(list string) error {
	names, err := hostrange.ExpandList(list)
	if err != nil {
		return err
	}
	if s.seen == nil {
		s.seen = make(map[string]bool, len(names))
	}
	s.mentions += len(names)
	if s.mentions > maxHosts {
		return fmt.Errorf("more than %d hosts are listed", maxHosts)
	}
	s.hosts = slices.Grow(s.hosts, len(names))
	for _, name := range names {
		if s.seen[name] {
			continue
		}
		h, err := parseHost(name)
		if err != nil {
			return fmt.Errorf("%q: %w", name, err)
		}
		s.seen[name], s.hosts = true, append(s.hosts, h)
	}
	return nil
}

// addLine refuses what shows that a line is not a list of hosts. It quotes one
// character only: a line of an inventory, given by mistake, may hold a password.
func (s *hostSet) addLine(line string) error {
	if words := strings.Fields(line); len(words) == 2 && words[0] == "#include" {
		return errors.New("pdsh's #include is not supported: name each file")
	}
	list, _, _ := strings.Cut(line, "#")
	for _, r := range list {
		if !unicode.In(r, unicode.L, unicode.M, unicode.Nd, unicode.White_Space) && !strings.ContainsRune(`.-_:@,[]%+/\$`, r) {
			return fmt.Errorf("%+q cannot be part of a host: write a list of hosts, and start a comment with #", r)
		}
	}
	return s.add(list)
}

// FoldNames returns names as a short host list: web1, web2 and web3 become
// "web[1-3]". It sorts them and drops repeats. [ParseHosts] gives the same
// names back, provided that it accepts each of them alone.
func FoldNames(names []string) string { return hostrange.Fold(names) }

func parseHost(entry string) (Host, error) {
	if scheme, path, ok := strings.Cut(entry, "://"); ok {
		return parseContainer(entry, Connection(scheme), path)
	}
	h := Host{Name: entry}
	user, address, hasUser := cutUser(entry)
	h.User = user
	if hasUser && user == "" {
		return Host{}, errors.New("the user before @ is empty")
	}
	if _, err := netip.ParseAddr(address); err != nil {
		if i := strings.LastIndexByte(address, ':'); i > strings.LastIndexByte(address, ']') {
			port, err := strconv.ParseUint(address[i+1:], 10, 16)
			if err != nil || port == 0 {
				return Host{}, fmt.Errorf("port %q is not between 1 and 65535", address[i+1:])
			}
			h.Port, address = int(port), address[:i]
		}
		if strings.HasPrefix(address, "[") && strings.HasSuffix(address, "]") {
			address = address[1 : len(address)-1]
		} else if strings.Contains(address, ":") {
			return Host{}, errors.New("an IPv6 address with a port is written [address]:port")
		}
	}
	if address == "" || address[0] == '-' || strings.ContainsAny(address, "[]") {
		return Host{}, fmt.Errorf("%q is not an address", address)
	}
	if address != entry {
		h.Address = address
	}
	return h, h.Validate()
}

// cutUser splits user@address at the last @, since a user name may hold one.
func cutUser(destination string) (user, address string, found bool) {
	i := strings.LastIndexByte(destination, '@')
	return destination[:max(i, 0)], destination[i+1:], i >= 0
}

// addList reads a source that is a host list. As in Ansible, and unlike in
// ParseHosts, a port is not part of the name.
func (d *inventoryData) addList(list string) error {
	entries, err := hostrange.ExpandList(list)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name, vars := splitPort(entry)
		if vars == nil && (strings.Contains(entry, "@") || strings.Contains(entry, "://")) {
			h, err := parseHost(entry)
			if err != nil {
				return fmt.Errorf("%q: %w", entry, err)
			}
			vars = settingsOf(h)
		}
		if _, err := d.addHost(d.ungrouped, name, vars); err != nil {
			return err
		}
	}
	return nil
}
