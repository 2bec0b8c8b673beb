//go:build unix

package runner_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"pgregory.net/rapid"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/localtransport"
	"github.com/inhaul/inhaul/transport/memtransport"
)

// A fileModel is a tree, by the paths in it.
type fileModel map[string]modelNode

type modelNode struct {
	mode    fs.FileMode
	content string // or a link's target
}

func (n modelNode) String() string { return fmt.Sprintf("%v %q", n.mode, n.content) }

// drawTree draws a tree from so few names that two trees clash.
func drawTree(t *rapid.T, names []string) fileModel {
	tree := fileModel{}
	var fill func(dir string, depth int)
	fill = func(dir string, depth int) {
		for _, name := range names {
			name = path.Join(dir, name)
			switch rapid.SampledFrom([]string{"file", "dir", "file", "", "link", ""}).Draw(t, "kind") {
			case "file":
				tree[name] = modelNode{rapid.SampledFrom([]fs.FileMode{0o644, 0o600}).Draw(t, "mode"), rapid.SampledFrom([]string{"x", "y", "", "zz"}).Draw(t, "content")}
			case "link":
				tree[name] = modelNode{fs.ModeSymlink, rapid.SampledFrom([]string{".", "..", names[0]}).Draw(t, "target")}
			case "dir":
				tree[name] = modelNode{mode: fs.ModeDir | rapid.SampledFrom([]fs.FileMode{0o755, 0o700}).Draw(t, "mode")}
				if depth < 2 {
					fill(name, depth+1)
				}
			}
		}
	}
	fill(".", 0)
	return tree
}

func (m fileModel) paths() []string { return slices.Sorted(maps.Keys(m)) }

func (m fileModel) asFS() fs.FS {
	files := fstest.MapFS{}
	for name, n := range m {
		files[name] = &fstest.MapFile{Data: []byte(n.content), Mode: n.mode, ModTime: time.Unix(1e9, 0)}
	}
	return files
}

// writeTo makes the tree in a new directory, with uid as its owner unless that is -1.
func (m fileModel) writeTo(t rapid.TB, dir string, uid int, modTime time.Time) {
	err := errors.Join(os.Mkdir(dir, 0o755), os.Lchown(dir, uid, uid))
	for _, name := range m.paths() {
		switch n, name := m[name], filepath.Join(dir, name); n.mode.Type() {
		case fs.ModeSymlink:
			err = errors.Join(err, os.Symlink(n.content, name))
		case fs.ModeDir:
			err = errors.Join(err, os.Mkdir(name, n.mode.Perm()))
		default:
			err = errors.Join(err, os.WriteFile(name, []byte(n.content), n.mode), os.Chtimes(name, modTime, modTime))
		}
		err = errors.Join(err, os.Lchown(filepath.Join(dir, name), uid, uid))
	}
	if err != nil {
		t.Fatal(err)
	}
}

