package hostkeys

import (
	"fmt"
	"strings"

	"github.com/inhaul/inhaul/internal/text/textfile"
)

// maxNotes is how many unreadable lines are mentioned.
const maxNotes = 3

// An index holds the entries of one file. It only ever grows.
type index struct {
	byName   map[string][]*entry
	unnamed  []*entry        // hashed names and patterns
	searched map[string]scan // how far each name has been tried against unnamed
	lines    int
	bad      []string // the first few lines that could not be read
}

type scan struct {
	tried int
	found []*entry
}

func newIndex() *index {
	return &index{byName: map[string][]*entry{}, searched: map[string]scan{}}
}

// add parses further lines of f.
func (x *index) add(f *file, text string) {
	for line := range strings.Lines(textfile.NormalizeLineEnds(text)) {
		x.lines++
		// A byte order mark turns up in the middle where files were joined.
		fields := strings.Fields(strings.TrimPrefix(line, "\ufeff"))
		if len(fields) == 0 || strings.HasPrefix(fields[0], "#") {
			continue
		}
		if f.keysOnly {
			fields = append([]string{markRevoked, "*"}, fields...)
		}
		e, err := parseEntry(fields)
		if err != nil {
			if len(x.bad) < maxNotes {
				x.bad = append(x.bad, describeLine(f.path, x.lines, err))
			}
			continue
		}
		e.file, e.line = f.path, x.lines
		if name, ok := f.hashedHere[e.names]; ok {
			x.byName[name] = append(x.byName[name], e)
		} else if e.isPlain() {
			for _, name := range e.patterns {
				x.byName[name] = append(x.byName[name], e)
			}
		} else {
			x.unnamed = append(x.unnamed, e)
		}
	}
}

func describeLine(path string, line int, err error) string {
	return fmt.Sprintf("%s:%d: %v", path, line, err)
}
