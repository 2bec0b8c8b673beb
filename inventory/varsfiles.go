package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
	"github.com/inhaul/inhaul/internal/ansible/vault"
	"github.com/inhaul/inhaul/watchdog"
)

const (
	groupVarsDir = "group_vars"
	hostVarsDir  = "host_vars"
)

// readVarsDirs adds the group_vars and host_vars of each of dirs. From the
// weakest, Ansible's order is: all inline group variables, the files of "all",
// the files of other groups, inline host variables, the files of the host.
func (l *loader) readVarsDirs(ctx context.Context, dirs []string) error {
	dirs = l.lastOfEach(dirs)
	groupDirs := make([]*varsDir, len(dirs))
	for i, dir := range dirs {
		var err error
		if groupDirs[i], err = l.openVarsDir(dir, groupVarsDir); err != nil {
			return err
		}
	}
	for _, all := range [...]bool{true, false} {
		for _, dir := range groupDirs {
			if err := l.addGroupFiles(ctx, dir, all); err != nil {
				return err
			}
		}
	}
	for _, dir := range dirs {
		hostDir, err := l.openVarsDir(dir, hostVarsDir)
		if err != nil {
			return err
		}
		if err := l.addHostFiles(ctx, hostDir); err != nil {
			return err
		}
	}
	return nil
}

// lastOfEach drops each directory that is named again later.
func (l *loader) lastOfEach(dirs []string) (distinct []string) {
	seen := map[string]bool{}
	for _, dir := range slices.Backward(dirs) {
		if absolute := l.config.absolute(dir); !seen[absolute] {
			seen[absolute], distinct = true, append(distinct, dir)
		}
	}
	slices.Reverse(distinct)
	return distinct
}

// noteFault warns of the fault, if any, in a file of variables, and returns it.
func (l *loader) noteFault(err error) error {
	if err != nil {
		l.varsErr = cmp.Or(l.varsErr, err)
		if errors.Is(err, vault.ErrWrongPassword) {
			l.wrongPasswordErr = cmp.Or(l.wrongPasswordErr, err)
		}
		l.warnAt(position{}, fmt.Errorf("%w; hosts that need this file will fail", err))
	}
	return err
}

// checkVarsFiles fails the load if faulty files of variables have left no host, or
// if the vault passwords have opened no file, and so were probably mistyped.
func (l *loader) checkVarsFiles() error {
	switch {
	case l.wrongPasswordErr != nil && !l.openedVault:
		return l.wrongPasswordErr
	case slices.ContainsFunc(l.nodes, func(n *node) bool { return n.varsError() == nil }):
		return nil
	}
	return l.varsErr
}

// addGroupFiles adds the files of "all", or else those of every other group
// that has a host.
func (l *loader) addGroupFiles(ctx context.Context, dir *varsDir, all bool) error {
	if len(dir.entries) == 0 {
		return nil
	}
	type groupFiles struct {
		vars []*vardata.Map
		err  error
	}
	read := map[*group]groupFiles{}
	for _, ancestry := range l.ancestries {
		for _, g := range ancestry.groups {
			if (g == l.all) != all {
				continue
			}
			files, ok := read[g]
			if !ok {
				vars, err := l.varsOf(ctx, dir, g.name)
				if ctx.Err() != nil {
					return ctx.Err()
				}
				files = groupFiles{vars, l.noteFault(err)}
				read[g] = files
			}
			ancestry.vars, ancestry.err = append(ancestry.vars, files.vars...), cmp.Or(ancestry.err, files.err)
		}
	}
	return nil
}

func (l *loader) addHostFiles(ctx context.Context, dir *varsDir) error {
	if len(dir.entries) == 0 {
		return nil
	}
	for _, n := range slices.Concat(l.nodes, l.implicit) {
		vars, err := l.varsOf(ctx, dir, n.name)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		n.vars, n.err = append(n.vars, vars...), cmp.Or(n.err, l.noteFault(err))
	}
	return nil
}

// A varsDir is a listing of group_vars or host_vars. Names are looked up in it
// and only then joined to a path, so a host called "../x" reads nothing.
type varsDir struct {
	name    string
	entries map[string]fs.DirEntry
}

