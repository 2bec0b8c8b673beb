package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/inhaul/inhaul/internal/ansible/jinja"
	"github.com/inhaul/inhaul/internal/ansible/vardata"
	"github.com/inhaul/inhaul/internal/ansible/vault"
)

// unsafeInGroupName matches what the plugin replaces by an underscore.
var unsafeInGroupName = regexp.MustCompile(`^\p{Nd}|[^\pL\pN_]`)

// errSecretName keeps a secret out of a group's name, which is shown.
var errSecretName = fmt.Errorf("naming a group after a password or an encrypted value is %w", jinja.ErrUnsupported)

// A constructor applies one file of Ansible's constructed plugin to the hosts of
// the sources before it.
type constructor struct {
	*loader
	constructedRules
	reported map[int]bool // the lines of the rules that have had their warning
}

func (l *loader) readConstructed(ctx context.Context, top *vardata.Map) error {
	rules, err := l.readConstructedRules(top)
	if err != nil {
		return err
	}
	c := constructor{l, rules, map[int]bool{}}
	scopes, err := c.scopes(ctx)
	if err != nil {
		return err
	}
	for _, s := range scopes {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := c.construct(s); err != nil {
			return err
		}
	}
	return nil
}

// A constructedScope gives the variables of a host that the plugin can see. Its
// node is a copy, linked to the groups as they were when the file was reached.
type constructedScope struct {
	node      *node
	inline    int // how many of the node's layers of variables are from the sources
	extraVars bool
}

func (s constructedScope) Lookup(name string) (any, bool) {
	switch {
	case name == "groups", name == "hostvars", name == "playbook_dir":
		return nil, false
	case isMagic(name):
		return s.node.Lookup(name)
	}
	if v, ok := s.node.inv.config.extraVars.Get(name); ok && s.extraVars {
		return hideIfPassword(name, v), true
	}
	v, ok := s.node.sourceVariable(name)
	return hideIfPassword(name, v), ok
}

// scopes links a copy of the graph. As in Ansible at this point, a group is a child
// of "all" only if a source says so, and a host is in "ungrouped" likewise.
func (c *constructor) scopes(ctx context.Context) ([]constructedScope, error) {
	partial := &loader{inventoryData: c.cloneGraph(), progress: c.progress, vaultPasswordErr: c.vaultPasswordErr}
	partial.linkParents()
	if err := partial.measureDepths(); err != nil {
		return nil, err
	}
	for _, g := range partial.groups {
		g.listHosts(nil)
	}
	partial.linkAncestries()
	scopes := make([]constructedScope, len(partial.nodes))
	for i, n := range partial.nodes {
		scopes[i] = constructedScope{node: n, inline: len(n.vars)}
	}
	if !c.useVarsFiles {
		return scopes, nil
	}
	return scopes, partial.readVarsDirs(ctx, c.fileDirs)
}

// cloneGraph returns a copy of the hosts and groups, which shares their variables.
func (d *inventoryData) cloneGraph() *inventoryData {
	clone := &inventoryData{Inventory: &Inventory{config: d.config, nodeNamed: d.nodeNamed, groupOf: d.groupOf}, warned: map[string]bool{}}
	for _, n := range d.nodes {
		clone.nodes = append(clone.nodes, &node{inv: d.Inventory, name: n.name, id: n.id, file: n.file, vars: slices.Clip(n.vars), err: n.err})
	}
	for _, g := range d.groups {
		clone.groups = append(clone.groups, &group{name: g.name, id: g.id, vars: g.vars, priority: g.priority})
	}
	for i, g := range d.groups {
		for _, n := range g.nodes {
			clone.groups[i].nodes = append(clone.groups[i].nodes, clone.nodes[n.id])
		}
		for _, e := range g.children {
			clone.groups[i].children = append(clone.groups[i].children, edge{clone.groups[e.group.id], e.at})
		}
	}
	clone.all = clone.groups[d.all.id]
	return clone
}

func (c *constructor) construct(s constructedScope) error {
	host := c.nodes[s.node.id]
	withExtraVars := s
	withExtraVars.extraVars = c.useExtraVars
	composed, err := c.composeVars(withExtraVars)
	if err != nil {
		return err
	}
	c.checkpoint.saveNode(host)
	host.addVars(composed)
	s.node.vars = slices.Insert(slices.Clip(s.node.vars), s.inline, composed)

	for _, rule := range c.conditions.Entries() {
		c.at.line = int(rule.Line)
		if err := c.groupFailed(host, c.addByCondition(s, rule)); err != nil {
			return err
		}
	}
	for _, rule := range c.keyed {
		c.at.line = rule.line
		if err := c.groupFailed(host, c.addByKey(withExtraVars, rule)); err != nil {
			return err
		}
	}
	return nil
}

