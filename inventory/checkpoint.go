package inventory

import (
	"context"
	"fmt"
	"maps"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

// A checkpoint holds what is needed to undo the source that is being read.
// A nil checkpoint saves nothing.
type checkpoint struct {
	nodeCount, groupCount, warningCount int
	warned                              map[string]bool
	// The earlier state of those that the source has touched.
	groups map[*group]group
	nodes  map[*node]savedNode
}

type savedNode struct {
	vars []*vardata.Map
	err  error
}

func (c *checkpoint) saveGroup(g *group) {
	if c == nil || g.id >= c.groupCount {
		return
	}
	if _, saved := c.groups[g]; !saved {
		c.groups[g] = *g
		g.vars = g.vars.Clone()
	}
}

func (c *checkpoint) saveNode(n *node) {
	if c == nil || n.id >= c.nodeCount {
		return
	}
	if _, saved := c.nodes[n]; !saved {
		c.nodes[n] = savedNode{n.vars, n.err}
	}
}

// readOrSkip calls read, which reads the source called name. Under
// [WithSkipBadSources] a failure is a warning, and leaves nothing of the source:
// half of a file could give hosts without the variables that say how to reach them.
func (l *loader) readOrSkip(ctx context.Context, name string, read func() error) error {
	l.at, l.origin = position{file: name}, ""
	if l.config.skipBadSources {
		l.checkpoint = &checkpoint{
			nodeCount: len(l.nodes), groupCount: len(l.groups), warningCount: len(l.warnings), warned: maps.Clone(l.warned),
			groups: map[*group]group{}, nodes: map[*node]savedNode{},
		}
		defer func() { l.checkpoint = nil }()
	}
	err := read()
	err = l.at.wrap(err)
	if err == nil || l.checkpoint == nil || ctx.Err() != nil {
		return err
	}
	l.rollBack()
	return l.failOrSkip(name, err)
}

// failOrSkip returns err as the error of the source called name, unless bad
// sources are skipped.
func (l *loader) failOrSkip(name string, err error) error {
	err = position{file: name}.wrap(err)
	if !l.config.skipBadSources {
		return err
	}
	l.skipped = append(l.skipped, fmt.Sprintf("%v; %s is skipped", err, name))
	return nil
}

func (d *inventoryData) rollBack() {
	c := d.checkpoint
	for g, saved := range c.groups {
		*g = saved
	}
	for n, saved := range c.nodes {
		n.vars, n.err = saved.vars, saved.err
	}
	for _, n := range d.nodes[c.nodeCount:] {
		delete(d.nodeNamed, n.name)
	}
	for _, g := range d.groups[c.groupCount:] {
		delete(d.groupOf, g.name)
	}
	d.nodes, d.groups = d.nodes[:c.nodeCount], d.groups[:c.groupCount]
	d.warnings, d.warned = d.warnings[:c.warningCount], c.warned
}
