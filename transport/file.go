package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/transfer/exclude"
)

// A Transferer is a [Conn] that moves files by itself. Over any other Conn the
// runner moves them with commands for the host's sh.
//
// Both methods report their phases with [Enter], the last being [PhaseTransfer],
// and return within Limits.Grace plus [Settle] once ctx ends. Of the other limits
// they apply LostAfter. They call Progress at every sign of life, even if its
// figures are the same, for the runner's stall limit rests on that.
//
// An error's effect is [NotStarted] if nothing was written and no stream was used,
// so that the runner may try again; [Unknown] if files were being put in place; and
// otherwise [Stopped].
type Transferer interface {
	Upload(ctx context.Context, up Upload) (TransferResult, error)
	Download(ctx context.Context, down Download) (TransferResult, error)
}

// An Upload is a file or a tree to put on a host. Each file at the destination
// is either as it was or whole; what the source lacks is left alone, unless
// Delete is set. A driver is given the fields from KeepMode to Diff only if it
// declares them; see [Upload.Needs].
type Upload struct {
	// Local is the path of a file or a directory on this machine, or in FS. It is
	// followed if it is a symbolic link; links inside a directory stay links.
	Local string
	// FS, if set, is read in place of this machine's files. An empty Local is all of it.
	FS fs.FS `json:"-"`
	// Reader is the content of one file, in place of Local and FS. The file is
	// put in place only once Reader has returned io.EOF.
	Reader io.Reader `json:"-"`

	// Remote is the path that the file or directory gets. If it ends in a slash,
	// the source goes into that directory under its own name. It is never
	// expanded, not even "~/"; a relative one starts where commands do.
	Remote string
	// Parents makes the directories that lead to Remote, if they are missing.
	Parents bool
	// Mode is given to every file. Zero means the source's; or if that has none,
	// the mode of the file that is replaced, or else 0644.
	Mode fs.FileMode

	// KeepMode leaves every file and directory that is there with the mode that it
	// has. Mode, or the source's, is then only for new ones.
	KeepMode bool
	// Owner and Group, each a name on the host or a number, are given to every file,
	// link and directory, but for a Remote directory that exists and for Parents.
	// Empty means that of the file replaced, or else the user's.
	Owner, Group string
	// ValidateWith is a command for the host's sh, such as "visudo -cf %s". It is run on
	// each file with new content before any is put in place, with %s standing for the
	// staged file as one word, and %% for a percent sign. A status other than zero
	// fails the upload with [ErrRejected].
	ValidateWith string
	// Backup keeps each file or link that is replaced or deleted under its name with
	// "~" added, in place of an earlier backup. Delete then spares such names.
	Backup bool
	// FollowLink writes to what Remote leads to if it is a symbolic link, which is
	// otherwise replaced. Links inside a tree are never followed.
	FollowLink bool
	// Sync flushes each file to disk before it is put in place, and its directory after.
	Sync bool

	// Delete removes from a destination directory what the source lacks, once all else
	// is in place. It follows no link, and spares what Exclude matches.
	Delete bool
	// DeleteAnyway lets Delete go ahead though the source is empty or the destination
	// is the root directory, which are otherwise refused.
	DeleteAnyway bool
	// Exclude leaves out the paths in a tree that match, as rsync's --exclude does:
	// "*.log" matches at any depth, "/cache" only at the top, "tmp/" only directories,
	// and "**" matches slashes too.
	Exclude []string

	// DryRun writes nothing and runs no ValidateWith. The result's Changed, Files,
	// Unchanged and Changes are those that a real run would give.
	DryRun bool
	// Diff fills in [Change.Diff]. It shows the content of files, secret or not.
	Diff bool

	// BecomeUser writes as this user, as in [Command].
	BecomeUser string
	// MaxBytes is the most that the source may hold in all. Zero means no limit.
	MaxBytes int64
	// Progress is told how far the transfer is. The runner calls it from one
	// goroutine at a time, at most ten times a second and once at the end.
	Progress func(Progress) `json:"-"`
	// Limits overrides the runner's limits for this transfer.
	Limits Limits
	// Sharing is for drivers. The runner sets it from its multiplexing policy.
	Sharing Sharing `json:"-"`
}

// A Download is a file or a tree to fetch from a host. Each file at the destination
// is either as it was or whole, and nothing that the host says makes it write
// anywhere else.
type Download struct {
	// Remote is the path of a file or a directory. It is followed if it is a
	// symbolic link; links inside a directory stay links.
	Remote string

	// Local is the path that the file or directory gets on this machine. If it
	// ends in a slash, the source goes into that directory under its own name.
	Local string
	// Writer receives the content of one file, in place of Local. After an error
	// it may have received a part, or bytes that failed the checksum.
	Writer io.Writer `json:"-"`
	// Parents makes the directories that lead to Local, if they are missing.
	Parents bool
	// Mode is given to every file. Zero means the source's, without its setuid,
	// setgid and sticky bits.
	Mode fs.FileMode
	// AnyLinks accepts symbolic links that lead out of the tree, which are
	// otherwise an error. Nothing is written through them either way.
	AnyLinks bool

	// These are as in [Upload], for the files on this machine. They exclude Writer.
	KeepMode, Backup, FollowLink, Sync bool
	Delete, DeleteAnyway               bool
	Exclude                            []string
	DryRun, Diff                       bool

	// BecomeUser reads as this user, as in [Command].
	BecomeUser string
	// MaxBytes, Progress, Limits and Sharing are as in [Upload].
	MaxBytes int64
	Progress func(Progress) `json:"-"`
	Limits   Limits
	Sharing  Sharing `json:"-"`
}

