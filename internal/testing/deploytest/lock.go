package deploytest

import (
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

const patience = 2 * time.Minute

// Lock checks runner.Lock. newClient returns another client for the host, with a short
// grace limit; the suite closes it.
func Lock(t *testing.T, tg Target, newClient func() *runner.Client) {
	t.Run("Conflict", tg.testConflict)
	t.Run("Exclusion", tg.testExclusion)
	t.Run("HolderGone", func(t *testing.T) { tg.testHolderGone(t, newClient()) })
	t.Run("BadDirectory", func(t *testing.T) {
		_, err := runner.Lock(t.Context(), tg.Runner, tg.Host, "x", runner.WithLockDir("/no/such"))
		if !errors.Is(err, transport.ErrFile) || !strings.Contains(err.Error(), "/no/such") {
			t.Errorf("got %v", err)
		}
	})
}

func (tg Target) testConflict(t *testing.T) {
	name := "-" + rand.Text()
	lock, err := runner.Lock(t.Context(), tg.Runner, tg.Host, name)
	must(t, err)
	defer lock.Unlock() //nolint:errcheck // checked below

	_, err = runner.Lock(t.Context(), tg.Runner, tg.Host, name)
	machine, _ := os.Hostname()
	held, ok := errors.AsType[*runner.LockHeldError](err)
	if e := transport.ErrorOf(err); !ok || e.Kind != transport.ErrConflict || e.Effect != transport.NotStarted {
		t.Fatalf("got %v", err)
	}
	if held.Machine != machine || held.User == "" || held.PID != os.Getpid() || held.FreeIn != 0 || !strings.Contains(err.Error(), machine) {
		t.Errorf("got %+v: %v", *held, err)
	}

	other, err := runner.Lock(t.Context(), tg.Runner, tg.Host, name[:10])
	must(t, err)
	must(t, other.Unlock())

	must(t, lock.Context().Err())
	must(t, lock.Unlock())
	if lock.Context().Err() == nil {
		t.Error("the context outlasts Unlock")
	}
	again, err := runner.Lock(t.Context(), tg.Runner, tg.Host, name)
	must(t, err)
	must(t, again.Unlock())
}

func (tg Target) testExclusion(t *testing.T) {
	var (
		name       = rand.Text()
		inside     atomic.Int32
		contenders sync.WaitGroup
	)
	for range 4 {
		contenders.Go(func() {
			lock, err := runner.Lock(t.Context(), tg.Runner, tg.Host, name, runner.WithLockTimeout(patience))
			if err != nil {
				t.Error(err)
				return
			}
			if inside.Add(1) > 1 {
				t.Error("two hold the lock")
			}
			_, err = runner.Ping(lock.Context(), tg.Runner, tg.Host)
			inside.Add(-1)
			if err := errors.Join(err, lock.Unlock()); err != nil {
				t.Error(err)
			}
		})
	}
	contenders.Wait()
}

func (tg Target) testHolderGone(t *testing.T, holder *runner.Client) {
	defer holder.Close()
	name := rand.Text()
	lock, err := runner.Lock(t.Context(), holder, tg.Host, name)
	must(t, err)
	closed := time.Now()
	must(t, holder.Close())
	if err := lock.Unlock(); err == nil {
		t.Error("Unlock succeeds after Close")
	}
	// Its lease is over three minutes, which only the script's trap cuts short.
	next, err := runner.Lock(t.Context(), tg.Runner, tg.Host, name, runner.WithLockTimeout(patience))
	must(t, err)
	if took := time.Since(closed); took < 3*time.Second {
		t.Errorf("the lock was free after %v, before the holder's commands had their time", took)
	}
	must(t, next.Unlock())
}
