package inventory

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/inhaul/inhaul/internal/ansible/jinja"
	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

const maxGroupDepth = 100

// link completes the graph once every source has been read. Each step is
// linear in the size of the inventory.
func (d *inventoryData) link() error {
	d.at = position{}
	d.linkGroups()
	if err := d.measureDepths(); err != nil {
		return err
	}
	d.linkHosts()
	d.addLocalhost()
	for _, g := range d.groups {
		g.members = sync.OnceValue(g.collectMembers)
		g.memberNames = sync.OnceValue(g.collectNames)
		if d.nodeNamed[g.name] != nil {
			d.warn("%q names both a host and a group: variables on the host's line may go to the group", g.name)
		}
	}
	return nil
}

// linkParents drops repeated children, and gives each group its parents.
func (d *inventoryData) linkParents() {
	for _, g := range d.groups {
		g.children = slices.DeleteFunc(g.children, func(e edge) bool {
			if parents := e.group.parents; len(parents) > 0 && parents[len(parents)-1] == g {
				return true
			}
			e.group.parents = append(e.group.parents, g)
			return false
		})
	}
}

// linkGroups also puts groups without a parent under "all".
func (d *inventoryData) linkGroups() {
	d.linkParents()
	for _, g := range d.groups {
		if g != d.all && len(g.parents) == 0 {
			g.parents = []*group{d.all}
			d.addChild(d.all, g)
		}
	}
}

// measureDepths visits each group after all its parents. Any that is left over
// is on a cycle, or below one.
func (d *inventoryData) measureDepths() error {
	parentsLeft := make([]int, len(d.groups))
	var ready []*group
	for _, g := range d.groups {
		parentsLeft[g.id] = len(g.parents)
		if len(g.parents) == 0 {
			ready = append(ready, g)
		}
	}
	for i := 0; i < len(ready); i++ {
		for _, e := range ready[i].children {
			e.group.depth = max(e.group.depth, ready[i].depth+1)
			if e.group.depth > maxGroupDepth {
				return e.at.wrap(fmt.Errorf("groups are nested more than %d deep", maxGroupDepth))
			}
			parentsLeft[e.group.id]--
			if parentsLeft[e.group.id] == 0 {
				ready = append(ready, e.group)
			}
		}
	}
	unvisited := func(g *group) bool { return parentsLeft[g.id] > 0 }
	if i := slices.IndexFunc(d.groups, unvisited); i >= 0 {
		return cycleError(d.groups[i], unvisited)
	}
	return nil
}

// cycleError climbs from g through unvisited parents until it meets a group again.
func cycleError(g *group, unvisited func(*group) bool) error {
	seen := map[*group]bool{}
	for {
		parent := g.parents[slices.IndexFunc(g.parents, unvisited)]
		e := parent.children[slices.IndexFunc(parent.children, func(e edge) bool { return e.group == g })]
		// No source declares the edges that linkGroups adds.
		if seen[g] && (e.at.file != "" || parent.name != "all" || parent == g) {
			return e.at.wrap(fmt.Errorf("group %q contains itself, as a child of %q", g.name, parent.name))
		}
		seen[g], g = true, parent
	}
}

// linkHosts drops repeated hosts, leaves in "ungrouped" exactly those that are
// in no other group, and gives each its ancestry.
func (d *inventoryData) linkHosts() {
	for _, g := range d.groups {
		if g != d.all && g != d.ungrouped {
			g.listHosts(nil)
		}
	}
	d.ungrouped.nodes = append(d.ungrouped.nodes, d.nodes...)
	d.ungrouped.listHosts(func(n *node) bool { return len(n.groups) > 0 })
	d.all.listHosts(nil)
	d.linkAncestries()
}

// listHosts drops g's repeated hosts and those that skip, unless it is nil, reports.
// It adds g to the groups of the rest.
func (g *group) listHosts(skip func(*node) bool) {
	g.nodes = slices.DeleteFunc(g.nodes, func(n *node) bool {
		if skip != nil && skip(n) || len(n.groups) > 0 && n.groups[len(n.groups)-1] == g {
			return true
		}
		n.groups = append(n.groups, g)
		return false
	})
}

