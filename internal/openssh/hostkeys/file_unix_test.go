//go:build unix

package hostkeys_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inhaul/inhaul/internal/openssh/hostkeys"
)

func TestTheWaitForTheLockIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key := newKey()
		path := tempFile(t, line("known", key))
		holder := must(os.Open(path))
		want(t, syscall.Flock(int(holder.Fd()), syscall.LOCK_EX), nil)
		s := store(path)
		want(t, s.Accept(t.Context(), "known", 22, key), nil)
		mentions(t, s.Accept(t.Context(), "new", 22, key), "stayed locked for 10s")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		want(t, s.Accept(ctx, "new", 22, key), context.DeadlineExceeded)
		holder.Close()
		want(t, s.Accept(t.Context(), "new", 22, key), nil)
	})
}

func TestAnEditHiddenByAnAppendShowsWithinASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key, filler := newKey(), slices.Repeat([]string{line("x", newKey())}, 200)
		path := tempFile(t, append([]string{line("h", key)}, filler...)...)
		s := store(path)
		want(t, s.Check("h", 22, key), nil)
		write(t, path, slices.Concat([]string{line("h", newKey())}, filler, []string{line("y", key)})...)
		want(t, s.Check("y", 22, key), nil)
		time.Sleep(time.Second)
		want(t, s.Check("h", 22, key), hostkeys.ErrChanged)
	})
}

func TestNewFilesArePrivate(t *testing.T) {
	path := filepath.Join(t.TempDir(), ".ssh", "known_hosts")
	want(t, store(path).Accept(t.Context(), "h", 22, newKey()), nil)
	if dir, file := must(os.Stat(filepath.Dir(path))).Mode().Perm(), must(os.Stat(path)).Mode().Perm(); dir != 0o700 || file != 0o600 {
		t.Errorf("modes %v and %v", dir, file)
	}
}

func TestAPipeIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fifo")
	want(t, syscall.Mkfifo(path, 0o600), nil)
	mentions(t, store(path).Accept(t.Context(), "h", 22, newKey()), "it is a pipe")
}

func TestAnUnreadableFileStopsOnlyNewHosts(t *testing.T) {
	if os.Getuid() == 0 {
		t.Skip("root can read every file")
	}
	key, closed := newKey(), tempFile(t)
	want(t, os.Chmod(closed, 0), nil)
	s := store(tempFile(t, line("h", key)), closed)
	want(t, s.Check("h", 22, key), nil)
	want(t, s.Accept(t.Context(), "new", 22, key), hostkeys.ErrUnknown, "permission denied")
}
