package runner

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/inhaul/inhaul/internal/remote/hostfs"
	"github.com/inhaul/inhaul/transport"
)

// The host sends a file whole if its size has at most this many digits.
const (
	openDigits     = 6
	readFileDigits = 8
)

// A FileOwner is what the Sys method of an [FS]'s [fs.FileInfo] returns.
type FileOwner struct {
	// User and Group are empty if the host has no name for the number.
	User, Group string
	UID, GID    int64
}

// Stat describes the named file, following symbolic links. Times are in whole seconds.
func (f *FS) Stat(name string) (fs.FileInfo, error) { return fsCall{f, "stat", name}.stat(hostfs.Stat) }

// Lstat is like Stat, but describes a symbolic link itself.
func (f *FS) Lstat(name string) (fs.FileInfo, error) {
	return fsCall{f, "lstat", name}.stat(hostfs.Lstat)
}

// ReadLink returns the target of a symbolic link.
func (f *FS) ReadLink(name string) (string, error) {
	outputs, err := fsCall{f, "readlink", name}.ask(hostfs.ReadLink)
	if err != nil {
		return "", err
	}
	return string(outputs[0]), nil
}

// ReadDir lists a directory, sorted by name, in one command. The entries' Info costs nothing more.
func (f *FS) ReadDir(name string) ([]fs.DirEntry, error) {
	c := fsCall{f, "readdir", name}
	outputs, err := c.ask(hostfs.List)
	if err != nil {
		return nil, err
	}
	return c.entries(outputs[0])
}

// ReadFile returns the content of a regular file, in one command. A file of 100 MB or
// more gives [transport.ErrTooLarge]: use Open or [Runner.Download] for it.
func (f *FS) ReadFile(name string) ([]byte, error) {
	file, err := fsCall{f, "open", name}.open(readFileDigits)
	switch {
	case err != nil:
		return nil, err
	case !file.info.Mode().IsRegular():
		return nil, file.notRegular()
	case !file.whole:
		return nil, file.call.failed(fmt.Errorf("%w of 100 MB for ReadFile; use Open or Download", transport.ErrTooLarge))
	}
	return file.piece, nil
}

// Open opens a file for reading. The result is also an [io.Seeker], an [io.ReaderAt]
// and an [fs.ReadDirFile]. A file under 1 MB arrives whole, in one command. A larger
// one is read in pieces, and reading fails if its size, time or inode changes meanwhile.
func (f *FS) Open(name string) (fs.File, error) {
	file, err := fsCall{f, "open", name}.open(openDigits)
	if err != nil {
		return nil, err
	}
	return file, nil
}

func (c fsCall) open(digits int) (*hostFile, error) {
	outputs, err := c.ask(hostfs.Open, strconv.Itoa(digits))
	if err != nil {
		return nil, err
	}
	info, err := c.info(outputs[0])
	if err != nil {
		return nil, err
	}
	c.op = "read"
	return &hostFile{call: c, info: info, piece: outputs[1], whole: len(strconv.FormatInt(info.Size(), 10)) <= digits}, nil
}

func (c fsCall) stat(verb hostfs.Verb) (fs.FileInfo, error) {
	outputs, err := c.ask(verb)
	if err != nil {
		return nil, err
	}
	info, err := c.info(outputs[0])
	if err != nil {
		return nil, err
	}
	return info, nil
}

// info reads the one record in output.
func (c fsCall) info(output []byte) (hostFileInfo, error) {
	records, err := hostfs.ParseRecords(output)
	if err == nil && len(records) != 1 {
		err = fmt.Errorf("the host described %d files in place of one", len(records))
	}
	if err != nil {
		return hostFileInfo{}, c.newError(transport.ErrProtocol, err)
	}
	records[0].Name = path.Base(c.name)
	return hostFileInfo{records[0]}, nil
}

// entries reads a listing.
func (c fsCall) entries(output []byte) ([]fs.DirEntry, error) {
	records, err := hostfs.ParseRecords(output)
	if slices.ContainsFunc(records, func(r hostfs.Record) bool { return r.Name == "." }) {
		err = errors.New("the host listed a directory as an entry of itself")
	}
	if err != nil {
		return nil, c.newError(transport.ErrProtocol, err)
	}
	slices.SortFunc(records, func(a, b hostfs.Record) int { return strings.Compare(a.Name, b.Name) })
	// A file whose name is that of a pattern may be listed twice.
	records = slices.CompactFunc(records, func(a, b hostfs.Record) bool { return a.Name == b.Name })
	return convertAll(records, func(r hostfs.Record) fs.DirEntry { return fs.FileInfoToDirEntry(hostFileInfo{r}) }), nil
}

func (f *hostFile) notRegular() error {
	if f.info.IsDir() {
		return f.call.failed(syscall.EISDIR)
	}
	return f.call.failed(errors.New("is not a regular file"))
}

type hostFileInfo struct{ record hostfs.Record }

func (i hostFileInfo) Name() string       { return i.record.Name }
func (i hostFileInfo) Size() int64        { return i.record.Size }
func (i hostFileInfo) Mode() fs.FileMode  { return i.record.Mode }
func (i hostFileInfo) ModTime() time.Time { return time.Unix(i.record.ModTime, 0) }
func (i hostFileInfo) IsDir() bool        { return i.record.Mode.IsDir() }
func (i hostFileInfo) String() string     { return fs.FormatFileInfo(i) }
func (i hostFileInfo) Sys() any {
	return FileOwner{User: i.record.User, Group: i.record.Group, UID: i.record.UID, GID: i.record.GID}
}
