package runner

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/inhaul/inhaul/internal/call"
	"github.com/inhaul/inhaul/internal/pool"
	"github.com/inhaul/inhaul/internal/remote/hostlock"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// A lockKeeper is the command that tries once to take a lock, and then holds it.
type lockKeeper struct {
	host     inventory.Host
	name     string
	cancel   context.CancelFunc
	requests chan string         // lines for the host; there is room for a renewal and a release
	replies  chan hostlock.Reply // closed when Run has returned
	err      error               // Run's, once replies is closed

	mu    sync.Mutex
	terms lockTerms
	slot  *pool.Slot // while the command runs
	unpin func()
}

// lockTerms is what the Client, behind any wrappers, has told a keeper.
type lockTerms struct {
	known bool
	times hostlock.Times
}

type lockKeeperKey struct{}

// startKeeper starts the command. It outlasts ctx, and is no part of a host's work in [Each].
func startKeeper(ctx context.Context, r Runner, host inventory.Host, req hostlock.Request) *lockKeeper {
	k := &lockKeeper{host: host, name: req.Name, requests: make(chan string, 2), replies: make(chan hostlock.Reply)}
	ctx, k.cancel = context.WithCancel(context.WithValue(call.WithoutScope(context.WithoutCancel(ctx)), lockKeeperKey{}, k))
	cmd := req.Command()
	hostlock.TimesFor(Limits{}.Or(Limits{})).Apply(&cmd)
	cmd.Stdin, cmd.Stdout = &lockInput{lines: k.requests, done: ctx.Done()}, &lockOutput{replies: k.replies, done: ctx.Done()}
	go func() {
		defer close(k.replies)
		defer k.cancel()
		_, k.err = r.Run(ctx, host, cmd)
	}()
	return k
}

// outcome waits for the host's first line, and leaves the command running only if that is Held.
func (k *lockKeeper) outcome(ctx context.Context) (hostlock.Reply, error) {
	var reply hostlock.Reply
	select {
	case reply = <-k.replies:
	case <-ctx.Done():
		k.stop()
		return reply, interruptedLock(ctx, k.host, nil)
	}
	known := k.limits().known
	if reply.Status == hostlock.Held && known {
		k.freeSlot()
		return reply, nil
	}
	k.requests <- hostlock.Release
	exiting, cancel := context.WithTimeout(ctx, releaseWithin)
	defer cancel()
	defer context.AfterFunc(exiting, k.cancel)()
	k.awaitExit(nil)

	switch {
	case reply.Status == hostlock.Busy, reply.Status == hostlock.Contended:
		return reply, nil
	case reply.Status == hostlock.Failed:
		return reply, lockError(k.host, transport.ErrFile, fmt.Errorf("cannot take %q: %s", k.name, reply.Text))
	case reply.Status == "" && k.err != nil:
		e := transport.ErrorOf(k.err)
		e.Host, e.Effect = k.host.Name, transport.NotStarted // whatever became of the keeper, the caller's work has not begun
		if e.Op != "connect" {
			e.Op = "lock"
		}
		return reply, e
	case !known:
		return reply, call.Refuse(k.host.Name, "lock", errors.New("the Runner did not pass the lock's command on to a Client, with its context"))
	}
	return reply, lockError(k.host, transport.ErrProtocol, errors.New("the host did not say whether it has taken the lock"))
}

// awaitExit discards replies until Run has returned, or patience fires.
func (k *lockKeeper) awaitExit(patience <-chan time.Time) {
	for open := true; open; {
		select {
		case _, open = <-k.replies:
		case <-patience:
			return
		}
	}
}

// stop ends the command, and waits for Run to return.
func (k *lockKeeper) stop() {
	k.cancel()
	k.awaitExit(nil)
}

// whyEnded explains a reply that is out of place, or the end of the replies.
func (k *lockKeeper) whyEnded(reply hostlock.Reply, open bool) error {
	switch {
	case open:
		return errors.New(cmp.Or(reply.Text, "the host's answer is out of place"))
	case k.err != nil:
		return errors.New(call.Reason(k.err))
	}
	return errors.New("its process on the host has exited")
}

func (k *lockKeeper) limits() lockTerms {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.terms
}

// freeSlot gives the command's slot back to the pool, and keeps its connection open.
func (k *lockKeeper) freeSlot() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.slot != nil {
		k.unpin = k.slot.Pin().Release
		k.slot.Release(pool.Healthy)
	}
}

// keeperOf returns the keeper whose command cmd is, or nil. A wrapper may run commands
// of its own under a keeper's context.
func keeperOf(ctx context.Context, cmd Command) *lockKeeper {
	k, _ := ctx.Value(lockKeeperKey{}).(*lockKeeper)
	if k == nil {
		return nil
	}
	if _, ok := hostlock.RequestOf(cmd); !ok {
		return nil
	}
	return k
}

// adopt is called by the Client, with its limits, before it runs the keeper's command.
// It does nothing if k is nil.
func (k *lockKeeper) adopt(cmd *Command, limits Limits) {
	if k == nil {
		return
	}
	limits = limits.Or(Limits{})
	times := hostlock.TimesFor(limits)
	times.Apply(cmd)
	cmd.Limits.Grace = min(cmd.Limits.Grace, limits.Grace) // or Close would wait for longer than it promises
	cmd.Limits.Queue = limits.Queue                        // its default would be the command limit, which is Never
	k.mu.Lock()
	defer k.mu.Unlock()
	k.terms = lockTerms{known: true, times: times}
}

// occupy is called by the Client for each attempt, and the function that it returns
// after the attempt. Both do nothing if k is nil.
func (k *lockKeeper) occupy(slot *pool.Slot) (leave func()) {
	if k == nil {
		return func() {}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.slot = slot
	return func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.unpin != nil {
			k.unpin()
		}
		k.slot, k.unpin = nil, nil
	}
}

// A lockInput is a keeper's stdin. It never ends, for only a line releases a lock.
type lockInput struct {
	lines <-chan string
	done  <-chan struct{}
	rest  string
}

func (in *lockInput) Read(p []byte) (int, error) {
	if in.rest == "" {
		select {
		case in.rest = <-in.lines:
		case <-in.done:
			return 0, io.ErrClosedPipe
		}
	}
	n := copy(p, in.rest)
	in.rest = in.rest[n:]
	return n, nil
}

// A lockOutput is a keeper's stdout.
type lockOutput struct {
	replies chan<- hostlock.Reply
	done    <-chan struct{}
	line    []byte // unfinished
}

func (out *lockOutput) Write(p []byte) (int, error) {
	const maxReply = 4 << 10
	for part := range bytes.Lines(p) {
		out.line = append(out.line, part[:min(len(part), maxReply-len(out.line))]...)
		if !bytes.HasSuffix(part, []byte("\n")) {
			break
		}
		select {
		case out.replies <- hostlock.ParseReply(string(out.line)):
		case <-out.done:
		}
		out.line = out.line[:0]
	}
	return len(p), nil
}
