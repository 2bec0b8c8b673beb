package transfer

import (
	"context"
	"errors"
	"io/fs"
	"slices"
)

// apply takes batches of steps at the destination, one batch after another.
func (c *copier) apply(ctx context.Context, batches ...[]Step) error {
	for _, batch := range batches {
		if len(batch) == 0 {
			continue
		}
		if err := c.dst.Apply(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

// applyAndCheck takes steps at the destination, and returns which of them took
// effect. A Store reports only one failure, so after one it looks at the files. If
// that is not possible either, done is nil.
func (c *copier) applyAndCheck(ctx context.Context, steps []Step) (done []bool, err error) {
	err = c.apply(ctx, steps)
	if err == nil {
		return slices.Repeat([]bool{true}, len(steps)), nil
	}
	// The evidence for a rename is that its source has gone, which it may have before.
	if !isFileError(err) || errors.Is(err, fs.ErrNotExist) && slices.ContainsFunc(steps, func(s Step) bool { return s.Op == Rename }) {
		return nil, err
	}
	found, statErr := c.dst.Stat(ctx, mapSlice(steps, func(s Step) string { return s.Path }), false)
	if statErr != nil {
		return nil, err
	}
	done = make([]bool, len(steps))
	for i, step := range steps {
		done[i] = step.isReflectedIn(found[i])
	}
	return done, err
}

// isReflectedIn reports whether e, which describes the step's Path, is as the step leaves it.
func (s Step) isReflectedIn(e Entry) bool {
	switch s.Op {
	case Mkdir:
		return e.isDir()
	case Rename, Remove, RemoveDir:
		return !e.Exists
	case Chown:
		return e.Exists && e.Owner.satisfies(s.Owner)
	case Chmod:
		return e.Exists && e.Mode&modeBits == s.Mode
	case Chtimes:
		return e.Exists && e.ModTime.Unix() == s.ModTime.Unix()
	}
	return false
}

// change takes one step for each of items that changes the destination, and marks
// the items whose step took effect. It is the only place that does.
func (c *copier) change(ctx context.Context, items []*item, step func(*item) Step) error {
	done, err := c.applyAndCheck(ctx, mapSlice(items, step))
	c.unconfirmed = err != nil && done == nil
	for i := range done {
		items[i].changed = items[i].changed || done[i]
	}
	return err
}

// attempt takes steps that the host may refuse, as a restricted SFTP server or a FAT
// file system refuses a chmod. It returns the refused steps, and the refusal apart from
// any other error.
func (c *copier) attempt(ctx context.Context, steps []Step) (refused []Step, why, err error) {
	done, err := c.applyAndCheck(ctx, steps)
	if done == nil || !errors.Is(err, fs.ErrPermission) && !errors.Is(err, errors.ErrUnsupported) {
		return nil, nil, err
	}
	for i, step := range steps {
		if !done[i] {
			refused = append(refused, step)
		}
	}
	return refused, err, nil
}

func isFileError(err error) bool {
	_, ok := errors.AsType[*fs.PathError](err)
	return ok
}
