package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/inhaul/inhaul/inventory"
)

// listItems returns what commas separate in the values of -w or -x.
func listItems(lists []string) []string { return strings.Split(strings.Join(lists, ","), ",") }

// readLists returns the hosts of the values of -w or -x, in order. As in pdsh,
// an item ^FILE stands for the hosts in that file, and - for those on standard input.
func readLists(ctx context.Context, flag string, lists []string) (all []inventory.Host, err error) {
	isFile := func(item string) bool { return item == "-" || strings.HasPrefix(item, "^") }
	for items := slices.DeleteFunc(listItems(lists), func(item string) bool { return item == "" }); len(items) > 0; {
		var hosts []inventory.Host
		n := slices.IndexFunc(items, isFile)
		if n < 0 {
			n = len(items)
		}
		if n > 0 {
			hosts, err = inventory.ParseHosts(strings.Join(items[:n], ","))
		} else {
			n = 1
			hosts, err = interruptible(ctx, func() ([]inventory.Host, error) { return readHostFile(flag, items[0]) })
		}
		if err != nil {
			return nil, err
		}
		all, items = append(all, hosts...), items[n:]
	}
	return all, nil
}

func readHostFile(flag, item string) ([]inventory.Host, error) {
	f := os.Stdin
	if item != "-" {
		name, err := expandHome(item[1:])
		if err == nil {
			f, err = os.Open(name)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", flag, err)
		}
		defer f.Close()
	}
	hosts, err := inventory.ReadHosts(f)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", flag, item, err)
	}
	return hosts, nil
}

// exclude returns selected without the hosts whose name, address or group is the name
// of one of excluded. It also returns the names that nothing in inv has.
func exclude(inv *inventory.Inventory, selected, excluded []inventory.Host) (rest []inventory.Host, unknown []string) {
	if len(excluded) == 0 {
		return selected, nil
	}
	matched := make(map[string]bool, len(excluded))
	for _, h := range excluded {
		_, isHost := inv.Host(h.Name)
		matched[h.Name] = isHost
	}
	for _, group := range inv.Groups() {
		if _, named := matched[group]; named {
			matched[group] = true
		}
	}
	for _, h := range selected {
		keep := true
		for _, name := range append(h.Groups(), h.Name, h.Address) {
			if _, named := matched[name]; named {
				matched[name], keep = true, false
			}
		}
		if keep {
			rest = append(rest, h)
		}
	}
	for name, found := range matched {
		if !found {
			unknown = append(unknown, name)
		}
	}
	return rest, unknown
}
