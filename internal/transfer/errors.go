package transfer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/transport"
)

var errPartialTaken = errors.New("another transfer took over the partial file")

func pathError(op, path string, cause error) error {
	return &fs.PathError{Op: op, Path: path, Err: cause}
}

// notRegular returns the error for an entry that is not a regular file.
func notRegular(e Entry) error {
	switch t := e.Mode.Type(); {
	case t&fs.ModeDir != 0:
		return syscall.EISDIR
	case t&fs.ModeNamedPipe != 0:
		return errors.New("is a FIFO, not a regular file")
	case t&fs.ModeDevice != 0:
		return errors.New("is a device, not a regular file")
	case t&fs.ModeSocket != 0:
		return errors.New("is a socket, not a regular file")
	}
	return errors.New("is not a regular file")
}

func (c *copier) tooLarge(path string) error {
	return pathError("read", path, fmt.Errorf("%w of %d bytes (MaxBytes)", transport.ErrTooLarge, c.maxBytes))
}

// streamError is the error for the caller's own reader or writer.
func streamError(doing string, err error) error {
	return &transport.Error{Kind: transport.ErrLocal, Err: fmt.Errorf("%s: %w", doing, err)}
}

// driverError turns what a step returned into a driver's error.
func (c *copier) driverError(ctx context.Context, err error) *transport.Error {
	e := transport.Error{Kind: transport.ErrFile, Err: err}
	if ctx.Err() != nil {
		e = *abort.Error(ctx, "", c.effect)
	} else if known, ok := errors.AsType[*transport.Error](err); ok {
		e = *known
	} else if path, ok := errors.AsType[*fs.PathError](err); ok {
		e.Err = c.explainTilde(c.withoutTempPath(path))
		if errors.Is(err, syscall.EMFILE) {
			e.Kind = transport.ErrLocal
		}
	}
	e.Phase, e.Effect = transport.PhaseTransfer, c.effect
	if e.Kind == transport.ErrFile && e.Effect == transport.Unknown && !c.unconfirmed {
		e.Effect = transport.Stopped // the host has answered every step, and the result counts those that worked
	}
	return &e
}

// explainTilde adds to the error for a remote path that is missing because it was
// written as for a shell.
func (c *copier) explainTilde(err *fs.PathError) error {
	remote := c.from
	if c.upload {
		remote = c.to
	}
	if strings.HasPrefix(remote, "~") && strings.HasPrefix(err.Path, "~") && errors.Is(err, fs.ErrNotExist) {
		err.Err = fmt.Errorf(`%w; "~" is not expanded: leave out "~/", as a relative path starts where commands do`, err.Err)
	}
	return err
}

// refusal is the error for a request that cannot be carried out here, found before
// anything is written.
func refusal(format string, args ...any) error {
	return &transport.Error{Kind: transport.ErrConfig, Err: fmt.Errorf(format, args...)}
}

// withoutTempPath returns err as it concerns the caller, who knows of no temporary path.
func (c *copier) withoutTempPath(err *fs.PathError) *fs.PathError {
	op, name, cause := err.Op, c.destinationOf(err.Path), err.Err
	if op == "mkdir" && name != err.Path {
		op = "write"
	}
	switch {
	case (op == "mkdir" || op == "write") && errors.Is(cause, fs.ErrNotExist) && !c.parents && name == c.root().to && !c.root().old.Exists:
		cause = fmt.Errorf("%w: its directory is missing (Parents)", cause)
	case op == "rename" && errors.Is(cause, syscall.EBUSY):
		cause = fmt.Errorf("%w: it is a mount point, which cannot be replaced", cause)
	}
	return &fs.PathError{Op: op, Path: name, Err: cause}
}

// destinationOf returns the destination that a temporary path stands for.
func (c *copier) destinationOf(path string) string {
	dir, name := Split(path)
	items := slices.Concat(c.items, c.backups)
	i := slices.IndexFunc(items, func(it *item) bool { return path == it.staged || path == it.partial })
	if i < 0 && strings.HasPrefix(name, tempPrefix) {
		i = slices.IndexFunc(items, func(it *item) bool { return it.needsRename() && parentOf(it.to) == dir })
	}
	if i >= 0 {
		return items[i].to
	}
	return path
}
