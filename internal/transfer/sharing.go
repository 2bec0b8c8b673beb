package transfer

import (
	"context"
	"sync"
)

// sharedFiles holds the checksums of the large files on this machine that transfers are
// sending. A file is forgotten when its last transfer ends, so no checksum outlives the
// work that it was made for.
var sharedFiles = struct {
	sync.Mutex // guards all of each sharedFile too
	byVersion  map[version]*sharedFile
}{byVersion: map[version]*sharedFile{}}

// A version is one state of one file: a write changes its time of change.
type version struct {
	device, inode uint64
	size          int64
	changeTime    string
}

type sharedFile struct {
	version version
	users   int
	sums    map[[2]int64]*sharedSum // by offset and length
}

// A sharedSum is a checksum that one transfer works out, and others wait for.
type sharedSum struct {
	done chan struct{}
	sum  Sum
	err  error
}

// A sharingStore is this machine's files as an upload's source. It sums each large span
// of a large file once, however many hosts that goes to.
type sharingStore struct {
	Store
	files   map[string]*sharedFile // by path; written only while the source is scanned
	held    []*sharedFile
	summing sync.WaitGroup
}

func newSharingStore(local Store) *sharingStore {
	return &sharingStore{Store: local, files: map[string]*sharedFile{}}
}

// share has the checksums of a file shared, if it is large and its versions can be told apart.
func (s *sharingStore) share(path string, e Entry) {
	delete(s.files, path)
	if !e.isFile() || e.Size < Large || e.Inode == 0 || e.ChangeTime == "" {
		return
	}
	v := version{e.Device, e.Inode, e.Size, e.ChangeTime}
	sharedFiles.Lock()
	defer sharedFiles.Unlock()
	if sharedFiles.byVersion[v] == nil {
		sharedFiles.byVersion[v] = &sharedFile{version: v, sums: map[[2]int64]*sharedSum{}}
	}
	f := sharedFiles.byVersion[v]
	f.users++
	s.files[path], s.held = f, append(s.held, f)
}

// Sums implements [Store].
func (s *sharingStore) Sums(ctx context.Context, spans []Span) ([]Sum, error) {
	sums := make([]Sum, len(spans))
	var own []int
	for i, span := range spans {
		f := s.files[span.Path]
		if f == nil || span.Length < coarseBlock {
			own = append(own, i)
			continue
		}
		var err error
		if sums[i], err = s.sum(ctx, f, span); err != nil {
			return nil, err
		}
	}
	found, err := s.Store.Sums(ctx, mapSlice(own, func(i int) Span { return spans[i] }))
	if err != nil {
		return nil, err
	}
	for k, i := range own {
		sums[i] = found[k]
	}
	return sums, nil
}

// sum works out a span's checksum, or waits for the transfer that is doing so. If that
// one fails or is canceled, it starts again.
func (s *sharingStore) sum(ctx context.Context, f *sharedFile, span Span) (Sum, error) {
	key := [2]int64{span.Offset, span.Length}
	for {
		sharedFiles.Lock()
		shared, begun := f.sums[key]
		if !begun {
			shared = &sharedSum{done: make(chan struct{})}
			f.sums[key] = shared
		}
		sharedFiles.Unlock()
		if !begun {
			defer close(shared.done)
			shared.sum, shared.err = s.sumOfVersion(ctx, f.version, span)
			if shared.err != nil {
				sharedFiles.Lock()
				delete(f.sums, key)
				sharedFiles.Unlock()
			}
			return shared.sum, shared.err
		}
		select {
		case <-ctx.Done():
			return Sum{}, ctx.Err()
		case <-shared.done:
		}
		if shared.err == nil {
			return shared.sum, nil
		}
	}
}

// sumOfVersion sums a span, and fails if its path has come to hold another file.
func (s *sharingStore) sumOfVersion(ctx context.Context, v version, span Span) (Sum, error) {
	sums, err := s.Store.Sums(ctx, []Span{span})
	if err != nil {
		return Sum{}, err
	}
	found, err := s.Stat(ctx, []string{span.Path}, true)
	if err == nil && found[0].Inode != v.inode {
		err = pathError("read", span.Path, errSourceChanged)
	}
	return sums[0], err
}

// Close implements [Store].
func (s *sharingStore) Close(ctx context.Context) {
	s.summing.Wait()
	s.Store.Close(ctx)
	sharedFiles.Lock()
	defer sharedFiles.Unlock()
	for _, f := range s.held {
		f.users--
		if f.users == 0 {
			delete(sharedFiles.byVersion, f.version)
		}
	}
}

// startSharedSum starts on the checksum of an item's piece, beside the reading that sends
// it, and returns the function that waits for it. It returns nil if the item is not
// shared, or if the host cannot check that it got those same bytes.
func (c *copier) startSharedSum(ctx context.Context, it *item, offset int64) func() (Sum, error) {
	if c.shared == nil || c.shared.files[it.from] == nil || offset >= it.Size || !c.dst.CanSum() {
		return nil
	}
	f, span := c.shared.files[it.from], Span{Path: it.from, Offset: offset, Length: min(pieceSize, it.Size-offset)}
	sum := sync.OnceValues(func() (Sum, error) { return c.shared.sum(ctx, f, span) })
	c.shared.summing.Go(func() { _, _ = sum() })
	return sum
}
