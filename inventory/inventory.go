package inventory

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/inhaul/inhaul/internal/ansible/jinja"
	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

// An Inventory holds hosts, their groups and their variables. It never
// changes, and is safe for concurrent use. [Load] and [Builder] make one.
type Inventory struct {
	config *config

	nodes     []*node  // in the order of first mention
	groups    []*group // likewise
	nodeNamed map[string]*node
	groupOf   map[string]*group
	all       *group
	// localhost gives what each name of this machine stands for if no host has it.
	localhost map[string]*node

	playbookDir    string
	lockedFile     string // the first that was skipped for want of a vault password
	warnings       []string
	unusedRenderer jinja.Renderer // each rendering starts from a copy
	templates      jinja.Cache
	options        sync.Map             // text to *sshOptions
	decrypted      sync.Map             // vardata.Vault to func() (Secret, error)
	lastShared     atomic.Pointer[Host] // see share
}

// A node is a host as the sources describe it.
type node struct {
	inv      *Inventory
	name     string
	id       int
	file     string // where it was first mentioned
	identity string // from Builder.AddHost
	via      *Host  // likewise
	implicit bool   // the localhost that no source lists
	// vars are the host's own, the last winning. The hosts of a range share theirs.
	vars     []*vardata.Map
	groups   []*group // those that list it
	ancestry *ancestry
	err      error // why its own variables, or its groups, cannot be known

	resolve  sync.Once
	resolved *details
}

type group struct {
	name     string
	id       int
	nodes    []*node
	children []edge
	parents  []*group
	vars     *vardata.Map
	priority int
	depth    int // of the longest path from "all"

	members     func() []*node // its descendants' hosts too
	memberNames func() *jinja.NameList
}

// An edge leads to a related group, and remembers where that was declared.
type edge struct {
	group *group
	at    position
}

// An ancestry is what hosts that are listed in the same groups have in common.
type ancestry struct {
	groups []*group       // with their ancestors, from the weakest to the strongest
	vars   []*vardata.Map // likewise
	err    error          // the first fault in the groups' files of variables
}

// Hosts returns every host, in the order that Ansible lists them.
func (inv *Inventory) Hosts() []Host { return hostsOf(inv.all.members()) }

// Host returns the host called name, with its own settings, whatever has been
// selected: this is how a step is delegated. "localhost", "127.0.0.1" and
// "::1" always exist, and are reached locally unless a source lists one.
func (inv *Inventory) Host(name string) (h Host, ok bool) {
	n := inv.find(name)
	if n == nil {
		return Host{}, false
	}
	return n.host(), true
}

// Groups returns the names of all groups, sorted. They include "all",
// "ungrouped" and groups without hosts.
func (inv *Inventory) Groups() []string { return sortedNames(inv.groups) }

// Group returns the hosts of a group, followed by those of its descendants.
func (inv *Inventory) Group(name string) (hosts []Host, ok bool) {
	g := inv.groupOf[name]
	if g == nil {
		return nil, false
	}
	return hostsOf(g.members()), true
}

// Warnings describes what was skipped or looks mistaken in the sources.
func (inv *Inventory) Warnings() []string { return slices.Clone(inv.warnings) }

// Groups returns the sorted names of the groups that h is in, directly or
// through a child, "all" included. It is nil unless an inventory lists h.
func (h Host) Groups() []string {
	if h.details == nil || h.details.node.implicit {
		return nil
	}
	return sortedNames(h.details.node.ancestry.groups)
}

func (inv *Inventory) find(name string) *node {
	if n := inv.nodeNamed[name]; n != nil {
		return n
	}
	return inv.localhost[name]
}

// details resolves n on first use, so that a run on three hosts does not render
// the templates and open the vaults of 40,000. It resolves no other host.
func (n *node) details() *details {
	n.resolve.Do(func() { n.resolved = resolve(n) })
	return n.resolved
}

func (n *node) host() Host {
	d := n.details()
	if d.withVias != nil {
		return d.withVias()
	}
	return d.host()
}

// host returns the host that d describes, without following its inhaul_via.
func (d *details) host() Host {
	h := *d.shared
	h.Name, h.Address, h.details = d.node.name, d.address, d
	return h
}

// share returns a copy of h that is never changed. Hosts that are listed together
// mostly differ only in name and address, so it reuses the last copy if it can.
func (inv *Inventory) share(h *Host) *Host {
	last := inv.lastShared.Load()
	if last == nil || *last != *h {
		last = new(*h)
		inv.lastShared.Store(last)
	}
	return last
}

func hostsOf(nodes []*node) []Host {
	hosts := make([]Host, len(nodes))
	for i, n := range nodes {
		hosts[i] = n.host()
	}
	return hosts
}

func sortedNames(groups []*group) []string {
	names := make([]string, len(groups))
	for i, g := range groups {
		names[i] = g.name
	}
	slices.Sort(names)
	return names
}
