package inventory

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/ansible/ansiblecfg"
	"github.com/inhaul/inhaul/internal/text/textfile"
	"github.com/inhaul/inhaul/watchdog"
)

const (
	maxDirDepth = 32
	// loadGrace leaves time to end a script's process tree.
	loadGrace = 2 * time.Second
)

var errDirDepth = fmt.Errorf("directories are nested more than %d deep", maxDirDepth)

// defaultIgnoredSuffixes end the names that Ansible leaves out of a directory of sources.
const defaultIgnoredSuffixes = "~ .bak .cfg .md .orig .pyc .pyo .retry .rpm .rst .swp .txt"

// Load reads sources, in order, into one inventory, with the group_vars and
// host_vars beside them. A source is what Ansible's -i takes: an INI, YAML or
// JSON file, an executable script, a directory of these, or a host list with a
// comma in it. A script is run as a local program.
//
// If any source is faulty, Load returns no inventory and a [*SourceError], unless
// it has [WithSkipBadSources]. A faulty file of variables fails the hosts that need
// it, in [Host.Validate], and the load only if that is all of them.
// Load returns within 2 seconds of ctx ending or of [WithTimeout]'s limit.
func Load(ctx context.Context, sources []string, opts ...Option) (*Inventory, error) {
	return new(Builder).Load(ctx, sources, opts...)
}

// Load is the function [Load], for an inventory that starts with what has been added
// to b. Its hosts count as a source: those of [WithAnsibleConfig] are then not read.
func (b *Builder) Load(ctx context.Context, sources []string, opts ...Option) (*Inventory, error) {
	c, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	l := &loader{inventoryData: newInventoryData(c), ignoredSuffixes: strings.Fields(defaultIgnoredSuffixes)}
	if err := b.addTo(l.inventoryData); err != nil {
		return nil, err
	}
	sources = slices.Clone(sources) // an abandoned load may still read them
	if err := l.watch(ctx, func(ctx context.Context) error { return l.load(ctx, sources) }); err != nil {
		return nil, err
	}
	return l.finish(), nil
}

type loader struct {
	*inventoryData
	progress watchdog.Progress
	fileDirs []string // the directory of each inventory file that has been read

	// What is left out of a directory of sources.
	ignoredSuffixes []string
	ignoredPatterns []*regexp.Regexp

	vaultPasswordErr error // why a password that Ansible's settings name is missing
	openedVault      bool  // a password has opened a file
	// The first fault in a file of variables, and the first for a wrong password.
	varsErr, wrongPasswordErr error
}

// watch calls work under the watchdog and the limit of the load.
func (l *loader) watch(ctx context.Context, work func(context.Context) error) error {
	limits := watchdog.Limits{Total: l.config.timeout, Grace: loadGrace}
	err := l.config.watchdog.Do(ctx, "load inventory", limits, func(ctx context.Context, p watchdog.Progress) error {
		l.progress = p
		return work(ctx)
	})
	if _, late := errors.AsType[*watchdog.LimitError](err); late {
		return fmt.Errorf("%w (WithTimeout)", err)
	}
	return err
}

func (l *loader) load(ctx context.Context, sources []string) error {
	if err := l.readVaultPasswordFiles(ctx); err != nil {
		return err
	}
	var configured ansiblecfg.Setting
	if l.config.ansibleConfig != nil {
		named, err := l.applyAnsibleConfig(ctx)
		if err != nil {
			return err
		}
		if len(sources) == 0 && len(l.nodes) == 0 {
			configured, sources = named, named.Items
		}
	}
	varsDirs, err := l.readSources(ctx, sources)
	if err != nil {
		return explainMissingSource(err, configured)
	}
	if l.config.ansibleConfig != nil && l.config.varsDir == "" {
		l.useWorkingDir(varsDirs)
	}
	if dir := l.config.varsDir; dir != "" {
		if _, err := l.config.stat(dir); err != nil {
			return position{file: dir}.wrap(err)
		}
		varsDirs = append(varsDirs, dir)
	}
	l.playbookDir = l.config.absolute(l.config.varsDir)
	if err := l.link(); err != nil {
		return err
	}
	if len(l.nodes) == 0 && (len(sources) > 0 || l.config.ansibleConfig != nil) {
		l.warnings = slices.Insert(l.warnings, 0, "the inventory has no hosts")
	}
	if err := l.readVarsDirs(ctx, varsDirs); err != nil {
		return err
	}
	return l.checkVarsFiles()
}

// readSources returns the directories in which the sources' vars files are.
func (l *loader) readSources(ctx context.Context, sources []string) (varsDirs []string, err error) {
	for _, source := range sources {
		if source == "" {
			return nil, errors.New("the name of an inventory source is empty")
		}
		dir, err := l.readSource(ctx, source)
		if err != nil {
			return nil, err
		}
		if dir != "" {
			varsDirs = append(varsDirs, dir)
		}
	}
	return varsDirs, nil
}

// readSource returns the directory in which the source's vars files are, if any.
func (l *loader) readSource(ctx context.Context, source string) (varsDir string, err error) {
	l.progress.Enter(source, watchdog.Limits{})
	if source == "-" && l.config.stdin != nil {
		return "", l.readOrSkip(ctx, "standard input", func() error { return l.readStdin(ctx) })
	}
	info, err := l.config.stat(source)
	switch {
	case err != nil && strings.Contains(source, ","):
		return "", l.readOrSkip(ctx, "host list", func() error { return l.addList(source) })
	case err != nil:
		return "", l.failOrSkip(source, err)
	case !info.IsDir():
		return l.config.dir(source), l.readFile(ctx, source, info)
	}
	before := len(l.fileDirs)
	if err := l.readDir(ctx, source, 0); err != nil {
		return "", err
	}
	if len(l.fileDirs) == before {
		return source, l.failOrSkip(source, errors.New("the directory holds no inventory file"))
	}
	return source, nil
}

func (l *loader) readStdin(ctx context.Context) error {
	data, err := textfile.ReadAll(l.config.stdin, maxFileSize)
	if err != nil {
		return err
	}
	return l.readStatic(ctx, data)
}

func (l *loader) readDir(ctx context.Context, dir string, depth int) error {
	entries, err := l.config.readDir(dir)
	switch {
	case depth > maxDirDepth:
		return position{file: dir}.wrap(errDirDepth)
	case err != nil:
		return l.failOrSkip(dir, err)
	}
	for _, entry := range entries {
		if l.ignores(entry.Name()) {
			continue
		}
		name := l.config.join(dir, entry.Name())
		info, err := l.config.stat(name)
		switch {
		case err != nil:
			err = l.failOrSkip(name, err)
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

// ignores reports whether a name in a directory of sources is left out.
func (l *loader) ignores(name string) bool {
	return name[0] == '.' || name == groupVarsDir || name == hostVarsDir || name == "vars_plugins" ||
		slices.ContainsFunc(l.ignoredSuffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) }) ||
		slices.ContainsFunc(l.ignoredPatterns, func(re *regexp.Regexp) bool { return re.MatchString(name) })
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
	err := l.readOrSkip(ctx, name, func() error {
		l.origin = l.config.absolute(name)
		data, err := l.config.readFile(name)
		switch {
		case isProgram(info, data, err):
			return l.runScript(ctx)
		case err != nil:
			return err
		}
		return l.readStatic(ctx, data)
	})
	l.fileDirs = append(l.fileDirs, l.config.dir(name))
	return err
}
