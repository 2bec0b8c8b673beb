package runner

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/user"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/call"
	"github.com/inhaul/inhaul/internal/remote/hostlock"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// ErrLockLost is matched by the cause of a [HeldLock]'s context, and by the error of its
// Unlock, if the lock could not be kept.
var ErrLockLost = errors.New("the lock was lost")

// A LockHeldError says who has a lock. It is wrapped by the error of a [Lock] that gave up.
type LockHeldError struct {
	Name string
	// User, Machine and PID are those of the holding program, where it runs. They are
	// its own word, and safe to print.
	User, Machine string
	PID           int
	// Age is how long it has had the lock, in whole seconds.
	Age time.Duration
	// FreeIn is zero unless the holder is gone. It is then the time that its commands
	// still have to end, after which the lock is free.
	FreeIn time.Duration
}

func (e *LockHeldError) Error() string {
	text := fmt.Sprintf("%q has been held for %v by %s on %s (pid %d)", e.Name, e.Age, e.User, e.Machine, e.PID)
	if e.FreeIn > 0 {
		text += fmt.Sprintf(", who is gone: it is free in %v", e.FreeIn)
	}
	return text
}

// A LockOption configures [Lock].
type LockOption func(*lockSettings)

type lockSettings struct {
	timeout time.Duration
	dir     string
	waiting func(*LockHeldError)
}

// WithLockTimeout waits up to d for a lock that is held; [watchdog.Never] is no limit.
// The default is not to wait. It gives [transport.ErrConflict].
func WithLockTimeout(d time.Duration) LockOption { return func(s *lockSettings) { s.timeout = d } }

// WithLockWaiting calls fn, in Lock's goroutine, when it starts to wait and whenever
// the holder changes or goes.
func WithLockWaiting(fn func(*LockHeldError)) LockOption {
	return func(s *lockSettings) { s.waiting = fn }
}

// WithLockDir keeps the lock in this directory on the host, which has to be local to it,
// and one that all contenders can list and write. The default is /tmp. Locks in different
// directories do not exclude each other.
func WithLockDir(dir string) LockOption { return func(s *lockSettings) { s.dir = dir } }

// Lock takes the lock with this name on host, which excludes all other calls of Lock for
// it, from any machine and as any user. A name is 1 to 100 letters, digits, dots, dashes
// and underscores. If the lock is held, the error has the kind [transport.ErrConflict] and
// the effect [transport.NotStarted], and wraps a [*LockHeldError]. Waiters are not served
// in order.
//
// Do the work under [HeldLock.Context], and call [HeldLock.Unlock] when it has returned:
// the end of ctx does not release the lock. If the program or its link dies, the lock frees
// itself once commands with the Client's grace and lost-after limits have been ended. A
// reboot frees it at once.
//
// The lock is one long call of [Runner.Run], whose text ends with "inhaul-lock NAME DIR".
// It takes none of the pool's sessions and has no command limit. A wrapper has to pass its
// context and its streams on.
func Lock(ctx context.Context, r Runner, host inventory.Host, name string, opts ...LockOption) (*HeldLock, error) {
	s := lockSettings{dir: "/tmp", waiting: func(*LockHeldError) {}}
	for _, opt := range opts {
		opt(&s)
	}
	if err := s.validate(name); err != nil {
		return nil, call.Refuse(host.Name, "lock", err)
	}
	req := hostlock.Request{Name: name, Dir: s.dir, Holder: thisProgram().String()}
	var (
		began     = time.Now()
		held      *LockHeldError
		contended int // times in a row
	)
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		k := startKeeper(ctx, r, host, req)
		reply, err := k.outcome(ctx)
		switch {
		case err != nil && (held == nil || ctx.Err() == nil):
			return nil, err
		case reply.Status == hostlock.Held:
			return hold(ctx, k), nil
		case reply.Status == hostlock.Busy:
			previous := held
			held, contended = heldBy(name, reply), 0
			if time.Since(began) >= s.timeout {
				return nil, lockError(host, transport.ErrConflict, held)
			}
			if s.waiting != nil && (previous == nil || !previous.sameHolder(held)) {
				s.waiting(held)
			}
		case reply.Status == hostlock.Contended:
			if contended++; contended >= maxContended && time.Since(began) >= s.timeout {
				return nil, lockError(host, transport.ErrConflict, fmt.Errorf("others keep trying to take %q at the same moment", name))
			}
		}
		wait := pause/2 + rand.N(pause/2)
		if contended == 0 {
			wait = min(wait, s.timeout-time.Since(began))
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return nil, interruptedLock(ctx, host, held)
		}
	}
}

// maxContended is how often a Lock that has no time left tries again when nobody won.
const maxContended = 10

var lockName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,100}$`)

func (s lockSettings) validate(name string) error {
	switch {
	case !lockName.MatchString(name):
		return fmt.Errorf("the lock's name %.120q is not 1 to 100 letters, digits, dots, dashes and underscores", name)
	case !strings.HasPrefix(s.dir, "/"):
		return fmt.Errorf("the lock's directory %q is not an absolute path", s.dir)
	case s.timeout < 0:
		return fmt.Errorf("the lock timeout is negative (%v); zero means not to wait", s.timeout)
	}
	return nil
}

func thisProgram() hostlock.Holder {
	h := hostlock.Holder{User: "uid " + strconv.Itoa(os.Getuid()), Machine: "an unnamed machine", PID: os.Getpid()}
	if u, err := user.Current(); err == nil {
		h.User = u.Username
	}
	if name, err := os.Hostname(); err == nil {
		h.Machine = name
	}
	return h
}

func heldBy(name string, reply hostlock.Reply) *LockHeldError {
	e := &LockHeldError{Name: name, User: reply.Holder.User, Machine: reply.Holder.Machine, PID: reply.Holder.PID, Age: reply.Age}
	if reply.Gone {
		e.FreeIn = reply.Left
	}
	return e
}

func (e *LockHeldError) sameHolder(later *LockHeldError) bool {
	return e.User == later.User && e.Machine == later.Machine && e.PID == later.PID && e.Age <= later.Age && (e.FreeIn > 0) == (later.FreeIn > 0)
}

func lockError(host inventory.Host, kind transport.Kind, cause error) error {
	return &transport.Error{Host: host.Name, Op: "lock", Kind: kind, Phase: transport.PhaseQueue, Effect: transport.NotStarted, Err: cause}
}

// interruptedLock returns the error of a Lock whose context has ended. held may be nil.
func interruptedLock(ctx context.Context, host inventory.Host, held *LockHeldError) error {
	e := transport.Interrupted(ctx, transport.PhaseQueue, transport.NotStarted)
	if held != nil {
		e.Err = fmt.Errorf("%w; %w", e.Err, held)
	}
	return lockError(host, e.Kind, e.Err)
}