// linkAncestries gives one ancestry to the hosts that are listed in the same groups.
func (d *inventoryData) linkAncestries() {
	ancestries := map[string]*ancestry{}
	visitedFor := make([]*node, len(d.groups))
	var key []byte
	for _, n := range d.nodes {
		key = key[:0]
		for _, g := range n.groups {
			key = binary.AppendUvarint(key, uint64(g.id))
		}
		n.ancestry = ancestries[string(key)]
		if n.ancestry == nil {
			n.ancestry = newAncestry(n, visitedFor)
			ancestries[string(key)] = n.ancestry
			d.ancestries = append(d.ancestries, n.ancestry)
		}
	}
}

func newAncestry(n *node, visitedFor []*node) *ancestry {
	l := &ancestry{groups: make([]*group, 0, 2*len(n.groups))}
	visit := func(groups []*group) {
		for _, g := range groups {
			if visitedFor[g.id] != n {
				visitedFor[g.id], l.groups = n, append(l.groups, g)
			}
		}
	}
	visit(n.groups)
	for i := 0; i < len(l.groups); i++ {
		visit(l.groups[i].parents)
	}
	slices.SortFunc(l.groups, func(a, b *group) int {
		if order := cmp.Or(cmp.Compare(a.depth, b.depth), cmp.Compare(a.priority, b.priority)); order != 0 {
			return order
		}
		return cmp.Compare(a.name, b.name)
	})
	for _, g := range l.groups {
		if g.vars.Len() > 0 {
			l.vars = append(l.vars, g.vars)
		}
	}
	return l
}

// addLocalhost makes the names of this machine stand for the first of them
// that is listed, or else for an implicit host that is reached locally.
func (d *inventoryData) addLocalhost() {
	names := []string{"localhost", "127.0.0.1", "::1"}
	var listed *node
	for _, name := range names {
		if n := d.nodeNamed[name]; n != nil && (listed == nil || n.id < listed.id) {
			listed = n
		}
	}
	local := vardata.NewMap(1)
	local.Set("ansible_connection", string(Local))
	l := &ancestry{groups: []*group{d.all}, vars: []*vardata.Map{d.all.vars}}
	d.ancestries = append(d.ancestries, l)
	d.localhost = map[string]*node{}
	for _, name := range names {
		n := listed
		if n == nil {
			// The three share an id, so that a pattern selects this machine once.
			n = &node{inv: d.Inventory, name: name, id: len(d.nodes), implicit: true, vars: []*vardata.Map{local}, ancestry: l}
			d.implicit = append(d.implicit, n)
		}
		d.localhost[name] = n
	}
}

// collectMembers returns g's own hosts, then its descendants' level by level.
func (g *group) collectMembers() []*node {
	if len(g.children) == 0 {
		return g.nodes
	}
	var members []*node
	seenNode, seenGroup := map[*node]bool{}, map[*group]bool{}
	for queue := []*group{g}; len(queue) > 0; queue = queue[1:] {
		for _, n := range queue[0].nodes {
			if len(n.groups) > 1 {
				if seenNode[n] {
					continue
				}
				seenNode[n] = true
			}
			members = append(members, n)
		}
		for _, e := range queue[0].children {
			if !seenGroup[e.group] {
				seenGroup[e.group], queue = true, append(queue, e.group)
			}
		}
	}
	return members
}

// collectNames returns g's members as templates read them.
func (g *group) collectNames() *jinja.NameList {
	names, positions := make([]any, len(g.members())), make(map[string]int, len(g.members()))
	for i, n := range g.members() {
		names[i], positions[n.name] = vardata.Unsafe(n.name), i+1
	}
	return &jinja.NameList{Names: names, Index: func(name string) int { return positions[name] - 1 }}
}

// finish returns the inventory, which nothing changes from here on.
func (d *inventoryData) finish() *Inventory {
	if d.droppedWarnings > 0 {
		d.warnings = append(d.warnings, fmt.Sprintf("and %d more warnings", d.droppedWarnings))
	}
	d.warnings = append(d.warnings, d.skipped...)
	return d.Inventory
}
