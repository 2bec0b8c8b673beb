package inventory

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/inhaul/inhaul/internal/ansible/hostrange"
	"github.com/inhaul/inhaul/internal/ansible/jinja"
	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

const (
	maxHosts    = hostrange.MaxHosts
	maxMentions = 10 * maxHosts
	maxWarnings = 100

	priorityVar = "ansible_group_priority"
)

var errTooManyMentions = fmt.Errorf("hosts are listed more than %d times in all", maxMentions)

// An inventoryData is an inventory that sources are still adding to.
type inventoryData struct {
	*Inventory
	ungrouped       *group
	ancestries      []*ancestry
	implicit        []*node
	at              position // what is being read
	origin          string   // the absolute name of that file, if it is an inventory source
	mentions        int      // of hosts, repeats included
	droppedWarnings int      // warnings past maxWarnings
	warned          map[string]bool
	checkpoint      *checkpoint // set while a source that may be skipped is read
	skipped         []string    // a warning for each such source, however many there are
}

// A position is a place in a source. It is zero for what was made in Go.
type position struct {
	file      string
	line      int
	encrypted bool
}

// wrap returns err as an error at p, or at the line that err itself gives.
func (p position) wrap(err error) error {
	if _, placed := errors.AsType[*SourceError](err); placed || err == nil || p.file == "" {
		return err
	}
	if e, ok := errors.AsType[*vardata.Error](err); ok {
		p.line, err = e.Line, e.Err
	} else if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	}
	if p.encrypted {
		err = errors.New("this line of the decrypted text has a fault")
	}
	return &SourceError{File: p.file, Line: p.line, Err: err}
}

func newInventoryData(c *config) *inventoryData {
	d := &inventoryData{
		Inventory: &Inventory{config: c, nodeNamed: map[string]*node{}, groupOf: map[string]*group{}},
		warned:    map[string]bool{},
	}
	d.unusedRenderer = jinja.Renderer{Env: d.env, Decrypt: d.decrypt, Cache: &d.templates}
	d.all, d.ungrouped = d.group("all"), d.group("ungrouped")
	d.addChild(d.all, d.ungrouped)
	d.prepareVars(c.extraVars)
	return d
}

func (d *inventoryData) warn(format string, args ...any) { d.warnAt(d.at, fmt.Errorf(format, args...)) }

func (d *inventoryData) warnAt(at position, err error) {
	if len(d.warnings) >= maxWarnings {
		d.droppedWarnings++
		return
	}
	d.warnings = append(d.warnings, at.wrap(err).Error())
}

// group returns the group called name, which it makes if need be.
func (d *inventoryData) group(name string) *group {
	g := d.groupOf[name]
	if g == nil {
		if hasInvisible(name) {
			d.warn("a group's name has an invisible character, such as a no-break space")
		}
		g = &group{name: name, id: len(d.groups), priority: 1, vars: new(vardata.Map)}
		d.groups, d.groupOf[name] = append(d.groups, g), g
	}
	return g
}

// namedGroup is group for a name that may be empty.
func (d *inventoryData) namedGroup(name string) (*group, error) {
	if name == "" {
		return nil, errors.New("a group has no name")
	}
	return d.group(name), nil
}

func (d *inventoryData) addChild(parent, child *group) {
	d.checkpoint.saveGroup(parent)
	parent.children = append(parent.children, edge{child, d.at})
}

