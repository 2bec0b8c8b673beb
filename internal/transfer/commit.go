package transfer

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/inhaul/inhaul/transport"
)

const (
	defaultFileMode fs.FileMode = 0o644
	defaultDirMode  fs.FileMode = 0o755
	ownerAll        fs.FileMode = 0o700
	// PrivateDir is the mode of a stage. With setgid, its files get the group that
	// they would have got in the directory around it.
	PrivateDir = ownerAll | fs.ModeSetgid
)

// pending reports whether the item has yet to be written.
func (it *item) pending() bool { return !it.isDir() && !it.same }

// apply makes batches of changes at the destination, one after another.
func (j *job) apply(ctx context.Context, batches ...[]Change) error {
	for _, batch := range batches {
		if len(batch) > 0 {
			if err := j.dst.Apply(ctx, batch); err != nil {
				return err
			}
		}
	}
	return nil
}

// prepare makes the directories, and gives each pending item a place to wait.
func (j *job) prepare(ctx context.Context) error {
	j.effect = transport.Stopped
	if host, ok := j.host().(Expecter); ok {
		var coming int64
		for _, it := range j.where((*item).pending) {
			coming += it.Size
		}
		host.Expect(ctx, coming)
	}
	for _, dir := range j.missing {
		// Transfers from many hosts may be making the same parents.
		if err := j.apply(ctx, []Change{{Verb: Mkdir, Path: dir, Mode: defaultDirMode}}); err != nil {
			if found, again := j.dst.Stat(ctx, []string{dir}, true); again != nil || !found[0].isDir() {
				return err
			}
		}
		j.res.Changed = true
	}

	busy := map[string]bool{}
	var homes []string
	for _, it := range j.items {
		dir, _ := Split(it.to)
		if it.pending() && !slices.Contains(homes[max(0, len(homes)-1):], dir) {
			homes = append(homes, dir) // a directory's items are next to each other
		}
		busy[dir] = busy[dir] || it.pending() || !it.old.Exists
	}
	for _, level := range levels(j.where((*item).isDir)) {
		var batch []Change
		for _, it := range level {
			switch {
			case !it.old.Exists:
				it.opened = true
				batch = append(batch, Change{Verb: Mkdir, Path: it.to, Mode: j.modeOf(it) | ownerAll})
			case busy[it.to] && it.old.Mode&ownerAll != ownerAll && it.old.Mode.Perm() == it.Mode.Perm():
				it.opened = true // it is read-only because an earlier transfer made it so
				batch = append(batch, Change{Verb: Chmod, Path: it.to, Mode: it.old.Mode&modeBits | ownerAll})
			}
		}
		if err := j.apply(ctx, batch); err != nil {
			return err
		}
		j.res.Changed = j.res.Changed || slices.ContainsFunc(level, func(it *item) bool { return !it.old.Exists })
	}
	if len(homes) == 0 && j.leftover {
		dir, _ := Split(j.items[0].to)
		homes = append(homes, dir)
	}
	return j.stage(ctx, homes)
}

func (j *job) stage(ctx context.Context, homes []string) error {
	if len(homes) == 0 {
		return nil
	}
	_, name := Split(j.items[0].to)
	stages, err := j.dst.Stage(ctx, homes, digest(name))
	if err != nil {
		return err
	}
	stageIn := make(map[string]string, len(homes))
	for i, dir := range homes {
		stageIn[dir] = stages[i]
	}
	for _, it := range j.where((*item).pending) {
		dir, name := Split(it.to)
		it.staged = Join(stageIn[dir], name)
	}
	return j.takePartials(ctx, stages[0])
}

// modeOf returns the mode that an item is to have.
func (j *job) modeOf(it *item) fs.FileMode {
	own, old := it.Mode&modeBits, it.old.Mode&modeBits
	switch {
	case it.isDir() && it.depth == 0 && it.old.Exists:
		return old // the caller named a place, such as /tmp, and not a thing to change
	case it.isDir():
		return cmp.Or(own, old, defaultDirMode)
	case j.mode != 0 || own != 0 || !it.ModTime.IsZero():
		return cmp.Or(j.mode, own)
	case it.old.isFile():
		return old
	}
	return defaultFileMode
}

