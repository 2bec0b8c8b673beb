package transfer

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// manyFiles is the size of tree from which naming each file to the host costs more than
// having it describe whole directories.
const manyFiles = 100

// A Surveyor is a Store that can describe and sum the files of many directories in one exchange.
type Surveyor interface {
	// Survey returns what it can find, by the paths from top. A path that is missing from
	// its answers may exist all the same.
	Survey(ctx context.Context, s Survey) (map[string]Entry, map[string]Sum, error)
}

// A Survey asks about some directories, and the regular files directly in them.
type Survey struct {
	Top  string
	Dirs []string // from Top, which is "."
	// MaxNames is the most that the directories may hold. With more, too much of the work
	// would be on files that the source lacks, and none is done.
	MaxNames int
	// MaxSize is that of the largest file to sum.
	MaxSize int64
}

// A surveyed is what the destination has at an item's path, if the directories that lead
// to it turn out to be no links.
type surveyed struct {
	Entry
	summed, equal bool // whether the checksums at both ends are known, and the same
}

// survey learns what it can of a large tree's destination, while it sums the source.
func (c *copier) survey(ctx context.Context) error {
	host, ok := c.dst.(Surveyor)
	if !ok || len(c.items) < manyFiles || !c.root().old.isDir() {
		return nil
	}
	s := Survey{Top: c.root().to, Dirs: mapSlice(c.filter((*item).isDir), func(it *item) string { return it.path }), MaxNames: 3 * len(c.items)}
	small := c.filter(func(it *item) bool { return it.isFile() && it.Size > 0 && it.Size <= smallFile })
	for _, it := range small {
		s.MaxSize = max(s.MaxSize, it.Size)
	}
	summing, stop := context.WithCancel(ctx)
	defer stop()
	var ours []Sum
	var g errgroup.Group
	g.Go(func() (err error) {
		ours, err = c.src.Sums(summing, mapSlice(small, func(it *item) Span { return Span{Path: it.from, Length: it.Size, Whole: true} }))
		return err
	})
	entries, theirs, err := host.Survey(ctx, s)
	if len(theirs) < len(small)/4 {
		stop() // summing only those that the host has is less work
	}
	summed := g.Wait() == nil // a source that cannot be read shows again later
	if err != nil {
		return err
	}
	for _, it := range c.items[1:] {
		if e, found := entries[it.path]; found {
			it.surveyed = &surveyed{Entry: e}
		}
	}
	for i, it := range small {
		if sum, found := theirs[it.path]; found && summed && it.surveyed != nil {
			it.surveyed.summed, it.surveyed.equal = true, sum == ours[i]
		}
	}
	return nil
}
