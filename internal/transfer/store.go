package transfer

import (
	"context"
	"crypto/sha256"
	"io"
	"io/fs"
	"strings"
	"time"
)

const (
	// Align divides every offset in a [Span].
	Align = 1 << 20
	// MaxInFlight is the most that a Store may have taken from Put's reader and not yet stored.
	MaxInFlight = 15 << 20
	// MaxEntries is the most names that a tree may have, which bounds a host's endless listing.
	MaxEntries = 1 << 20
)

// A Store is the files at one end of a transfer. Its paths have forward slashes.
// Its errors are an [*fs.PathError] where a file is at fault, and otherwise a
// [*transport.Error]. Sums may be called while another method runs.
type Store interface {
	// Stat describes each path. One that does not exist gets the zero Entry.
	Stat(ctx context.Context, paths []string, follow bool) ([]Entry, error)
	// List returns what each directory holds.
	List(ctx context.Context, dirs []string) ([][]Entry, error)
	// CanSum reports whether Sums works.
	CanSum() bool
	// Sums returns the checksum of each span.
	Sums(ctx context.Context, spans []Span) ([]Sum, error)
	// Read calls each with the content of one span after another. A reader ends
	// with its span or its file, and each reads it to the end or fails.
	Read(ctx context.Context, spans []Span, each func(i int, r io.Reader) error) error

	// Stage makes a private directory in each of dirs, and returns their paths. They
	// go with all that they hold when the Store closes, if not before. key is
	// the same for transfers to one destination.
	Stage(ctx context.Context, dirs []string, key string) ([]string, error)
	// Unstage removes the stages now.
	Unstage(ctx context.Context) error
	// Put writes all of r to a file, from the span's offset on, creating it if that
	// is zero. The span's length is a guess. It may return before all is stored.
	Put(ctx context.Context, to Span, r io.Reader) error
	// Flush waits until all that was put is stored.
	Flush(ctx context.Context) error
	// Apply makes steps that do not depend on each other.
	Apply(ctx context.Context, steps []Step) error

	// Close removes the stages. If ctx has ended, it takes only as long as a
	// command may take to stop.
	Close(ctx context.Context)
}

// An Expecter is a Store that gains by knowing early how many bytes are to move.
type Expecter interface {
	Expect(ctx context.Context, coming int64)
}

// An Entry describes a file.
type Entry struct {
	Exists  bool
	Name    string // set by List
	Mode    fs.FileMode
	Size    int64
	ModTime time.Time // zero if unknown
	Target  string    // of a symbolic link
	Owner   Owner
}

// An Owner is a file's user and group.
type Owner struct{ UID, GID int }

func (e Entry) isDir() bool  { return e.Exists && e.Mode.IsDir() }
func (e Entry) isFile() bool { return e.Exists && e.Mode.IsRegular() }
func (e Entry) isLink() bool { return e.Exists && e.Mode.Type() == fs.ModeSymlink }

// A Span is a part of a file.
type Span struct {
	Path           string
	Offset, Length int64
	// Whole says that the span is all of the file as far as is known, so that Sums
	// may take the file as it finds it.
	Whole bool
	// Unsized says that Length is only a limit, and that the file may give little at
	// a time and has to be read in order, as those in /proc do.
	Unsized bool
}

// A Sum is a SHA-256 checksum.
type Sum = [sha256.Size]byte

// A Op is a sort of [Step].
type Op string

// The verbs.
const (
	Mkdir   Op = "mkdir"   // make the directory Path with Mode
	Symlink Op = "symlink" // make Path a link to To
	Chown   Op = "chown"   // give Path to Owner, as far as that is allowed
	Chmod   Op = "chmod"   // give Path its Mode
	Chtimes Op = "chtimes" // give Path its ModTime
	Rename  Op = "rename"  // move Path over To, which is not a directory
	Remove  Op = "remove"  // remove the file or empty directory Path, if it can be
)

// A Step is one step that a Store takes at once or not at all.
type Step struct {
	Op       Op
	Path, To string
	Mode     fs.FileMode
	ModTime  time.Time
	Owner    Owner
}

// modeBits are the bits of a mode that chmod sets.
const modeBits = fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky

// Split returns the directory that holds path, and its name there. Unlike package
// path it leaves ".." alone, whose meaning depends on symbolic links.
func Split(path string) (dir, name string) {
	i := strings.LastIndexByte(path, '/')
	if i < 0 {
		return ".", path
	}
	return trimSlashes(path[:i+1]), path[i+1:]
}

// Join returns the path of name in dir.
func Join(dir, name string) string {
	switch {
	case name == "":
		return dir
	case dir == "." || dir == "":
		return name
	}
	return strings.TrimSuffix(dir, "/") + "/" + name
}

func trimSlashes(path string) string {
	if trimmed := strings.TrimRight(path, "/"); trimmed != "" || path == "" {
		return trimmed
	}
	return "/"
}