// commit puts the staged items in place.
func (j *job) commit(ctx context.Context) error {
	var gather, owners, looks, renames, tidy []Change
	changed := false
	for _, it := range j.where(func(it *item) bool { return !it.isDir() }) {
		mode := j.modeOf(it)
		switch {
		case it.same:
			j.res.Unchanged++
			if it.isFile() && mode != it.old.Mode&modeBits {
				changed, renames = true, append(renames, Change{Verb: Chmod, Path: it.to, Mode: mode})
			}
			continue
		case it.isLink():
			gather = append(gather, Change{Verb: Symlink, Path: it.staged, To: it.Target})
		default:
			if it.partial != "" {
				gather = append(gather, Change{Verb: Rename, Path: it.partial, To: it.staged})
				tidy = append(tidy, Change{Verb: Remove, Path: partialDir(it.to)})
			}
			if it.old.isFile() && it.old.Owner != j.self {
				owners = append(owners, Change{Verb: Chown, Path: it.staged, Owner: it.old.Owner})
			}
			looks = append(looks, Change{Verb: Chmod, Path: it.staged, Mode: mode})
			if !it.ModTime.IsZero() {
				looks = append(looks, Change{Verb: Chtimes, Path: it.staged, ModTime: it.ModTime})
			}
		}
		changed, renames = true, append(renames, Change{Verb: Rename, Path: it.staged, To: it.to})
	}
	if err := j.apply(ctx, gather, owners, append(looks, tidy...)); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	j.effect, j.res.Changed = transport.Unknown, j.res.Changed || changed
	if err := j.apply(ctx, renames); err != nil {
		return err
	}
	j.res.Files = len(j.where((*item).pending))
	return j.finishDirs(ctx)
}

// finishDirs gives directories their modes and times, the innermost first, as a
// mode may shut the way to them.
func (j *job) finishDirs(ctx context.Context) error {
	if !j.items[0].isDir() {
		return nil
	}
	// Removing a stage would change its directory's time again.
	if err := j.dst.Unstage(ctx); err != nil {
		return err
	}
	touched := map[string]bool{}
	for _, it := range j.items {
		dir, _ := Split(it.to)
		touched[dir] = touched[dir] || it.staged != "" || !it.old.Exists
	}
	// A directory may have inherited setgid, which is not ours to take away.
	locked := j.where(func(it *item) bool { return it.isDir() && !it.old.Exists && j.modeOf(it)&ownerAll != ownerAll })
	made, err := j.dst.Stat(ctx, each(locked, func(it *item) string { return it.to }), false)
	if err != nil {
		return err
	}
	for i, it := range locked {
		it.Mode |= made[i].Mode & fs.ModeSetgid
	}
	batches := [][]Change{nil}
	for _, level := range slices.Backward(levels(j.where((*item).isDir))) {
		var modes []Change
		for _, it := range level {
			ours := !it.old.Exists || it.depth > 0 && touched[it.to] && it.old.Owner.UID == j.self.UID
			if ours && !it.ModTime.IsZero() {
				batches[0] = append(batches[0], Change{Verb: Chtimes, Path: it.to, ModTime: it.ModTime})
			}
			mode := j.modeOf(it)
			differs := it.old.Exists && mode|it.old.Mode&fs.ModeSetgid != it.old.Mode&modeBits
			if differs || it.opened && mode&ownerAll != ownerAll {
				modes = append(modes, Change{Verb: Chmod, Path: it.to, Mode: mode | it.old.Mode&fs.ModeSetgid})
			}
			j.res.Changed = j.res.Changed || differs
		}
		batches = append(batches, modes)
	}
	return j.apply(ctx, batches...)
}

// abandon undoes what it can of a job that failed with err, and returns its error.
// An interrupted job keeps its partial files, for the next try.
func (j *job) abandon(ctx context.Context, err error) error {
	failure, isFile := errors.AsType[*fs.PathError](err)
	if ctx.Err() != nil || !isFile || j.dst == nil || j.effect == transport.NotStarted {
		return err
	}
	var files, dirs []Change
	spoiled := false
	for _, it := range j.items {
		if it.partial != "" {
			files = append(files, Change{Verb: Remove, Path: it.partial})
			dirs = append(dirs, Change{Verb: Remove, Path: partialDir(it.to)})
			spoiled = spoiled || failure.Path == it.partial && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, errChecksum))
		}
	}
	_ = j.dst.Flush(ctx)
	_ = j.apply(ctx, files, dirs)
	_ = j.dst.Unstage(ctx)
	for _, it := range slices.Backward(j.items) {
		if it.opened && it.old.Exists {
			_ = j.apply(ctx, []Change{{Verb: Chmod, Path: it.to, Mode: it.old.Mode & modeBits}})
		}
	}
	if spoiled && !j.private {
		return errPartialSpoiled
	}
	return err
}
