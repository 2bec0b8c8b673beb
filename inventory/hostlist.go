package inventory

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/inhaul/inhaul/internal/ansible/hostrange"
)

// ParseHosts reads a host list such as "web[1-3],deploy@db:2222".
//
// Entries are [user@]address[:port], separated by commas or white space. An
// IPv6 address needs brackets if it has a port. Other brackets hold ranges:
// [1-3,7], [01-20], [a-c], or Ansible's [1:9:2]. Each host's Name is its entry
// with the ranges filled in, so two ports at one address are two hosts. A
// repeated name counts once.
func ParseHosts(list string) ([]Host, error) {
	names, err := hostrange.ExpandList(list)
	if err != nil {
		return nil, fmt.Errorf("host list: %w", err)
	}
	if len(names) == 0 {
		return nil, errors.New("host list: it names no host")
	}
	hosts := make([]Host, 0, len(names))
	seen := make(map[string]bool, len(names))
	for _, name := range names {
		if seen[name] {
			continue
		}
		h, err := parseHost(name)
		if err != nil {
			return nil, fmt.Errorf("host list: %q: %w", name, err)
		}
		seen[name], hosts = true, append(hosts, h)
	}
	return hosts, nil
}

// FoldNames returns names as a short host list: web1, web2 and web3 become
// "web[1-3]". It sorts them and drops repeats. [ParseHosts] gives the same
// names back, provided that it accepts each of them alone.
func FoldNames(names []string) string { return hostrange.Fold(names) }

func parseHost(entry string) (Host, error) {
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
		if vars == nil && strings.Contains(entry, "@") {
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
