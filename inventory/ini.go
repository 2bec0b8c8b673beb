package inventory

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
	"github.com/inhaul/inhaul/internal/openssh/sshconfig"
)

// An iniReader reads one INI file. Its errors quote no value and no whole
// line, either of which may hold a password.
type iniReader struct {
	*inventoryData
	current *group
	section string // "hosts", "vars" or "children"
	// pending has the groups that were used and not yet declared.
	pending map[string]*pendingGroup
}

type pendingGroup struct {
	line    int
	parents []edge // each leads up to a parent; none if a vars section used it
}

func (d *inventoryData) readINI(text string) error {
	r := iniReader{inventoryData: d, current: d.ungrouped, section: "hosts", pending: map[string]*pendingGroup{}}
	for line := range strings.Lines(text) {
		d.at.line++
		if err := r.readLine(strings.TrimSpace(line)); err != nil {
			return err
		}
	}
	return r.checkPending()
}

func (r *iniReader) readLine(line string) error {
	if line == "" || line[0] == '#' || line[0] == ';' {
		return nil
	}
	if line[0] == '[' {
		inside, after, closed := strings.Cut(line[1:], "]")
		name, section, typed := strings.Cut(inside, ":")
		if closed && isGroupName(name) && (!typed || isWord(section)) && isComment(after) {
			return r.enter(name, section)
		}
		if strings.HasSuffix(line, "]") {
			return errors.New("a section is written [group], [group:vars] or [group:children], without spaces")
		}
	}
	switch r.section {
	case "vars":
		return r.readVariable(line)
	case "children":
		return r.readChild(line)
	}
	return r.readHost(line)
}

func isGroupName(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r == ':' || r == ']' || unicode.IsSpace(r) })
}

func isWord(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r != '_' && !unicode.In(r, unicode.L, unicode.N) })
}

// isComment reports whether the end of a line is blank, or a comment.
func isComment(text string) bool {
	text = strings.TrimSpace(text)
	return text == "" || text[0] == '#'
}

func (r *iniReader) enter(name, section string) error {
	if section == "" {
		section = "hosts"
	}
	if section != "hosts" && section != "vars" && section != "children" {
		return fmt.Errorf("section %q has the unknown type %q: use vars or children", name, section)
	}
	if section == "vars" && r.groupOf[name] == nil && r.pending[name] == nil {
		r.pending[name] = &pendingGroup{line: r.at.line}
	}
	r.current, r.section = r.group(name), section
	if p := r.pending[name]; p != nil && section != "vars" {
		for _, up := range p.parents {
			r.checkpoint.saveGroup(up.group)
			up.group.children = append(up.group.children, edge{r.current, up.at})
		}
		delete(r.pending, name)
	}
	return nil
}

func (r *iniReader) readChild(line string) error {
	name, after := line, ""
	if i := strings.IndexFunc(line, unicode.IsSpace); i >= 0 {
		name, after = line[:i], line[i:]
	}
	if !isGroupName(name) || !isComment(after) {
		return errors.New("a line of a children section must be one group's name")
	}
	if child := r.groupOf[name]; child != nil {
		r.addChild(r.current, child)
		return nil
	}
	if r.pending[name] == nil {
		r.pending[name] = &pendingGroup{line: r.at.line}
	}
	r.pending[name].parents = append(r.pending[name].parents, edge{r.current, r.at})
	return nil
}

// checkPending reports the first group that was used and never declared.
func (r *iniReader) checkPending() error {
	var err error
	for name, p := range r.pending {
		if p.line > r.at.line {
			continue
		}
		r.at.line = p.line
		if err = fmt.Errorf("group %q has a vars section, but is never declared", name); len(p.parents) > 0 {
			err = fmt.Errorf("group %q is a child of %q, but is never declared", name, p.parents[0].group.name)
		}
	}
	return err
}

func (r *iniReader) readVariable(line string) error {
	name, value, ok := strings.Cut(line, "=")
	if !ok {
		return errors.New("a line of a vars section must be name=value")
	}
	value = strings.TrimSpace(value)
	typed := vardata.Literal(value)
	if typed == value && (strings.Contains(value, " #") || strings.Contains(value, "\t#")) {
		r.warn("the text after # is part of the value: put the comment on its own line, or the value in quotes")
	}
	if !utf8.ValidString(value) {
		r.warn(notUTF8)
	}
	vars := vardata.NewMap(1)
	vars.Set(strings.TrimSpace(name), typed)
	return r.setGroupVars(r.current, r.prepareVars(vars))
}

func (r *iniReader) readHost(line string) error {
	words, err := splitWords(line)
	if err != nil {
		return err
	}
	entry := words[0]
	switch {
	case entry == "---":
		return errors.New("--- is not a host")
	case strings.HasSuffix(entry, ":"):
		return errors.New("a host must not end in a colon")
	case strings.Contains(entry, "="):
		r.warn("a host's name has = in it: is a vars section or a space missing?")
	}
	if problem := lintHostLine(line); problem != "" {
		r.warn("%s", problem)
	}
	vars := vardata.NewMap(len(words) - 1)
	for i, word := range words[1:] {
		name, value, ok := strings.Cut(word, "=")
		if !ok && strings.HasPrefix(word, ";") {
			return errors.New("a comment after a host starts with #, not with a semicolon")
		} else if !ok {
			return fmt.Errorf("word %d is not name=value: quote a value that has spaces", i+2)
		}
		vars.Set(name, vardata.Literal(value))
	}
	return r.addEntry(r.current, entry, vars)
}

// splitWords splits a line as Python's shlex does, which differs from a shell:
// # starts a comment even within a word, and \$ keeps its backslash in quotes.
func splitWords(line string) ([]string, error) {
	if !strings.ContainsAny(line, `'"\#`) {
		return strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' }), nil
	}
	words, err := sshconfig.SplitArgs(withoutComment(line))
	if err != nil && strings.HasSuffix(line, `\`) {
		return nil, errors.New("the line ends in a backslash: a host's line cannot be continued")
	}
	return words, err
}

// withoutComment cuts line at the first # that is neither quoted nor escaped.
func withoutComment(line string) string {
	var quote byte
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '\\' && quote != '\'':
			i++
		case c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote == 0 && c == '#':
			return line[:i]
		}
	}
	return line
}
