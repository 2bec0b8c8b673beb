package runner

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"strings"
	"syscall"

	"github.com/inhaul/inhaul/internal/remote/hostfs"
)

// WriteFile gives the named file this content and mode, by an [Upload]: the file is as
// it was or whole. It follows symbolic links. A zero mode keeps that of the old file,
// or else is 0644.
func (f *FS) WriteFile(name string, data []byte, mode fs.FileMode) error {
	// An upload that meets a dead mount gives no diagnosis, and a command does.
	c := fsCall{f, "write", name}
	old, err := c.stat(hostfs.Lstat)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	} else if err == nil && old.IsDir() {
		return c.failed(syscall.EISDIR)
	}
	_, err = f.runner.Upload(f.ctx, f.host, Upload{
		Reader: bytes.NewReader(data), Remote: f.path(name), Mode: mode, BecomeUser: f.user, Limits: f.limits,
		FollowLink: old != nil && old.Mode().Type() == fs.ModeSymlink, // only then, as not every driver has it
	})
	return err
}

// Mkdir makes a directory with this mode, whatever the umask is.
func (f *FS) Mkdir(name string, mode fs.FileMode) error {
	return fsCall{f, "mkdir", name}.changeWithMode(hostfs.Mkdir, mode)
}

// MkdirAll is like Mkdir, and also makes the missing directories that lead to name, the
// FS's own included. A directory that exists is left as it is.
func (f *FS) MkdirAll(name string, mode fs.FileMode) error {
	return fsCall{f, "mkdir", name}.changeWithMode(hostfs.MkdirAll, mode)
}

// Chmod sets the permissions, and the setuid, setgid and sticky bits. It follows symbolic links.
func (f *FS) Chmod(name string, mode fs.FileMode) error {
	return fsCall{f, "chmod", name}.changeWithMode(hostfs.Chmod, mode)
}

// Chown sets the owner and the group, each a name or a number; an empty one is left as
// it is. It follows symbolic links.
func (f *FS) Chown(name, user, group string) error {
	c := fsCall{f, "chown", name}
	switch {
	case user == "" && group == "":
		return c.refuse("the user and the group are both empty")
	case strings.ContainsAny(user+group, ":/\n\x00") || strings.HasPrefix(user, "-") || strings.HasPrefix(group, "-"):
		return c.refuse("a user or a group cannot start with a dash, or have a colon, a slash, a newline or a NUL byte")
	}
	return c.change(hostfs.Chown, user, group)
}

// Remove removes a file, a symbolic link or an empty directory.
func (f *FS) Remove(name string) error {
	c := fsCall{f, "remove", name}
	if err := c.checkEntry(); err != nil {
		return err
	}
	return c.change(hostfs.Remove)
}

// RemoveAll removes name and all that is below it, and follows no symbolic link there.
// It is no error if nothing has the name. Since a large tree takes long, the idle limit
// has no default once the removing has begun.
func (f *FS) RemoveAll(name string) error {
	c := fsCall{f, "remove", name}
	if err := c.checkEntry(); err != nil {
		return err
	}
	if _, err := c.stat(hostfs.Lstat); hostfs.Absent(err) {
		return nil
	} else if err != nil {
		return err
	}
	return c.change(hostfs.RemoveAll)
}

// Rename gives a file or a directory a new name, atomically. It replaces a file or a
// symbolic link there, but not a directory, nor a file with a link that leads to it. It
// does not copy to another file system.
func (f *FS) Rename(oldName, newName string) error {
	c := fsCall{f, "rename", oldName}
	if err := cmp.Or(c.checkEntry(), fsCall{f, "rename", newName}.checkEntry()); err != nil {
		return err
	}
	return c.change(hostfs.Rename, f.path(newName))
}

// Symlink makes name a symbolic link to target, which is stored as it is. Unlike
// [os.Symlink] it replaces a link that is there, atomically: name always leads to the old
// target or the new. Anything else there gives [fs.ErrExist].
func (f *FS) Symlink(target, name string) error {
	c := fsCall{f, "symlink", name}
	if err := c.checkEntry(); err != nil {
		return err
	}
	if target == "" || strings.Contains(target, "\x00") {
		return c.refuse("the target is empty or has a NUL byte")
	}
	return c.change(hostfs.Symlink, target)
}

// checkEntry is check for a call that would remove or replace what it names.
func (c fsCall) checkEntry() error {
	if c.name == "." {
		return c.refuse("the directory of the FS cannot be removed or replaced through it")
	}
	return c.check()
}

func (c fsCall) changeWithMode(verb hostfs.Verb, mode fs.FileMode) error {
	// The type is let through, so that a mode from Stat can be given as it is.
	if mode&^(fs.ModeType|fs.ModePerm|fs.ModeSetuid|fs.ModeSetgid|fs.ModeSticky) != 0 {
		return c.refuse("the mode has bits other than permissions, fs.ModeSetuid, fs.ModeSetgid and fs.ModeSticky")
	}
	return c.change(verb, hostfs.FormatMode(mode))
}

func (c fsCall) change(verb hostfs.Verb, operands ...string) error {
	_, err := c.ask(verb, operands...)
	return err
}
