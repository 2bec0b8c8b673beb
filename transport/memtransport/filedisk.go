package memtransport

import (
	"cmp"
	"io"
	"io/fs"
	"path"
	"strings"
	"syscall"
	"time"
	"unique"

	"github.com/inhaul/inhaul/internal/transfer"
)

const (
	maxLinks = 40
	maxName  = 255
)

// A disk is one host's files. It implements [transfer.Disk].
type disk struct {
	*fileTable
	host string
}

// resolve returns the clean path that name leads to, and what is there, if anything
// is. The caller holds mu.
func (d disk) resolve(op, name string, follow bool) (string, *node, error) {
	at, steps := "/", strings.Split(name, "/")
	for links := 0; len(steps) > 0; {
		step := steps[0]
		switch dir := d.get(d.host, at); {
		case dir == nil:
			return "", nil, pathError(op, name, fs.ErrNotExist)
		case !dir.mode.IsDir():
			return "", nil, pathError(op, name, syscall.ENOTDIR)
		case len(step) > maxName:
			return "", nil, pathError(op, name, syscall.ENAMETOOLONG)
		}
		steps = steps[1:]
		next := path.Join(at, step)
		n := d.get(d.host, next)
		if n == nil || n.mode.Type() != fs.ModeSymlink || len(steps) == 0 && !follow {
			at = next
			continue
		}
		if links++; links > maxLinks {
			return "", nil, pathError(op, name, syscall.ELOOP)
		}
		if steps = append(strings.Split(n.content(), "/"), steps...); path.IsAbs(n.content()) {
			at = "/"
		}
	}
	return at, d.get(d.host, at), nil
}

// find is resolve for what has to exist.
func (d disk) find(op, name string, follow bool) (string, *node, error) {
	at, n, err := d.resolve(op, name, follow)
	if err == nil && n == nil {
		err = pathError(op, name, fs.ErrNotExist)
	}
	return at, n, err
}

func (d disk) file(name string) (*node, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	_, n, err := d.find("open", name, true)
	if err == nil && n.mode.IsDir() {
		err = pathError("open", name, syscall.EISDIR)
	}
	return n, err
}

func entryOf(name string, n *node) transfer.Entry {
	e := transfer.Entry{Exists: true, Name: path.Base(name), Mode: n.mode, Size: int64(len(n.content())), ModTime: n.modTime, Owner: n.owner}
	if n.mode.Type() == fs.ModeSymlink {
		e.Target = n.content()
	}
	return e
}

func (d disk) Stat(name string, follow bool) (transfer.Entry, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	_, n, err := d.find("stat", name, follow)
	if err != nil {
		return transfer.Entry{}, err
	}
	return entryOf(name, n), nil
}

func (d disk) List(dir string) ([]transfer.Entry, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	at, _, err := d.find("list", dir, true)
	if err != nil {
		return nil, err
	}
	var entries []transfer.Entry
	for name, n := range d.below(d.host, at) {
		if path.Dir(name) == at {
			entries = append(entries, entryOf(name, n))
		}
	}
	return entries, nil
}

func (d disk) Open(name string, offset int64) (io.ReadCloser, error) {
	n, err := d.file(name)
	if err != nil {
		return nil, err
	}
	data := n.content()
	return io.NopCloser(strings.NewReader(data[min(offset, int64(len(data))):])), nil
}

func (d disk) Create(name string, offset int64) (io.WriteCloser, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	find := d.find
	if offset == 0 {
		find = d.resolve
	}
	at, n, err := find("open", name, true)
	if err != nil {
		return nil, err
	}
	w := &fileWriter{disk: d, name: at}
	if n != nil {
		w.before = n.content()
	}
	if offset > 0 {
		w.content.WriteString(n.content()[:min(offset, int64(len(n.content())))])
	}
	d.set(d.host, at, &node{mode: 0o600, draft: w.content.String()})
	return w, nil
}

type fileWriter struct {
	disk    disk
	name    string
	content strings.Builder
	before  string // what the file held, of which the part past the writes stays
}

func (w *fileWriter) Write(p []byte) (int, error) {
	w.content.Write(p)
	return len(p), w.store(&node{draft: w.content.String()})
}

func (w *fileWriter) Close() error {
	w.content.WriteString(w.before[min(w.content.Len(), len(w.before)):])
	return w.store(&node{data: unique.Make(w.content.String())})
}

func (w *fileWriter) store(n *node) error {
	d := w.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.get(d.host, w.name) == nil {
		return pathError("write", w.name, fs.ErrNotExist)
	}
	n.mode, n.modTime = 0o600, time.Now()
	d.set(d.host, w.name, n)
	return nil
}

func (d disk) Do(c transfer.Step) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	op := string(c.Op)
	at, old, err := d.resolve(op, c.Path, c.Op == transfer.Chmod || c.Op == transfer.Chtimes || c.Op == transfer.Sync)
	makes := c.Op == transfer.Mkdir || c.Op == transfer.Symlink || c.Op == transfer.Link
	switch {
	case err != nil:
		return err
	case makes && old != nil:
		return pathError(op, c.Path, fs.ErrExist)
	case !makes && old == nil:
		return pathError(op, c.Path, fs.ErrNotExist)
	}
	var n *node
	switch c.Op {
	case transfer.Mkdir:
		n = &node{mode: fs.ModeDir | c.Mode, modTime: time.Now()}
	case transfer.Symlink:
		n = &node{mode: fs.ModeSymlink | 0o777, modTime: time.Now(), data: unique.Make(c.To)}
	case transfer.Link:
		if _, n, err = d.find(op, c.To, false); err != nil {
			return err
		}
	case transfer.KeepACL, transfer.Sync:
		return nil
	case transfer.Chown:
		n = new(*old)
		n.owner = c.Owner.Or(old.owner)
	case transfer.Chmod:
		n = new(*old)
		n.mode = old.mode.Type() | c.Mode
	case transfer.Chtimes:
		n = new(*old)
		n.modTime = c.ModTime
	case transfer.Rename:
		to, target, err := d.resolve(op, c.To, false)
		if err != nil || target != nil && target.mode.IsDir() {
			return cmp.Or(err, pathError(op, c.To, syscall.EISDIR))
		}
		d.set(d.host, to, old)
		if old.mode.IsDir() {
			d.moveBelow(at, to)
		}
	case transfer.Remove, transfer.RemoveDir:
		if len(d.below(d.host, at)) > 0 {
			return pathError(op, c.Path, syscall.ENOTEMPTY)
		}
	}
	d.set(d.host, at, n)
	return nil
}

// moveBelow moves all that is in one directory to another. The caller holds mu.
func (d disk) moveBelow(from, to string) {
	for name, n := range d.below(d.host, from) {
		d.set(d.host, name, nil)
		d.set(d.host, to+strings.TrimPrefix(name, from), n)
	}
}

func (d disk) MakeStagingDir(dir, _ string) (string, func(), error) {
	name := transfer.Join(dir, transfer.TempName())
	return name, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if at, _, err := d.find("remove", name, false); err == nil {
			for inside := range d.own[d.host] {
				if inside == at || strings.HasPrefix(inside, at+"/") {
					d.set(d.host, inside, nil)
				}
			}
		}
	}, d.Do(transfer.Step{Op: transfer.Mkdir, Path: name, Mode: transfer.PrivateDir})
}
