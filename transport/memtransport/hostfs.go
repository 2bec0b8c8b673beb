package memtransport

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unique"

	"github.com/inhaul/inhaul/internal/remote/hostfs"
)

// serveFiles does what the script of package hostfs does.
func (f *Fleet) serveFiles(_ context.Context, p *Process) (int, error) {
	req, ok := hostfs.RequestOf(p.Command)
	if !ok {
		return 0, errors.New("memtransport: the command is not a request about files")
	}
	for _, a := range (disk{&f.files, p.Host.Name}).answer(req) {
		if e, ok := errors.AsType[*fs.PathError](a.Err); ok {
			a.Err = e.Err
		}
		if _, err := io.WriteString(p.Stdout, req.FormatAnswer(a)); err != nil {
			return 0, err
		}
	}
	return 0, nil
}

// answer carries out req as one step. It takes mu, which the methods below expect to be held.
func (d disk) answer(req hostfs.Request) []hostfs.Answer {
	name, rest := req.Operands[0], slices.Concat(req.Operands[1:], []string{"", ""})
	if req.Verb == hostfs.Chown {
		return []hostfs.Answer{{Err: d.chown(name, rest[0], rest[1])}}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	switch req.Verb {
	case hostfs.List:
		var answers []hostfs.Answer
		for _, dir := range req.Operands {
			answers = append(answers, d.listing(dir))
		}
		return answers
	case hostfs.Stat, hostfs.Lstat, hostfs.ReadLink, hostfs.Open, hostfs.Blocks:
		return d.read(req.Verb, name, rest[0], rest[1])
	}
	return []hostfs.Answer{{Err: d.change(req.Verb, name, rest[0])}}
}

func (d disk) describe(name string, n *node) []byte {
	r := hostfs.Record{Name: name, Mode: n.mode, Size: int64(len(n.content())), ModTime: n.modTime.Unix()}
	r.UID, r.User = int64(n.owner.UID), d.accountName("/etc/passwd", n.owner.UID)
	r.GID, r.Group = int64(n.owner.GID), d.accountName("/etc/group", n.owner.GID)
	// Fake time stands still, so the content is all that tells a file from its replacement.
	r.Inode = fmt.Sprint(crc32.ChecksumIEEE([]byte(n.content())))
	return []byte(r.String())
}

func (d disk) listing(dir string) hostfs.Answer {
	at, _, err := d.find("readdir", dir+"/.", true)
	if err != nil {
		return hostfs.Answer{Err: err}
	}
	var a hostfs.Answer
	for name, n := range d.below(d.host, at) {
		if path.Dir(name) == at {
			a.Output = append(a.Output, d.describe(path.Base(name), n)...)
		}
	}
	return a
}

func (d disk) read(verb hostfs.Verb, name, first, second string) []hostfs.Answer {
	_, n, err := d.find(string(verb), name, verb != hostfs.Lstat && verb != hostfs.ReadLink)
	if err != nil {
		return []hostfs.Answer{{Err: err}}
	}
	record, content := hostfs.Answer{Output: d.describe(".", n)}, n.content()
	a, _ := strconv.Atoi(first)
	b, _ := strconv.Atoi(second)
	switch verb {
	case hostfs.ReadLink:
		if n.mode.Type() != fs.ModeSymlink {
			return []hostfs.Answer{{Err: syscall.EINVAL}}
		}
		return []hostfs.Answer{{Output: []byte(content)}}
	case hostfs.Open:
		if len(strconv.Itoa(len(content))) > a {
			content = ""
		}
		return []hostfs.Answer{record, {Output: []byte(content)}}
	case hostfs.Blocks:
		return []hostfs.Answer{{Output: []byte(content[min(a*hostfs.BlockSize, len(content)):min((a+b)*hostfs.BlockSize, len(content))])}, record}
	}
	return []hostfs.Answer{record}
}

func (d disk) change(verb hostfs.Verb, name, first string) error {
	mode, _ := hostfs.ParseMode(first) // for the verbs that have one
	if verb == hostfs.MkdirAll {
		return d.makeAll(name, mode)
	}
	at, old, err := d.resolve(string(verb), name, verb == hostfs.Chmod)
	switch {
	case err != nil:
		return err
	case verb == hostfs.Mkdir && old == nil:
		d.set(d.host, at, &node{mode: fs.ModeDir | mode, modTime: time.Now()})
	case verb == hostfs.Symlink && (old == nil || old.mode.Type() == fs.ModeSymlink):
		d.set(d.host, at, &node{mode: fs.ModeSymlink | 0o777, modTime: time.Now(), data: unique.Make(first)})
	case verb == hostfs.Mkdir, verb == hostfs.Symlink:
		return syscall.EEXIST
	case old == nil:
		return syscall.ENOENT
	case verb == hostfs.Chmod:
		changed := *old
		changed.mode = old.mode.Type() | mode
		d.set(d.host, at, &changed)
	case verb == hostfs.Rename:
		return d.rename(at, old, first)
	case verb == hostfs.Remove && len(d.below(d.host, at)) > 0:
		return syscall.ENOTEMPTY
	case verb == hostfs.Remove, verb == hostfs.RemoveAll:
		for inside := range d.below(d.host, at) {
			d.set(d.host, inside, nil)
		}
		d.set(d.host, at, nil)
	default:
		return fmt.Errorf("memtransport does not know the verb %q", verb)
	}
	return nil
}

func (d disk) makeAll(name string, mode fs.FileMode) error {
	if _, n, err := d.find("mkdir", name, true); err == nil && n.mode.IsDir() {
		return nil
	} else if err == nil {
		return syscall.ENOTDIR
	}
	if parent := name[:max(strings.LastIndexByte(name, '/'), 0)]; parent != "" {
		if err := d.makeAll(parent, mode); err != nil {
			return err
		}
	}
	err := d.change(hostfs.Mkdir, name, hostfs.FormatMode(mode))
	if _, n, _ := d.resolve("mkdir", name, true); n != nil && n.mode.IsDir() {
		return nil // name may end in a dot
	}
	return err
}

func (d disk) rename(from string, moved *node, newName string) error {
	to, replaced, err := d.resolve("rename", newName, false)
	leadsTo, _, _ := d.find("rename", from, true)
	switch {
	case err != nil:
		return err
	case replaced != nil && replaced.mode.IsDir():
		return syscall.EEXIST
	case from == to:
		return nil
	case strings.HasPrefix(to, from+"/"), replaced != nil && leadsTo == to:
		return syscall.EINVAL
	case replaced != nil && moved.mode.IsDir():
		return syscall.ENOTDIR
	}
	d.moveBelow(from, to)
	d.set(d.host, from, nil)
	d.set(d.host, to, moved)
	return nil
}