// addHost lists a host in g. It gets initial only if it is new: in Ansible, the
// port of host:port counts only at the first mention.
func (d *inventoryData) addHost(g *group, name string, initial *vardata.Map) (*node, error) {
	d.mentions++
	if d.mentions > maxMentions {
		return nil, errTooManyMentions
	}
	n := d.nodeNamed[name]
	if n == nil {
		switch {
		case name == "":
			return nil, errors.New("a host has no name")
		case len(name) > hostrange.MaxName:
			return nil, fmt.Errorf("a host name is longer than %d bytes", hostrange.MaxName)
		case len(d.nodes) == maxHosts:
			return nil, fmt.Errorf("there are more than %d hosts", maxHosts)
		}
		if hasInvisible(name) {
			d.warn("a host's name has an invisible character, or is not in UTF-8")
		}
		n = &node{inv: d.Inventory, name: name, id: len(d.nodes), file: d.origin}
		d.nodes, d.nodeNamed[name] = append(d.nodes, n), n
		n.addVars(initial)
	}
	d.checkpoint.saveGroup(g)
	g.nodes = append(g.nodes, n)
	return n, nil
}

// addEntry lists the hosts of an entry such as web[1:3]:2222, with their variables.
func (d *inventoryData) addEntry(g *group, entry string, vars *vardata.Map) error {
	var port *vardata.Map
	if strings.Contains(entry, ":") {
		entry, port = splitPort(entry)
	}
	names, err := hostrange.Expand(entry)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		d.warn("the range in %q gives no hosts", entry)
	}
	vars = d.prepareVars(vars)
	for _, name := range names {
		n, err := d.addHost(g, name, port)
		if err != nil {
			return err
		}
		if err := d.setHostVars(n, vars); err != nil {
			return err
		}
	}
	return nil
}

// splitPort returns the host of host:port, and the port as a variable.
func splitPort(entry string) (host string, vars *vardata.Map) {
	host, port, _ := hostrange.SplitPort(entry)
	port = strings.TrimLeft(port, "0")
	if port != "" {
		vars = vardata.NewMap(1)
		vars.Set("ansible_port", json.Number(port))
	}
	return host, vars
}

func (n *node) addVars(vars *vardata.Map) {
	if vars.Len() > 0 {
		n.vars = append(n.vars, vars)
	}
}

// setHostVars gives prepared variables to n, or to the group that has its
// name. That is what Ansible does, and so what existing inventories rely on.
func (d *inventoryData) setHostVars(n *node, vars *vardata.Map) error {
	if g := d.groupOf[n.name]; g != nil {
		return d.setGroupVars(g, vars)
	}
	d.checkpoint.saveNode(n)
	n.addVars(vars)
	return nil
}

// setGroupVars gives prepared variables to g.
func (d *inventoryData) setGroupVars(g *group, vars *vardata.Map) error {
	d.checkpoint.saveGroup(g)
	for _, e := range vars.Entries() {
		if e.Key != priorityVar {
			g.vars.Put(e)
			continue
		}
		if hidden, ok := e.Value.(vardata.Hidden); ok {
			e.Value = hidden.Value
		}
		text, _ := vardata.Text(e.Value)
		if _, number := e.Value.(json.Number); number {
			text, _, _ = strings.Cut(text, ".")
		}
		var err error
		if g.priority, err = strconv.Atoi(strings.TrimSpace(text)); err != nil {
			return errors.New(priorityVar + " must be a whole number")
		}
	}
	return nil
}

// prepareVars is called on all variables before they are stored. It warns of
// unsupported and mistyped ones, and marks those from an encrypted file as hidden.
func (d *inventoryData) prepareVars(vars *vardata.Map) *vardata.Map {
	for _, e := range vars.Entries() {
		at := position{file: d.at.file, line: cmp.Or(int(e.Line), d.at.line)}
		if why := caveat(e.Key, d.config.untrusted); why != "" && !d.warned[e.Key] {
			d.warned[e.Key] = true
			d.warnAt(at, errors.New(e.Key+why))
		} else if problem := lintVariable(e); problem != "" {
			d.warnAt(at, errors.New(problem))
		}
	}
	if !d.at.encrypted {
		return vars
	}
	hidden := vardata.NewMap(vars.Len())
	for _, e := range vars.Entries() {
		hidden.Set(e.Key, vardata.Hidden{Value: e.Value})
	}
	return hidden
}
