package transfer

import "cmp"

// An item is one file, link or directory of the source. One that only the destination
// has is an item too, with no Entry.
type item struct {
	Entry           // as it is in the source
	from, to string // its paths at both ends
	path     string // as in [transport.Change]
	parent   *item  // nil for the root
	depth    int    // below the root
	old      Entry  // what is at the destination

	surveyed *surveyed // what was first seen there

	obstacle *item // what is at the destination instead of old, if that is of another type
	inTheWay bool  // it is an obstacle, or inside one
	spared   bool  // a directory that only the destination has, and that holds something which stays

	same         bool   // old has the right content
	changed      bool   // the destination is known to have been changed for it
	madeWritable bool   // a directory that is writable only for the transfer's sake
	stagedDir    bool   // a new directory that is built at staged
	patched      bool   // its content is built from old's, and the blocks that differ
	packed       bool   // it has been read into an archive
	unpacked     bool   // and has come out of that whole, with its time and its permissions
	staged       string // where it waits for the commit
	partial      string // where a resumable file is written before that
	diff         string

	offset   int64   // how much of partial is good
	read     int64   // how much has been read from there on
	pieces   []piece // the source's checksums, from its start
	verified int     // how many of pieces were verified before all was read
}

// child returns an item for a name in this directory.
func (it *item) child(name string) *item {
	return &item{to: Join(it.to, name), path: Join(it.path, name), parent: it, depth: it.depth + 1}
}

// pending reports whether the item is a file or link that has to be put in place.
func (it *item) pending() bool { return !it.isDir() && !it.same }

func (it *item) needsContent() bool { return it.pending() && it.isFile() }

// needsStreaming reports whether the item's content is read and written in order.
func (it *item) needsStreaming() bool { return it.needsContent() && !it.patched && !it.unpacked }

func (it *item) inStagedDir() bool { return it.parent != nil && it.parent.stagedDir }

// stagingDir returns the staging directory that holds the item, at any depth.
func (it *item) stagingDir() string {
	for it.inStagedDir() {
		it = it.parent
	}
	return parentOf(it.staged)
}

// needsRename reports whether the item is put in place by a rename of its own.
func (it *item) needsRename() bool { return (it.pending() || it.stagedDir) && !it.inStagedDir() }

// removed reports whether the item is one that the source lacks, and has been deleted.
func (it *item) removed() bool { return !it.Exists && it.changed }

// tempPath returns the file to which the item's content is written.
func (it *item) tempPath() string { return cmp.Or(it.partial, it.staged) }

func destinations(items []*item) []string {
	return mapSlice(items, func(it *item) string { return it.to })
}
