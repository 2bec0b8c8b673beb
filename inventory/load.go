package inventory

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/textfile"
	"github.com/inhaul/inhaul/internal/vardata"
	"github.com/inhaul/inhaul/internal/vault"
	"github.com/inhaul/inhaul/watchdog"
)

const (
	maxDirDepth = 32
	// loadGrace leaves time to end a script's process tree.
	loadGrace = 2 * time.Second
)

var errDirDepth = fmt.Errorf("directories are nested more than %d deep", maxDirDepth)

// Load reads sources, in order, into one inventory, with the group_vars and
// host_vars beside them. A source is what Ansible's -i takes: an INI, YAML or
// JSON file, an executable script, a directory of these, or a host list with a
// comma in it. A script is run as a local program.
//
// If any source is faulty, Load returns no inventory and a [*SourceError].
// It returns within 2 seconds of ctx ending or of [WithTimeout]'s limit.
func Load(ctx context.Context, sources []string, opts ...Option) (*Inventory, error) {
	c, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	l := &loader{draft: newDraft(c)}
	sources = slices.Clone(sources) // an abandoned load may still read them
	limits := watchdog.Limits{Total: c.timeout, Grace: loadGrace}
	err = c.watchdog.Do(ctx, "load inventory", limits, func(ctx context.Context, p watchdog.Progress) error {
		l.progress = p
		return l.load(ctx, sources)
	})
	if _, late := errors.AsType[*watchdog.LimitError](err); late {
		return nil, fmt.Errorf("%w (WithTimeout)", err)
	} else if err != nil {
		return nil, err
	}
	return l.finish(), nil
}

type loader struct {
	*draft
	progress watchdog.Progress
	files    int // inventory files read
}

func (l *loader) load(ctx context.Context, sources []string) error {
	var varsDirs []string
	addVarsDir := func(dir string) {
		varsDirs = append(slices.DeleteFunc(varsDirs, func(d string) bool { return d == dir }), dir)
	}
	for _, source := range sources {
		if source == "" {
			return errors.New("the name of an inventory source is empty")
		}
		dir, err := l.readSource(ctx, source)
		if err != nil {
			return err
		}
		if dir != "" {
			addVarsDir(dir)
		}
	}
	if dir := l.config.varsDir; dir != "" {
		if _, err := l.config.stat(dir); err != nil {
			return position{file: dir}.fault(err)
		}
		addVarsDir(dir)
	}
	l.playbookDir = l.config.absolute(l.config.varsDir)
	if err := l.link(); err != nil {
		return err
	}
	return l.readVarsDirs(ctx, varsDirs)
}

// readSource returns the directory in which the source's vars files are, if any.
func (l *loader) readSource(ctx context.Context, source string) (varsDir string, err error) {
	l.progress.Enter(source, watchdog.Limits{})
	at := position{file: source}
	info, err := l.config.stat(source)
	switch {
	case err != nil && strings.Contains(source, ","):
		l.at, l.origin = position{file: "host list"}, ""
		return "", l.at.fault(l.addList(source))
	case err != nil:
		return "", at.fault(err)
	case !info.IsDir():
		return l.config.dir(source), l.readFile(ctx, source, info)
	}
	before := l.files
	if err := l.readDir(ctx, source, 0); err != nil {
		return "", err
	}
	if l.files == before {
		return "", at.fault(errors.New("the directory holds no inventory file"))
	}
	return source, nil
}

