package transfer

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
)

// A countingDisk counts the files that are opened for reading.
type countingDisk struct {
	localDisk
	opened *atomic.Int32
}

func (d countingDisk) Open(path string, offset int64) (io.ReadCloser, error) {
	d.opened.Add(1)
	return d.localDisk.Open(path, offset)
}

func TestSourceIsSummedOnceForAllItsTransfers(t *testing.T) {
	path, content := t.TempDir()+"/f", bytes.Repeat([]byte("x"), Large)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	disk := countingDisk{opened: new(atomic.Int32)}
	e, err := disk.Stat(path, true)
	if err != nil || e.ChangeTime == "" {
		t.Skip("this file system has no fine time of change:", err)
	}
	var stores []*sharingStore
	open := func(e Entry) *sharingStore {
		s := newSharingStore(Direct(disk, func() {}))
		s.share(path, e)
		stores = append(stores, s)
		return s
	}
	check := func(ctx context.Context, s *sharingStore) error {
		sums, err := s.Sums(ctx, split(path, Large, pieceSize))
		if err == nil && sums[0] != sha256.Sum256(content) {
			err = errChecksum
		}
		return err
	}

	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := check(canceled, open(e)); !errors.Is(err, context.Canceled) {
		t.Errorf("a canceled transfer got %v", err)
	}
	var g errgroup.Group
	for range 50 {
		s := open(e)
		g.Go(func() error { return check(t.Context(), s) })
	}
	if err := g.Wait(); err != nil || disk.opened.Load() != 1 {
		t.Errorf("50 transfers read it %d times: %v", disk.opened.Load(), err)
	}

	content[0]++
	e.ChangeTime += "1"
	if err := errors.Join(os.WriteFile(path, content, 0o600), check(t.Context(), open(e))); err != nil {
		t.Errorf("another version: %v", err)
	}
	for _, s := range stores {
		s.Close(t.Context())
	}
	if len(sharedFiles.byVersion) > 0 {
		t.Error("checksums outlive their transfers")
	}
}
