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
	l := &loader{inventoryData: newInventoryData(c)}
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
	*inventoryData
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
			return position{file: dir}.wrap(err)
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
		return "", l.at.wrap(l.addList(source))
	case err != nil:
		return "", at.wrap(err)
	case !info.IsDir():
		return l.config.dir(source), l.readFile(ctx, source, info)
	}
	before := l.files
	if err := l.readDir(ctx, source, 0); err != nil {
		return "", err
	}
	if l.files == before {
		return "", at.wrap(errors.New("the directory holds no inventory file"))
	}
	return source, nil
}

func (l *loader) readDir(ctx context.Context, dir string, depth int) error {
	entries, err := l.config.readDir(dir)
	if depth > maxDirDepth {
		err = errDirDepth
	}
	if err != nil {
		return position{file: dir}.wrap(err)
	}
	for _, entry := range entries {
		if skippedInDirectory(entry.Name()) {
			continue
		}
		name := l.config.join(dir, entry.Name())
		info, err := l.config.stat(name)
		switch {
		case err != nil:
			err = position{file: name}.wrap(err)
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
	return isHiddenOrBackup(name) || name == groupVarsDir || name == hostVarsDir || name == "vars_plugins"
}

// isHiddenOrBackup reports whether name is hidden, or an editor's backup.
func isHiddenOrBackup(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasSuffix(name, "~")
}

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
	return l.at.wrap(err)
}
