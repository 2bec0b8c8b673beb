package deploytest

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"
)

// Model makes the same changes through runner.FS and to a model, in this many seeded
// sequences, and compares each outcome and the trees that result.
func Model(t *testing.T, tg Target, sequences int) {
	for seed := range sequences {
		steps := sequenceOf(tg.awkwardNames()).Example(seed)
		fsys, model := tg.newFS(t), osModel(t.TempDir())
		for i, s := range steps {
			if got, want := outcome(s.apply(fsys)), outcome(s.apply(model)); got != want {
				t.Fatalf("seed %d: the last step gave %s, want %s: %v", seed, got, want, steps[:i+1])
			}
		}
		local := os.DirFS(string(model))
		got := snapshot(t, fsys, fsys.WalkDir)
		want := snapshot(t, local, func(root string, fn fs.WalkDirFunc) error { return fs.WalkDir(local, root, fn) })
		if !maps.Equal(got, want) {
			t.Fatalf("seed %d: after %v\ngot  %q\nwant %q", seed, steps, got, want)
		}
	}
}

// A tree is what runner.FS and its model have in common.
type tree interface {
	ReadFile(name string) ([]byte, error)
	WriteFile(name string, data []byte, mode fs.FileMode) error
	Mkdir(name string, mode fs.FileMode) error
	MkdirAll(name string, mode fs.FileMode) error
	Chmod(name string, mode fs.FileMode) error
	Remove(name string) error
	RemoveAll(name string) error
	Rename(oldName, newName string) error
	Symlink(target, name string) error
}

type step struct {
	verb, name, other string
	mode              fs.FileMode
}

func (s step) String() string { return fmt.Sprintf("\n%s %q %q %v", s.verb, s.name, s.other, s.mode) }

// sequenceOf draws steps on paths made of three of names, so that they often meet.
func sequenceOf(names []string) *rapid.Generator[[]step] {
	verbs := strings.Fields("write write mkdirall mkdirall symlink symlink rename rename rename mkdir chmod read remove removeall")
	return rapid.Custom(func(t *rapid.T) []step {
		few := rapid.SliceOfNDistinct(rapid.SampledFrom(names), 3, 3, rapid.ID).Draw(t, "names")
		paths := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(few), 1, 2), func(parts []string) string { return strings.Join(parts, "/") })
		start := []step{{verb: "mkdir", name: few[0], mode: 0o755}, {verb: "write", name: few[0] + "/" + few[1], mode: 0o644}}
		return append(start, rapid.SliceOfN(rapid.Custom(func(t *rapid.T) step {
			return step{
				verb: rapid.SampledFrom(verbs).Draw(t, "verb"), name: paths.Draw(t, "name"), other: paths.Draw(t, "other"),
				mode: 0o700 | fs.FileMode(rapid.IntRange(0, 0o77).Draw(t, "mode")),
			}
		}), 30, 30).Draw(t, "steps")...)
	})
}

func (s step) apply(to tree) error {
	switch s.verb {
	case "read":
		return second(to.ReadFile(s.name))
	case "write":
		return to.WriteFile(s.name, []byte(s.other), s.mode)
	case "mkdir":
		return to.Mkdir(s.name, s.mode)
	case "mkdirall":
		return to.MkdirAll(s.name, s.mode)
	case "chmod":
		return to.Chmod(s.name, s.mode)
	case "remove":
		return to.Remove(s.name)
	case "removeall":
		return to.RemoveAll(s.name)
	case "rename":
		return to.Rename(s.name, s.other)
	default:
		return to.Symlink(s.other, s.name)
	}
}

func outcome(err error) string {
	for _, known := range []error{nil, fs.ErrNotExist, fs.ErrExist, syscall.ENOTDIR, syscall.EISDIR, syscall.ELOOP, syscall.EINVAL} {
		if errors.Is(err, known) {
			return fmt.Sprint(known)
		}
	}
	return err.Error()
}

func snapshot(t *testing.T, fsys fs.FS, walk func(string, fs.WalkDirFunc) error) map[string]string {
	files := map[string]string{}
	must(t, walk(".", func(name string, e fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		info, err := e.Info()
		switch {
		case err != nil:
		case e.IsDir():
			files[name] = info.Mode().String()
		case e.Type() == fs.ModeSymlink:
			files[name], err = fs.ReadLink(fsys, name)
		default:
			var content []byte
			content, err = fs.ReadFile(fsys, name)
			files[name] = fmt.Sprint(info.Mode(), info.Size(), string(content))
		}
		return err
	}))
	return files
}

// An osModel is a directory on this machine, changed by package os, and by the rules in
// which runner.FS says that it differs.
type osModel string

func (m osModel) path(name string) string { return filepath.Join(string(m), name) }

func (m osModel) ReadFile(name string) ([]byte, error)      { return os.ReadFile(m.path(name)) }
func (m osModel) Chmod(name string, mode fs.FileMode) error { return os.Chmod(m.path(name), mode) }
func (m osModel) Remove(name string) error                  { return os.Remove(m.path(name)) }

func (m osModel) WriteFile(name string, data []byte, mode fs.FileMode) error {
	if err := os.WriteFile(m.path(name), data, mode); err != nil {
		return err
	}
	return m.Chmod(name, mode)
}

func (m osModel) Symlink(target, name string) error {
	if _, err := os.Readlink(m.path(name)); err == nil {
		return errors.Join(m.Remove(name), os.Symlink(target, m.path(name)))
	}
	return os.Symlink(target, m.path(name))
}

func (m osModel) Mkdir(name string, mode fs.FileMode) error {
	if err := os.Mkdir(m.path(name), mode); err != nil {
		return err
	}
	return m.Chmod(name, mode)
}

func (m osModel) MkdirAll(name string, mode fs.FileMode) error {
	if _, err := os.Stat(m.path(name)); err == nil {
		return os.MkdirAll(m.path(name), mode)
	}
	if err := m.MkdirAll(filepath.Dir(name), mode); err != nil {
		return err
	}
	return m.Mkdir(name, mode)
}

func (m osModel) RemoveAll(name string) error {
	if _, err := os.Lstat(m.path(name)); errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	} else if err != nil {
		return err
	}
	return os.RemoveAll(m.path(name))
}

func (m osModel) Rename(oldName, newName string) error {
	if _, err := os.Lstat(m.path(oldName)); err != nil {
		return err
	}
	if replaced, err := os.Lstat(m.path(newName)); err == nil {
		_, notLink := os.Readlink(m.path(oldName))
		target, err := os.Stat(m.path(oldName))
		switch {
		case replaced.IsDir():
			return fs.ErrExist
		case notLink == nil && err == nil && os.SameFile(target, replaced):
			return syscall.EINVAL
		}
	}
	return os.Rename(m.path(oldName), m.path(newName))
}