func (l *loader) openVarsDir(parent, base string) (*varsDir, error) {
	dir := &varsDir{name: l.config.join(parent, base)}
	l.progress.Enter(dir.name, watchdog.Limits{})
	l.at = position{file: dir.name}
	switch info, err := l.config.stat(dir.name); {
	case errors.Is(err, fs.ErrNotExist):
		return dir, nil
	case err != nil:
		return nil, l.at.wrap(err)
	case !info.IsDir():
		l.warn("skipped: it is not a directory")
		return dir, nil
	}
	entries, err := l.config.readDir(dir.name)
	if err != nil {
		return nil, l.at.wrap(err)
	}
	dir.entries = make(map[string]fs.DirEntry, len(entries))
	for _, entry := range entries {
		name := entry.Name()
		dir.entries[name] = entry
		if stem, isText := strings.CutSuffix(name, ".txt"); !l.isKnown(name) && (isMisnamed(name) || isText && l.isKnown(stem)) {
			l.warnOfMisnamed(l.config.join(dir.name, name))
		}
	}
	return dir, nil
}

// isKnown reports whether a host or a group has this name.
func (l *loader) isKnown(name string) bool {
	return l.nodeNamed[name] != nil || l.groupOf[name] != nil
}

// varsOf reads the first of name, name.yml, name.yaml and name.json that exists.
func (l *loader) varsOf(ctx context.Context, dir *varsDir, name string) ([]*vardata.Map, error) {
	for _, ext := range [...]string{"", ".yml", ".yaml", ".json"} {
		if entry := dir.entries[name+ext]; entry != nil {
			file := l.config.join(dir.name, entry.Name())
			if isDir, exists := l.follow(file, entry); exists {
				return l.readVars(ctx, file, isDir, 0)
			}
		}
	}
	return nil, nil
}

// follow tells what entry is, looking through a symbolic link.
func (l *loader) follow(file string, entry fs.DirEntry) (isDir, exists bool) {
	if entry.Type() != fs.ModeSymlink {
		return entry.IsDir(), true
	}
	info, err := l.config.stat(file)
	if errors.Is(err, fs.ErrNotExist) {
		l.at = position{file: file}
		l.warn("skipped: the link leads nowhere")
		return false, false
	}
	return err == nil && info.IsDir(), true // reading it reports any other error
}

// readVars reads a file of variables, or the files in a directory by name.
func (l *loader) readVars(ctx context.Context, name string, isDir bool, depth int) ([]*vardata.Map, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	l.at = position{file: name}
	if !isDir {
		vars, err := l.readVarsFile(name)
		if err != nil || vars.Len() == 0 {
			return nil, l.at.wrap(err)
		}
		return []*vardata.Map{l.prepareVars(vars)}, nil
	}
	entries, err := l.config.readDir(name)
	if depth > maxDirDepth {
		err = errDirDepth
	}
	if err != nil {
		return nil, l.at.wrap(err)
	}
	var all []*vardata.Map
	for _, entry := range entries {
		file, ext := l.config.join(name, entry.Name()), filepath.Ext(entry.Name())
		if isMisnamed(entry.Name()) {
			l.warnOfMisnamed(file)
		}
		if isHiddenOrBackup(entry.Name()) || !isYAMLExt(ext) {
			continue
		}
		if isDir, exists := l.follow(file, entry); exists && (!isDir || ext == "") {
			vars, err := l.readVars(ctx, file, isDir, depth+1)
			if err != nil {
				return nil, err
			}
			all = append(all, vars...)
		}
	}
	return all, nil
}

func (l *loader) readVarsFile(name string) (*vardata.Map, error) {
	data, err := l.config.readFile(name)
	if err != nil {
		return nil, err
	}
	text, ok, err := l.decode(data)
	if !ok {
		return nil, err
	}
	doc, err := l.parse(text)
	if err != nil {
		return nil, err
	}
	l.warnOfRepeats(doc)
	vars, ok := doc.Value.(*vardata.Map)
	if !ok && vardata.Truthy(doc.Value) {
		l.at.line = 1
		return nil, fmt.Errorf(`the file holds %s, not variables written "name: value"`, vardata.Kind(doc.Value))
	}
	return vars, nil
}