func (l *loader) readDir(ctx context.Context, dir string, depth int) error {
	entries, err := l.config.readDir(dir)
	if depth > maxDirDepth {
		err = errDirDepth
	}
	if err != nil {
		return position{file: dir}.fault(err)
	}
	for _, entry := range entries {
		if skippedInDirectory(entry.Name()) {
			continue
		}
		name := l.config.join(dir, entry.Name())
		info, err := l.config.stat(name)
		switch {
		case err != nil:
			err = position{file: name}.fault(err)
		case info.IsDir():
			err = l.readDir(ctx, name, depth+1)
		default:
			err = l.readFile(ctx, name, info)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func skippedInDirectory(name string) bool {
	switch filepath.Ext(name) {
	case ".pyc", ".pyo", ".swp", ".bak", ".rpm", ".md", ".txt", ".rst", ".orig", ".cfg", ".retry":
		return true
	}
	return isLitter(name) || name == groupVarsDir || name == hostVarsDir || name == "vars_plugins"
}

// isLitter reports whether name is hidden, or an editor's backup.
func isLitter(name string) bool { return strings.HasPrefix(name, ".") || strings.HasSuffix(name, "~") }

func (l *loader) readFile(ctx context.Context, name string, info fs.FileInfo) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	l.progress.Enter(name, watchdog.Limits{})
	l.at, l.origin = position{file: name}, l.config.absolute(name)
	l.files++
	data, err := l.config.readFile(name)
	if info.Mode()&0o111 != 0 && isProgram(data, err) {
		err = l.runScript(ctx)
	} else if err == nil {
		err = l.readStatic(data)
	}
	return l.at.fault(err)
}

// readStatic picks the format as Ansible does: a file that may be YAML by its
// name is YAML if it holds a mapping, and everything else is INI.
func (l *loader) readStatic(data []byte) error {
	text, ok, err := l.decode(data)
	if !ok {
		return err
	}
	ext := filepath.Ext(strings.TrimLeft(filepath.Base(l.at.file), "."))
	if ext == ".toml" {
		return errors.New("TOML inventories are not supported")
	}
	var yamlErr error
	if isYAMLExt(ext) && (ext != "" || mayBeMapping(firstLine(text))) {
		var doc vardata.Document
		doc, yamlErr = vardata.Parse(text)
		if top, ok := doc.Value.(*vardata.Map); ok && yamlErr == nil {
			return l.readDocument(doc, top)
		}
		if yamlErr == nil && doc.Value == nil {
			return nil
		} else if yamlErr == nil {
			yamlErr = vardata.Errorf(1, "an inventory is a mapping of groups, not %s", vardata.Kind(doc.Value))
		}
		if looksLikeYAML(text) {
			return yamlErr
		}
	}
	switch err := l.readINI(text); {
	case err == nil:
		return nil
	case strings.HasPrefix(text, "#!"):
		return fmt.Errorf("%w; if this is a script, make it executable", err)
	case looksLikeYAML(text):
		return fmt.Errorf("%w; if this is YAML, give it a name that ends in .yml", err)
	case yamlErr != nil && ext != "":
		return yamlErr
	default:
		return err
	}
}

func isYAMLExt(ext string) bool {
	return ext == "" || ext == ".yml" || ext == ".yaml" || ext == ".json"
}

// firstLine returns the first line that is neither empty nor a comment.
func firstLine(text string) string {
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			return line
		}
	}
	return ""
}

// mayBeMapping spares most INI files a pass through the YAML parser.
func mayBeMapping(firstLine string) bool {
	return strings.IndexAny(firstLine, "-{?%&!") == 0 || strings.HasSuffix(firstLine, ":") ||
		strings.Contains(firstLine, ": ") || strings.Contains(firstLine, ":\t")
}

// looksLikeYAML reports whether text starts in a way that no INI file does.
// Without this, JSON that was cut short would be read as a host called "{".
func looksLikeYAML(text string) bool {
	words := strings.Fields(firstLine(text))
	if len(words) == 0 || words[0][0] == ';' {
		return false
	}
	return words[0] == "---" || words[0] == "-" || words[0][0] == '{' || strings.HasSuffix(words[0], ":")
}

// decode returns the text of the file at l.at, decrypted if need be. It is not
// ok after an error, or if the file has to be skipped for want of a password.
func (l *loader) decode(data []byte) (text string, ok bool, err error) {
	if text, err = textfile.Decode(data); err != nil {
		return "", false, err
	}
	locked := len(l.config.passwords) == 0
	if !vault.Encrypted(text) {
		if locked && strings.Contains(text, "$ANSIBLE_VAULT;") {
			l.warn("it has encrypted values, and no vault password was given: hosts that need one will fail")
		}
		return text, true, nil
	}
	if locked {
		l.warn("skipped: %w", vault.ErrNoPassword)
		if l.lockedFile == "" {
			l.lockedFile = l.at.file
		}
		return "", false, nil
	}
	if data, err = vault.Decrypt(text, l.config.vaultPasswords()); err != nil {
		return "", false, err
	}
	text, err = textfile.Decode(data)
	l.at.encrypted = err == nil
	return text, err == nil, err
}
