package ansiblecfg

import (
	"regexp"
	"strings"
	"unicode"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

// inheritedSection gives its keys to every other section.
const inheritedSection = "DEFAULT"

var (
	inlineComment = regexp.MustCompile(`(^|[\s\pZ]);.*`)
	sectionHeader = regexp.MustCompile(`^\[(.+)\]`)
)

// An entry is one key of the file.
type entry struct {
	section, key string
	line         int
	// lines holds the value: the rest of the key's line, then the lines that continue it.
	lines []string
}

// A file is a parsed ansible.cfg.
type file struct {
	entries  []*entry
	sections map[string]map[string]*entry
}

// parse reads text. Its errors are of type [*vardata.Error].
func parse(text string) (*file, error) {
	p := parser{file: &file{sections: map[string]map[string]*entry{}}}
	for line := range strings.Lines(text) {
		p.line++
		if err := p.readLine(line); err != nil {
			return nil, err
		}
	}
	return p.file, nil
}

type parser struct {
	*file
	line    int
	section string
	last    *entry // nil at the start of a section
	indent  int    // of last
}

func (p *parser) readLine(line string) error {
	text := strings.TrimSpace(inlineComment.ReplaceAllString(line, ""))
	indent := len([]rune(line)) - len([]rune(strings.TrimLeftFunc(line, unicode.IsSpace)))
	switch header := sectionHeader.FindStringSubmatch(text); {
	case text == "" || text[0] == '#':
		return nil
	case p.last != nil && indent > p.indent:
		p.last.lines = append(p.last.lines, text)
		return nil
	case header != nil:
		return p.enter(header[1])
	}
	i := strings.IndexAny(text, "=:")
	switch {
	case p.section == "":
		return vardata.Errorf(p.line, "a setting comes before any section, such as [defaults]")
	case i <= 0:
		return vardata.Errorf(p.line, "the line is neither a [section] nor name = value")
	}
	e := &entry{p.section, strings.ToLower(strings.TrimSpace(text[:i])), p.line, []string{strings.TrimSpace(text[i+1:])}}
	if earlier := p.sections[e.section][e.key]; earlier != nil {
		return vardata.Errorf(p.line, "this setting is on line %d too", earlier.line)
	}
	p.sections[e.section][e.key], p.entries = e, append(p.entries, e)
	p.last, p.indent = e, indent
	return nil
}

func (p *parser) enter(section string) error {
	if p.sections[section] == nil {
		p.sections[section] = map[string]*entry{}
	} else if section != inheritedSection {
		return vardata.Errorf(p.line, "this section is there twice")
	}
	p.section, p.last = section, nil
	return nil
}

// get returns the entry for "section.key", or nil.
func (f *file) get(name string) *entry {
	section, key, _ := strings.Cut(name, ".")
	keys, exists := f.sections[section]
	if exists && keys[key] == nil {
		return f.sections[inheritedSection][key]
	}
	return keys[key]
}

func (e *entry) value() string { return strings.TrimSpace(strings.Join(e.lines, "\n")) }