// composeVars returns the variables of compose. One whose value cannot be known
// holds the error, which fails the host if the variable is needed.
func (c *constructor) composeVars(s constructedScope) (*vardata.Map, error) {
	vars := vardata.NewMap(c.compose.Len())
	for _, rule := range c.compose.Entries() {
		c.at.line = int(rule.Line)
		v, secret, err := c.evaluate(rule.Value, s)
		switch {
		case err == nil && (secret || c.at.encrypted):
			vars.Set(rule.Key, vardata.Hidden{Value: v})
		case err == nil:
			vars.Set(rule.Key, v)
		case isUnknowable(err):
			c.warnOnce(fmt.Errorf("%w: hosts that need %s will fail", err, rule.Key))
			vars.Set(rule.Key, c.at.wrap(err))
		case c.strict:
			return nil, fmt.Errorf("host %q: %w", s.node.name, err)
		}
	}
	return vars, nil
}

// isUnknowable reports whether Ansible may have had a value where there was err.
// Such an error must not be ignored, as others are without strict.
func isUnknowable(err error) bool {
	_, inFile := errors.AsType[*SourceError](err)
	return inFile || slices.ContainsFunc([]error{jinja.ErrUnsupported, ErrUntrusted, vault.ErrNoPassword, vault.ErrWrongPassword},
		func(target error) bool { return errors.Is(err, target) })
}

// groupFailed handles the error, if any, of a rule that makes groups. A host whose
// groups cannot be known fails, since they could change how it is reached.
func (c *constructor) groupFailed(host *node, err error) error {
	switch {
	case errors.Is(err, errTooManyMentions), errors.Is(err, errKeyType):
	case err != nil && isUnknowable(err):
		c.warnOnce(fmt.Errorf("%w: hosts whose groups depend on this will fail", err))
		host.err = cmp.Or(host.err, c.at.wrap(err))
		return nil
	case err == nil || !c.strict:
		return nil
	}
	return fmt.Errorf("host %q: %w", host.name, err)
}

func (c *constructor) warnOnce(err error) {
	if !c.reported[c.at.line] {
		c.reported[c.at.line] = true
		c.warnAt(position{file: c.at.file, line: c.at.line}, err)
	}
}

func (c *constructor) evaluate(expression any, s constructedScope) (value any, secret bool, err error) {
	text, ok := expression.(string)
	if !ok {
		err := fmt.Errorf("an expression is text, not %s", vardata.Kind(expression))
		c.warnOnce(fmt.Errorf("%w: put it in quotes", err))
		return nil, false, err
	}
	r := c.renderer()
	r.Secret = c.at.encrypted
	value, err = r.Evaluate(text, s)
	return value, r.Secret, err
}

func (c *constructor) addByCondition(s constructedScope, rule vardata.Entry) (err error) {
	result := rule.Value
	if text, ok := result.(string); ok && strings.HasPrefix(text, "{{") && strings.HasSuffix(text, "}}") {
		result, err = c.renderer().Render(text, s)
	} else if ok {
		result, _, err = c.evaluate(text, s)
	}
	if err != nil {
		return err
	}
	holds, ok := result.(bool)
	if !ok {
		err := fmt.Errorf("the condition gives %s, not true or false", vardata.Kind(result))
		c.warnOnce(fmt.Errorf("%w, so it adds no host", err))
		return err
	}
	if holds {
		_, err = c.addToGroup(s, rule.Key)
	}
	return err
}

func (c *constructor) addByKey(s constructedScope, rule keyedGroup) error {
	key, secret, err := c.evaluate(rule.key, s)
	if err != nil {
		return err
	}
	names, err := rule.groupNames(key)
	if err != nil || names == nil {
		return err
	}
	r := c.renderer()
	parent, err := r.Render(rule.parent, s)
	switch {
	case err != nil && !errors.Is(err, jinja.ErrOmit):
		return err
	case (secret || r.Secret) && !c.at.encrypted:
		return errSecretName
	}
	parentName, _ := vardata.Text(parent)
	for _, name := range names {
		g, err := c.addToGroup(s, name)
		if err != nil {
			return err
		}
		if parentName != "" {
			c.addChild(c.group(safeGroupName(parentName)), g)
		}
	}
	return nil
}

func (c *constructor) addToGroup(s constructedScope, name string) (*group, error) {
	g, err := c.namedGroup(safeGroupName(name))
	if err != nil {
		return nil, err
	}
	_, err = c.addHost(g, s.node.name, nil)
	return g, err
}

func safeGroupName(name string) string { return unsafeInGroupName.ReplaceAllString(name, "_") }
