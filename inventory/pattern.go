package inventory

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/inhaul/inhaul/internal/ansible/hostrange"
	"github.com/inhaul/inhaul/internal/text/textfile"
)

var (
	// A colon or a space within brackets separates nothing, nor does the colon of docker://NAME.
	patternTerm = regexp.MustCompile(`(?:://|[^\s:\[\]]|\[[^\]]*\])+`)
	subscripted = regexp.MustCompile(`^(.+)\[(?:(-?\d+)|(\d+)[:-](\d*))\]$`)
)

// Select returns the hosts that an Ansible pattern names, in Ansible's order.
//
// Terms are separated by commas, or by colons if there is no comma. A term is
// a host, a group, a glob or a ~regular expression; all but the last may end
// in [n] or [first:last]. Plain terms are joined, then those with & narrow the
// result and those with ! are taken out of it. @file stands for the terms in a
// file, one to a line. Without a plain term, as in "", the start is "all".
//
// A term that matches nothing is no error: see [Inventory.Unmatched].
func (inv *Inventory) Select(pattern string) ([]Host, error) {
	nodes, _, err := inv.evaluate(pattern)
	if err != nil {
		return nil, err
	}
	return hostsOf(nodes), nil
}

// Unmatched returns the terms of a valid pattern that name no host and no
// group. They are usually typing mistakes, and after ! dangerous ones.
func (inv *Inventory) Unmatched(pattern string) []string {
	_, unmatched, _ := inv.evaluate(pattern)
	return unmatched
}

func (inv *Inventory) evaluate(pattern string) (selected []*node, unmatched []string, err error) {
	terms, err := inv.terms(pattern)
	if err != nil {
		return nil, nil, err
	}
	if !slices.ContainsFunc(terms, func(term string) bool { return term[0] != '&' && term[0] != '!' }) {
		terms = append(terms, "all")
	}
	// One mark for each host keeps the time linear in the number of terms.
	type mark struct {
		chosen, excluded bool
		passed           int // how many of the & terms, in order
	}
	marks := make([]mark, len(inv.nodes)+1)
	narrowings := 0
	for _, term := range terms {
		nodes, found, err := inv.match(term)
		if err != nil {
			return nil, nil, fmt.Errorf("pattern %q: %w", term, err)
		}
		if !found {
			unmatched = append(unmatched, term)
		}
		for _, n := range nodes {
			switch m := &marks[n.id]; {
			case term[0] == '!':
				m.excluded = true
			case term[0] == '&':
				if m.passed == narrowings {
					m.passed++
				}
			case !m.chosen:
				m.chosen, selected = true, append(selected, n)
			}
		}
		if term[0] == '&' {
			narrowings++
		}
	}
	return slices.DeleteFunc(selected, func(n *node) bool {
		return marks[n.id].excluded || marks[n.id].passed < narrowings
	}), unmatched, nil
}

// terms splits pattern, and reads its @files.
func (inv *Inventory) terms(pattern string) ([]string, error) {
	var parts, terms []string
	if strings.Contains(pattern, ",") {
		parts = strings.Split(pattern, ",")
	} else if _, _, isAddress := hostrange.SplitPort(pattern); isAddress || strings.HasPrefix(pattern, "@") {
		parts = []string{pattern}
	} else {
		parts = patternTerm.FindAllString(pattern, -1)
	}
	for _, part := range nonBlank(parts) {
		if part[0] != '@' {
			terms = append(terms, part)
			continue
		}
		lines, err := inv.termsIn(part[1:])
		if err != nil {
			return nil, fmt.Errorf("pattern %q: %w", part, err)
		}
		terms = append(terms, lines...)
	}
	return terms, nil
}

func (inv *Inventory) termsIn(file string) ([]string, error) {
	data, err := inv.config.readFile(file)
	if err != nil {
		return nil, err
	}
	text, err := textfile.Decode(data)
	lines := nonBlank(strings.Split(text, "\n"))
	if err == nil && len(lines) == 0 {
		// An empty list of hosts to retry must not select every host.
		err = errors.New("the file names no host")
	}
	return lines, err
}

func nonBlank(parts []string) []string {
	for i := range parts {
		parts[i] = strings.TrimSpace(parts[i])
	}
	return slices.DeleteFunc(parts, func(part string) bool { return part == "" })
}

// match returns the hosts of one term, perhaps with repeats, and whether it
// names anything at all.
func (inv *Inventory) match(term string) (nodes []*node, found bool, err error) {
	if n := inv.nodeNamed[term]; n != nil {
		return []*node{n}, true, nil
	}
	if term[0] == '&' || term[0] == '!' {
		term = term[1:]
		if term == "" {
			return nil, false, errors.New("a name must follow")
		}
	}
	var subscript []string
	if term[0] != '~' && strings.HasSuffix(term, "]") {
		subscript = subscripted.FindStringSubmatch(term)
		if subscript != nil {
			term = subscript[1]
		}
	}
	if term[0] == '~' || strings.ContainsAny(term, "*?[") {
		nodes, found, err = inv.search(term)
	} else {
		nodes, found = inv.named(term)
	}
	if len(nodes) > 0 && subscript != nil {
		nodes, err = applySubscript(nodes, subscript[2], subscript[3], subscript[4])
	}
	return nodes, found, err
}

// named matches a plain name. A group hides a host of the same name, unless
// the name has a dot.
func (inv *Inventory) named(name string) (nodes []*node, found bool) {
	g := inv.groupOf[name]
	if g != nil {
		nodes = slices.Clip(g.members())
	}
	if n := inv.nodeNamed[name]; n != nil && (g == nil || strings.Contains(name, ".")) {
		nodes = append(nodes, n)
	}
	if n := inv.localhost[name]; n != nil && len(nodes) == 0 {
		nodes = []*node{inv.find(name)}
	}
	return nodes, g != nil || len(nodes) > 0
}

// search matches a glob or a regular expression: against groups, then hosts.
func (inv *Inventory) search(term string) (nodes []*node, found bool, err error) {
	re, err := compileTerm(term)
	if err != nil {
		return nil, false, err
	}
	for _, g := range inv.groups {
		if re.MatchString(g.name) {
			nodes, found = append(nodes, g.members()...), true
		}
	}
	for _, n := range inv.nodes {
		if re.MatchString(n.name) {
			nodes, found = append(nodes, n), true
		}
	}
	return nodes, found, nil
}

// applySubscript picks [index] or [first:last], which includes last. As in
// Ansible, a last of 0 picks first alone.
func applySubscript(nodes []*node, index, first, last string) ([]*node, error) {
	// The digits are valid, and a number out of range comes back clamped.
	from, _ := strconv.Atoi(index + first)
	to, _ := strconv.Atoi(last)
	if index == "" && (last == "" || to > 0) {
		end := len(nodes)
		if last != "" && to < end {
			end = to + 1
		}
		return nodes[min(from, end):end], nil
	}
	if from < 0 {
		from += len(nodes)
	}
	if from < 0 || from >= len(nodes) {
		return nil, fmt.Errorf("the subscript is out of range: there are %d hosts", len(nodes))
	}
	return nodes[from : from+1], nil
}