func readModel(t rapid.TB, files fs.FS, dir string) fileModel {
	m := fileModel{}
	if err := fs.WalkDir(files, dir, func(name string, _ fs.DirEntry, err error) error {
		if err != nil || name == dir {
			return err
		}
		info, err := fs.Lstat(files, name)
		if err != nil {
			return err
		}
		n := modelNode{mode: info.Mode()}
		if n.mode.Type() == fs.ModeSymlink {
			n.mode = fs.ModeSymlink
			n.content, err = fs.ReadLink(files, name)
		} else if n.mode.IsRegular() {
			var content []byte
			content, err = fs.ReadFile(files, name)
			n.content = string(content)
		}
		m[strings.TrimPrefix(name, dir+"/")] = n
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return m
}

// A modelCase is an upload of source onto old.
type modelCase struct {
	source, old               fileModel
	deletes, keepMode, backup bool
	excluded                  string // a name, or nothing
}

func drawModelCase(t *rapid.T) modelCase {
	awkward := []string{"a b", "it's", "new\nline\n", "-rf", "$(x)", `back\slash`, "grüße", ".h", "%s"}
	names := rapid.SliceOfNDistinct(rapid.SampledFrom(awkward), 3, 3, rapid.ID).Draw(t, "names")
	return modelCase{
		source: drawTree(t, names), old: drawTree(t, names),
		deletes: rapid.IntRange(0, 3).Draw(t, "delete") < 3, keepMode: rapid.Bool().Draw(t, "keep mode"), backup: rapid.Bool().Draw(t, "backup"),
		excluded: rapid.SampledFrom([]string{"", names[2]}).Draw(t, "excluded"),
	}
}

func (c modelCase) isExcluded(name string) bool {
	return slices.Contains(strings.Split(name, "/"), c.excluded)
}

// expect returns the tree after the upload and its changes, or false if it has to be refused.
func (c modelCase) expect() (after fileModel, changes map[string]transport.Action, ok bool) {
	after, changes = maps.Clone(c.old), map[string]transport.Action{}
	discard := func(name string) {
		if old := c.old[name]; c.backup && !old.mode.IsDir() {
			after[name+"~"] = old
		}
	}
	holdsAny := func(dir string) bool {
		return slices.ContainsFunc(after.paths(), func(name string) bool { return strings.HasPrefix(name, dir+"/") })
	}
	for _, name := range slices.Backward(c.old.paths()) {
		if _, wanted := c.source[name]; c.deletes && !wanted && !c.isExcluded(name) && !holdsAny(name) {
			discard(name)
			delete(after, name)
			changes[name] = transport.ActionDelete
		}
	}
	for _, name := range slices.DeleteFunc(c.source.paths(), c.isExcluded) {
		n := c.source[name]
		old, exists := c.old[name]
		if exists && c.keepMode && old.mode.Type() == n.mode.Type() {
			n.mode = old.mode
		}
		switch {
		case !exists:
			changes[name] = transport.ActionCreate
		case old.mode.IsDir() != n.mode.IsDir() && (!c.deletes || old.mode.IsDir() && holdsAny(name)):
			return c.old, nil, false
		case old.mode.Type() != n.mode.Type() || old.content != n.content:
			discard(name)
			changes[name] = transport.ActionUpdate
		case old != n:
			changes[name] = transport.ActionAttributes
		}
		after[name] = n
	}
	return after, changes, true
}

// A modelHost is where a case runs. prepare makes a tree there, and returns its path and a way to read it.
type modelHost struct {
	client  *runner.Client
	host    inventory.Host
	prepare func(t rapid.TB, old fileModel) (remote string, read func() fileModel)
}

// onDisk returns a prepare function for a directory that is here from this process and there on the host.
func onDisk(there, here string, uid int) func(rapid.TB, fileModel) (string, func() fileModel) {
	count := 0
	return func(t rapid.TB, old fileModel) (string, func() fileModel) {
		count++
		name := fmt.Sprint(count)
		old.writeTo(t, here+"/"+name, uid, time.Unix(2e8, 0))
		return there + "/" + name, func() fileModel { return readModel(t, os.DirFS(here), name) }
	}
}

func (h modelHost) check(t rapid.TB, c modelCase) {
	remote, read := h.prepare(t, c.old)
	up := runner.Upload{FS: c.source.asFS(), Remote: remote, Delete: c.deletes, DeleteAnyway: c.deletes, KeepMode: c.keepMode, Backup: c.backup}
	if c.excluded != "" {
		up.Exclude = []string{c.excluded}
	}
	after, want, ok := c.expect()
	for _, tree := range []fileModel{c.old, after} {
		up.DryRun = !up.DryRun
		res, err := h.client.Upload(context.Background(), h.host, up)
		got := map[string]transport.Action{}
		for _, change := range res.Changes.All() {
			got[change.Path] = change.Action
		}
		if ok && err != nil || !ok && !errors.Is(err, transport.ErrFile) || !maps.Equal(got, want) || len(res.Changes.All()) != len(want) {
			t.Fatalf("%#v\nwith DryRun %v gave %v and %q, want success %v and %q", c, up.DryRun, err, res.Changes.All(), ok, want)
		}
		if got := read(); !maps.Equal(got, tree) {
			t.Fatalf("%#v\nwith DryRun %v left %q, want %q", c, up.DryRun, got, tree)
		}
	}
}

func (h modelHost) checkAny(t *rapid.T) { h.check(t, drawModelCase(t)) }

func TestUploadsFollowTheModel(t *testing.T) {
	t.Parallel()
	t.Run("memtransport", func(t *testing.T) {
		rapid.Check(t, func(rt *rapid.T) {
			fleet := memtransport.New()
			client := newClient(t, runner.WithTransport(fleet))
			modelHost{client, inventory.Host{Name: "web1"}, func(t rapid.TB, old fileModel) (string, func() fileModel) {
				for _, name := range old.paths() {
					fleet.WriteFile("web1", "/srv/"+name, []byte(old[name].content), old[name].mode)
				}
				return "/srv", func() fileModel { return readModel(t, fleet.FS("web1"), "srv") }
			}}.checkAny(rt)
		})
	})
	t.Run("local", func(t *testing.T) {
		dir := t.TempDir()
		rapid.Check(t, modelHost{newClient(t, runner.WithTransport(localtransport.New())), inventory.Host{Name: "here"}, onDisk(dir, dir, -1)}.checkAny)
	})
	for name, o := range map[string]lab.Options{
		"SFTP": {}, "shell": {NoSFTP: true, Tools: lab.Busybox, BinSh: lab.Ash}, "SFTP only": {Config: []string{"ForceCommand internal-sftp"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startFileSite(t, o)
			there, here := s.workDir(t)
			h := modelHost{s.client, s.host, onDisk(there, here, lab.UserUID)}
			for seed := range 15 {
				h.check(t, rapid.Custom(drawModelCase).Example(seed))
			}
		})
	}
}
