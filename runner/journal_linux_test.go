package runner_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
)

func TestJournalOnAFullDisk(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{})
	s.MustRun(t, "mkdir /tmp/small && mount -t tmpfs -o size=64k none /tmp/small && mkfifo /tmp/fifo")
	_, err := runner.OpenJournal(s.Path("/tmp/fifo"), "work")
	wantError(t, err, "file//not-started", "not a regular file")

	path := s.Path("/tmp/small/journal")
	var calls atomic.Int32
	work := func(_ context.Context, h inventory.Host) (string, error) {
		if calls.Add(1); h.Name == "h1" {
			return strings.Repeat("x", 1<<20), nil
		}
		return "", nil
	}
	j := openJournal(t, path, "work")
	got := wantOutcomes(t, runner.Each(t.Context(), fleetHosts(3), work, runner.WithConcurrency(1), runner.WithJournal(j)), "ok ok file")
	wantError(t, got[2].Err, "file//not-started", path, "no space left")
	if err := j.Close(); !errors.Is(err, syscall.ENOSPC) || calls.Load() != 2 {
		t.Errorf("%d calls, and Close gives %v", calls.Load(), err)
	}

	wantOutcomes(t, runner.Each(t.Context(), fleetHosts(3), work, runner.WithJournal(openJournal(t, path, "work"))), "ok lost ok")
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 || calls.Load() != 3 {
		t.Errorf("%d calls; %v, %v", calls.Load(), info, err)
	}
}
