package runner

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/inhaul/inhaul/internal/remote/hostfs"
	"github.com/inhaul/inhaul/transport"
)

// Bounds on listing ahead of a walk.
const (
	maxBatchDirs   = 256
	maxBatchBytes  = 64 << 10 // of paths in one command
	maxListedAhead = 100_000  // entries
)

// WalkDir is [fs.WalkDir] in fewer commands: about one for each level of the tree and
// each 256 directories, where fs.WalkDir takes one for each directory. It lists
// directories before fn reaches them, so fn may not see its own changes there.
func (f *FS) WalkDir(root string, fn fs.WalkDirFunc) error {
	return fs.WalkDir(&walker{FS: f, listed: map[string]dirListing{}}, root, fn)
}

// A walker is an FS whose ReadDir is called in the order of a walk.
type walker struct {
	*FS
	listed  map[string]dirListing // ahead of the walk
	pending []string              // directories known of and not listed, in the walk's order
	alone   bool                  // a batch has failed, so each directory is listed by itself
}

type dirListing struct {
	entries []fs.DirEntry
	err     error
}

func (w *walker) ReadDir(name string) ([]fs.DirEntry, error) {
	if _, ok := w.listed[name]; !ok && !w.alone {
		if err := w.listAhead(name); err != nil {
			return nil, err
		}
	}
	l, ok := w.listed[name]
	if !ok {
		return w.FS.ReadDir(name)
	}
	delete(w.listed, name)
	return l.entries, l.err
}

// listAhead lists name, and the pending directories that follow it.
func (w *walker) listAhead(name string) error {
	batch := w.nextBatch(name)
	answers, err := fsCall{w.FS, "readdir", name}.send(hostfs.NewRequest(hostfs.List, convertAll(batch, w.path)...))
	if len(batch) > 1 && (errors.Is(err, transport.ErrIdle) || errors.Is(err, transport.ErrTooLarge)) {
		w.alone = true // the cause may be a directory that the walk will skip
		return nil
	} else if err != nil {
		return err
	}
	for i, dir := range batch {
		c, l := fsCall{w.FS, "readdir", dir}, dirListing{}
		if answers[i].Err != nil {
			l.err = c.failed(answers[i].Err)
		} else {
			l.entries, l.err = c.entries(answers[i].Output)
		}
		w.listed[dir] = l
		for _, e := range l.entries {
			if e.IsDir() && fs.ValidPath(e.Name()) {
				w.pending = append(w.pending, path.Join(dir, e.Name()))
			}
		}
	}
	slices.SortFunc(w.pending, walkOrder)
	return nil
}

// nextBatch forgets what the walk has skipped on its way to name, and takes the
// directories to list with name out of pending.
func (w *walker) nextBatch(name string) []string {
	held := 0
	for dir, l := range w.listed {
		if walkOrder(dir, name) < 0 {
			delete(w.listed, dir)
		} else {
			held += len(l.entries)
		}
	}
	w.pending = slices.DeleteFunc(w.pending, func(dir string) bool { return walkOrder(dir, name) <= 0 })
	batch := []string{name}
	for size := 0; len(w.pending) > 0 && len(batch) < maxBatchDirs && size < maxBatchBytes && held < maxListedAhead; {
		size += len(w.dir) + len(w.pending[0])
		batch, w.pending = append(batch, w.pending[0]), w.pending[1:]
	}
	return batch
}

// walkOrder compares two names by which of them a walk reaches first.
func walkOrder(a, b string) int {
	return strings.Compare(strings.ReplaceAll(a, "/", "\x00"), strings.ReplaceAll(b, "/", "\x00"))
}