// Sharing says how much of a connection a transfer may take.
type Sharing struct {
	// KeepSession is as in [Command].
	KeepSession time.Duration
	// Channels is the most channels that may carry one file. Zero leaves it to the driver.
	Channels int
}

// Progress says how far a transfer is.
type Progress struct {
	// Path is the host's name for the file that is moving, if one is.
	Path string
	// Bytes of Total are done, counting what did not have to move. Total is -1
	// while it is not known.
	Bytes, Total int64
}

// A TransferResult is what a transfer did. It is filled as far as known, error or not.
type TransferResult struct {
	// Changed says that content, a mode, an owner, a link or a directory at the
	// destination is known not to be as it was. After an error whose effect is
	// [Unknown], more may have changed.
	Changed bool
	// Files is how many files and links were put in place, and Unchanged how many
	// had the right content already.
	Files, Unchanged int
	// Bytes is how much content moved, and Resumed how much did not have to
	// because an interrupted transfer had left it.
	Bytes, Resumed int64
	// Reused is how much of large files was taken from the versions that they replace.
	Reused int64 `json:",omitempty"`
	// Changes lists the paths that changed. It is nil if none did, or if the driver
	// lacks [CanChanges]. Read it with [Changes.All].
	Changes *Changes `json:",omitempty"`
	// Verified says that all content has the same SHA-256 at both ends. It is
	// false where the host has no tool for that.
	Verified bool
	// NotSet is what the host refused to give some file or directory, of the attributes
	// that are copied or kept by default. One that was asked for is an error instead.
	NotSet Attributes `json:",omitempty"`
	// Duration is how long the call took, queueing and connecting included.
	Duration time.Duration
}

// ErrTooLarge is wrapped by the [ErrFile] error of a transfer that passes its MaxBytes.
var ErrTooLarge = errors.New("over the size limit")

// ErrRejected is wrapped by the [ErrFile] error of an upload whose ValidateWith failed.
var ErrRejected = errors.New("the validation command rejected it")

// Validate reports why u cannot be carried out.
func (u Upload) Validate() error {
	switch {
	case u.Reader != nil && (u.Local != "" || u.FS != nil):
		return errors.New("the upload has both a Reader and a Local path or FS")
	case u.Reader == nil && u.Local == "" && u.FS == nil:
		return errors.New("the upload has no source: set Local, FS or Reader")
	case u.FS != nil && u.Local != "" && !fs.ValidPath(u.Local):
		return fmt.Errorf("%q is not a path in an fs.FS, which has no leading or trailing slash and no dots", u.Local)
	case u.Reader != nil && strings.HasSuffix(u.Remote, "/"):
		return fmt.Errorf("the Remote path %q is a directory, and a Reader has no name to take there", u.Remote)
	case u.Reader != nil && (u.Delete || len(u.Exclude) > 0):
		return errors.New("the upload has a Reader, which is one file, and Delete or Exclude, which are for trees")
	case u.ValidateWith != "" && !strings.Contains(strings.ReplaceAll(u.ValidateWith, "%%", ""), "%s"):
		return fmt.Errorf("the validation command %q has no %%s to stand for the file", u.ValidateWith)
	case hasNUL(u.ValidateWith):
		return errors.New("the validation command has a NUL byte")
	}
	return cmp.Or(
		validateTransfer(u.Local, u.Remote, u.BecomeUser, u.Mode, u.MaxBytes), validateMirror(u.Delete, u.DeleteAnyway, u.Exclude),
		validateAccount("owner", u.Owner), validateAccount("group", u.Group), u.Limits.Validate(),
	)
}

// Validate reports why d cannot be carried out.
func (d Download) Validate() error {
	switch {
	case d.Writer != nil && d.Local != "":
		return errors.New("the download has both a Writer and a Local path")
	case d.Writer == nil && d.Local == "":
		return errors.New("the download has no destination: set Local or Writer")
	case d.Writer != nil && len(d.Needs()) > 0:
		return fmt.Errorf("the download has a Writer, and %s needs a Local path", d.Needs()[0])
	}
	return cmp.Or(
		validateTransfer(d.Local, d.Remote, d.BecomeUser, d.Mode, d.MaxBytes), validateMirror(d.Delete, d.DeleteAnyway, d.Exclude),
		d.Limits.Validate(),
	)
}

func validateMirror(deletes, anyway bool, patterns []string) error {
	if anyway && !deletes {
		return errors.New("DeleteAnyway is set without Delete")
	}
	_, err := exclude.Compile(patterns)
	return err
}

func validateAccount(what, name string) error {
	if strings.ContainsAny(name, ":\n\x00") || strings.HasPrefix(name, "-") {
		return fmt.Errorf("the %s %q is not one name or number", what, name)
	}
	return nil
}

func validateTransfer(local, remote, user string, mode fs.FileMode, maxBytes int64) error {
	switch {
	case remote == "":
		return errors.New("the Remote path is empty")
	case hasNUL(local) || hasNUL(remote):
		return errors.New("a path has a NUL byte")
	case hasNUL(user):
		return errors.New("the become user has a NUL byte")
	case mode&^(fs.ModePerm|fs.ModeSetuid|fs.ModeSetgid|fs.ModeSticky) != 0:
		return fmt.Errorf("the mode %#o has bits other than permissions, fs.ModeSetuid, fs.ModeSetgid and fs.ModeSticky", uint32(mode))
	case maxBytes < 0:
		return fmt.Errorf("the size limit is negative (%d); zero means no limit", maxBytes)
	}
	return nil
}
