package transfer

import (
	"context"
	"crypto/sha256"
	"io"
	"io/fs"
	"time"

	"github.com/inhaul/inhaul/transport"
)

const (
	// Align divides every offset in a [Span].
	Align = 16 << 10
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
	// List returns the entries of each directory.
	List(ctx context.Context, dirs []string) ([][]Entry, error)
	// CanSum reports whether Sums works.
	CanSum() bool
	// Sums returns the checksum of each span.
	Sums(ctx context.Context, spans []Span) ([]Sum, error)
	// Read calls consume with the content of one span after another. A reader ends
	// with its span or its file, and consume reads it to the end or fails.
	Read(ctx context.Context, spans []Span, consume func(i int, r io.Reader) error) error

	// Stage returns a temporary path for each of paths, from which a rename to it is
	// atomic. Whatever is at those paths is removed when the Store closes. key is the
	// same for all transfers to one destination.
	Stage(ctx context.Context, paths []string, key string) ([]string, error)
	// Unstage removes the temporary paths, before any later call takes effect.
	Unstage(ctx context.Context) error
	// Put writes all of r to a file, from the span's offset on, creating it if that
	// is zero. The span's length is an estimate, or -1. Put may return before all is
	// stored. mode is what the file will be given later: a Store whose Chmod may be
	// refused creates the file with it.
	Put(ctx context.Context, to Span, mode fs.FileMode, r io.Reader) error
	// Flush waits until all that was put is stored.
	Flush(ctx context.Context) error
	// Apply takes steps that do not depend on each other. It tries them all even if
	// some fail with an [*fs.PathError], and returns one of those errors.
	Apply(ctx context.Context, steps []Step) error

	// Close removes the temporary paths. If ctx has ended, it takes only as long as a
	// command may take to stop.
	Close(ctx context.Context)
}

// An Expecter is a Store that can prepare if it is told how much content will move.
type Expecter interface {
	Expect(ctx context.Context, files int, bytes int64)
}

// Accounts is a Store that knows the names of its users and groups.
type Accounts interface {
	// UserID and GroupID return false for a name that is not known.
	UserID(ctx context.Context, name string) (int, bool, error)
	GroupID(ctx context.Context, name string) (int, bool, error)
}

// A Validator is a Store that can run [transport.Upload.ValidateWith].
type Validator interface {
	// Validate runs command on each path, and returns [Rejection] for the first that fails.
	Validate(ctx context.Context, command string, paths []string) error
}

// A Resolver is a Store that knows no inodes, and can say where a path leads instead.
type Resolver interface {
	RealPath(ctx context.Context, path string) (string, error)
}

// A BlockSummer is a Store on which Sums would be slow for many small spans.
type BlockSummer interface {
	// BlockSums returns the checksum of every [Align] bytes of span. It may use paths
	// that start with scratch, which is in a staging directory.
	BlockSums(ctx context.Context, span Span, scratch string) ([]Sum, error)
}

// A Diagnoser is a Store that can say, after Close, what the host was blocked on
// when a limit fired. It returns nil if it does not know.
type Diagnoser interface {
	Diagnosis() *transport.Diagnosis
}

// An Entry describes a file.
type Entry struct {
	Exists  bool
	Name    string // set by List
	Mode    fs.FileMode
	Size    int64
	ModTime time.Time // zero if unknown
	Target  string    // of a symbolic link; empty if it cannot be read
	Owner   Owner

	// Device and Inode identify the file. They are zero if unknown.
	Device, Inode uint64
	// ChangeTime is the inode's time of change, in any format. It is empty unless it
	// is finer than a second, so two that are equal show that nothing was written between them.
	ChangeTime string
}

// An Owner is a file's user and group. In a [Step], -1 leaves one as it is.
type Owner struct{ UID, GID int }

func (e Entry) isDir() bool  { return e.Exists && e.Mode.IsDir() }
func (e Entry) isFile() bool { return e.Exists && e.Mode.IsRegular() }
func (e Entry) isLink() bool { return e.Exists && e.Mode.Type() == fs.ModeSymlink }

// sameFile reports whether e and other are known to describe one file. The time tells
// apart those on two machines that have the same numbers.
func (e Entry) sameFile(other Entry) bool {
	return e.Inode != 0 && e.Inode == other.Inode && e.Device == other.Device && e.ModTime.Unix() == other.ModTime.Unix()
}

// anyOwner asks for no user and no group.
func anyOwner() Owner { return Owner{-1, -1} }

// Or returns o, with other's parts in place of those that are -1.
func (o Owner) Or(other Owner) Owner {
	if o.UID < 0 {
		o.UID = other.UID
	}
	if o.GID < 0 {
		o.GID = other.GID
	}
	return o
}

// satisfies reports whether o has the parts of want that are not -1.
func (o Owner) satisfies(want Owner) bool {
	return (want.UID < 0 || o.UID == want.UID) && (want.GID < 0 || o.GID == want.GID)
}

// A Span is a range of bytes in a file.
type Span struct {
	Path           string
	Offset, Length int64
	// Whole says that the span is all of the file as far as is known, so that Sums
	// may read the file to its end.
	Whole bool
	// Unsized says that Length is only a limit. The file may give little at a time and
	// has to be read in order, as those in /proc do.
	Unsized bool
}

// A Sum is a SHA-256 checksum.
type Sum = [sha256.Size]byte

// An Op is what a [Step] does. It is also the Op of the step's [*fs.PathError].
type Op string

// The operations.
const (
	Mkdir     Op = "mkdir"   // make the directory Path with Mode, and any setgid bit that it inherits
	Symlink   Op = "symlink" // make Path a link to To
	Chown     Op = "chown"   // give Path to Owner, without following it if Mode says that it is a link
	Chmod     Op = "chmod"   // give Path its Mode
	Chtimes   Op = "chtimes" // give Path its ModTime
	Rename    Op = "rename"  // move Path over To, which is not a directory; Path may be one if To is absent
	Remove    Op = "remove"  // remove Path, which is not a directory, if it exists
	RemoveDir Op = "rmdir"   // remove the empty directory Path
	Link      Op = "link"    // make Path a hard link to the file To, or else a copy with its mode and time
	Copy      Op = "copy"    // append to Path, which has Offset bytes, the next Length bytes of the file To
	KeepACL   Op = "acl"     // give the staged file Path the ACL and security label of To, which it will replace
	Sync      Op = "sync"    // flush the file or directory Path to disk
)

// A Step is one atomic change to a Store.
type Step struct {
	Op       Op
	Path, To string
	Mode     fs.FileMode
	ModTime  time.Time
	Owner    Owner

	Offset, Length int64
}

// modeBits are the bits of a mode that chmod sets.
const modeBits = fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky
