package runner

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/inhaul/inhaul/internal/remote/hostlock"
	"github.com/inhaul/inhaul/internal/text/errtext"
	"github.com/inhaul/inhaul/transport"
)

// releaseWithin is how long Unlock waits for the host to confirm.
const releaseWithin = 10 * time.Second

// A HeldLock is a lock that [Lock] has taken. It is safe for concurrent use.
type HeldLock struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	keeper *lockKeeper

	unlockOnce sync.Once
	unlocking  chan struct{} // closed by Unlock
	done       chan struct{} // closed once err is set, and the keeper has ended
	err        error
}

func hold(ctx context.Context, k *lockKeeper) *HeldLock {
	l := &HeldLock{keeper: k, unlocking: make(chan struct{}), done: make(chan struct{})}
	l.ctx, l.cancel = context.WithCancelCause(ctx)
	go func() {
		defer close(l.done)
		defer k.stop()
		if err := l.keep(); err != nil {
			l.err = l.lose(err)
			return
		}
		l.cancel(nil)
		l.err = l.release()
	}()
	return l
}

// Context returns the context for the work that the lock guards. It ends with the
// one that Lock was given, at Unlock, and when the lock is lost: then its cause matches
// [ErrLockLost]. Unless the host has rebooted, that comes before another can take the lock.
func (l *HeldLock) Context() context.Context { return l.ctx }

// Unlock releases the lock, and returns within 17 seconds. Its error matches
// [ErrLockLost] if the lock was not held until now. Any other says that the host did not
// confirm the release; the lock then frees itself. Further calls return the same.
func (l *HeldLock) Unlock() error {
	l.unlockOnce.Do(func() { close(l.unlocking) })
	<-l.done
	return l.err
}

// keep renews the claim until Unlock is called, or returns why it could not.
func (l *HeldLock) keep() error {
	k := l.keeper
	times := k.limits().times
	// Trust counts from the asking, for the answer may have been long on its way.
	asked := time.Now()
	expiry, renewal := time.NewTimer(times.Trust), time.NewTimer(0)
	defer expiry.Stop()
	defer renewal.Stop()
	for {
		select {
		case <-l.unlocking:
			return nil
		case <-renewal.C:
			asked = time.Now()
			k.requests <- hostlock.Renew
		case <-expiry.C:
			return fmt.Errorf("the host has not renewed it for %v", times.Trust)
		case reply, ok := <-k.replies:
			if reply.Status != hostlock.Renewed {
				return k.whyEnded(reply, ok)
			}
			expiry.Reset(times.Trust - time.Since(asked))
			renewal.Reset(times.Interval)
		}
	}
}

// lose ends the context, and returns Unlock's error.
func (l *HeldLock) lose(why error) error {
	// The cause is no *transport.Error, which a call under the context would report as another's.
	cause := errtext.New(fmt.Sprintf("the lock %q was lost: %v", l.keeper.name, why), ErrLockLost)
	l.cancel(cause)
	return &transport.Error{Host: l.keeper.host.Name, Op: "lock", Kind: transport.ErrLost, Phase: transport.PhaseCommand, Err: cause}
}

func (l *HeldLock) release() error {
	k := l.keeper
	k.requests <- hostlock.Release
	patience := time.NewTimer(releaseWithin)
	defer patience.Stop()
	for {
		select {
		case reply, ok := <-k.replies:
			switch reply.Status {
			case hostlock.Renewed:
			case hostlock.Released:
				k.awaitExit(patience.C)
				return nil
			case hostlock.Failed:
				return l.lose(errors.New(reply.Text))
			default:
				return l.unconfirmed(transport.ErrLost, k.whyEnded(reply, ok))
			}
		case <-patience.C:
			return l.unconfirmed(transport.ErrTimeout, fmt.Errorf("no answer within %v", releaseWithin))
		}
	}
}

func (l *HeldLock) unconfirmed(kind transport.Kind, why error) error {
	return &transport.Error{
		Host: l.keeper.host.Name, Op: "unlock", Kind: kind, Phase: transport.PhaseCommand,
		Err: fmt.Errorf("the release of %q is not confirmed, so it will free itself: %w", l.keeper.name, why),
	}
}
