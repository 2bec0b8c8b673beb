package transporttest

import (
	"errors"
	"io/fs"
	"testing/fstest"

	"github.com/inhaul/inhaul/transport"
)

func fileMirrorCases() []fileCase {
	return []fileCase{
		needing("Mirror", mirror, transport.CanDelete, transport.CanExclude, transport.CanDryRun, transport.CanChanges),
		needing("MirrorRefusals", mirrorRefusals, transport.CanDelete, transport.CanExclude, transport.CanDryRun),
	}
}

func directory(mode fs.FileMode) *fstest.MapFile {
	return &fstest.MapFile{Mode: fs.ModeDir | mode, ModTime: someTime(2)}
}

func mirror(f *fileCheck) {
	file := textFile("old", 0o644)
	old := fstest.MapFS{
		"same": file, "mode": file, "content": file, "-gone\n": file, "out": linkTo("."), "host.log": file,
		"locked": directory(0o500), "locked/x": file,
		"to-dir": linkTo("."), "to-file": directory(0o755), "to-file/x": file,
	}
	source := fstest.MapFS{
		"same": file, "mode": textFile("old", 0o600), "content": textFile("new", 0o644), "new": file, "local.log": file,
		"to-dir": directory(0o750), "to-dir/same": textFile("new", 0o644), "to-file": file,
	}
	want := []string{
		"delete -gone\n", "update content", "delete locked", "delete locked/x", "attributes mode", "create new", "delete out",
		"update to-dir", "create to-dir/same", "update to-file", "delete to-file/x",
	}
	f.upload(transport.Upload{FS: old, Remote: f.remote})
	down := transport.Download{Remote: f.remote, Local: f.local + "/copy"}
	f.download(down)

	up := transport.Upload{FS: source, Remote: f.remote, Delete: true, Exclude: []string{"*.log"}, DryRun: true}
	f.changed("a dry Upload", f.upload(up), want...)
	f.changed("a Download after it", f.download(down))
	up.DryRun = false
	f.changed("Upload", f.upload(up), want...)
	f.changed("a second Upload", f.upload(up))

	down.Delete, down.Exclude, down.DryRun = true, up.Exclude, true
	f.changed("a dry Download", f.download(down), want...)
	f.sameTree(down.Local, old)
	down.DryRun = false
	f.changed("Download", f.download(down), want...)

	delete(source, "local.log")
	source["host.log"] = file
	f.hostHas(source)
	f.sameTree(down.Local, source)
}

// An unreadableFS denies one of its paths.
type unreadableFS struct {
	files fstest.MapFS
	path  string
}

func (u unreadableFS) Stat(name string) (fs.FileInfo, error)  { return u.files.Stat(name) }
func (u unreadableFS) Lstat(name string) (fs.FileInfo, error) { return u.files.Lstat(name) }
func (u unreadableFS) ReadLink(name string) (string, error)   { return u.files.ReadLink(name) }

func (u unreadableFS) Open(name string) (fs.File, error) {
	if name == u.path {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrPermission}
	}
	return u.files.Open(name)
}

func mirrorRefusals(f *fileCheck) {
	file := textFile("old", 0o644)
	old := fstest.MapFS{"file": file, "top": linkTo("/"), "dir": directory(0o755), "dir/x.log": file}
	f.upload(transport.Upload{FS: old, Remote: f.remote})
	mirror := func(source fs.FS) transport.Upload {
		return transport.Upload{FS: source, Remote: f.remote, Delete: true, Exclude: []string{"*.log"}}
	}

	// These are dry runs, so that a driver which fails to refuse them deletes nothing.
	top := mirror(old)
	top.Remote = f.remote + "/top"
	for what, up := range map[string]transport.Upload{"an empty source": mirror(fstest.MapFS{}), "a source that is all excluded": mirror(fstest.MapFS{"a.log": file}), "a link to /": top} {
		up.DryRun = true
		_, err := f.tryUpload(f.ctx, up)
		if e, ok := errors.AsType[*transport.Error](err); !ok || e.Kind != transport.ErrConfig || e.Effect != transport.NotStarted {
			f.errorf("a mirror with %s gave %v, want an error of kind config, and not started", what, err)
		}
	}
	for _, path := range []string{"dir", "new"} {
		_, err := f.tryUpload(f.ctx, mirror(unreadableFS{fstest.MapFS{"new": file, "dir": directory(0o755)}, path}))
		f.refused("a mirror of a source that cannot be read", err, path, fs.ErrPermission)
	}
	_, err := f.tryUpload(f.ctx, mirror(fstest.MapFS{"dir": file}))
	f.refused("a file in place of a directory that is spared", err, f.remote+"/dir", nil)
	f.hostHas(old)

	up := mirror(fstest.MapFS{})
	up.DeleteAnyway = true
	f.upload(up)
	f.hostHas(fstest.MapFS{"dir": old["dir"], "dir/x.log": file})
}
