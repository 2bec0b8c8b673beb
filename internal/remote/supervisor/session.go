package supervisor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/inventory"
)

// A session is one channel with a shell at its far end.
type session struct {
	ch       Channel
	tag      string // in the shell's argument list; names the session on the host
	prefix   string // of its markers; in no argument list
	become   inventory.Become
	terminal bool

	// These belong to whoever is using the session.
	commands    int       // how many it has been given
	inspections int       // how many it has been asked for
	expires     time.Time // when its lease runs out, at the earliest

	questions   atomic.Int32 // how many "ask" lines it has been sent
	becomeHello atomic.Int32 // which hello is the other user's, once become has begun on a terminal

	sending  sync.Mutex // held for each write to ch, and never together with mu
	preamble string     // lines still to be sent, ahead of the next ones

	sink    atomic.Pointer[sink]
	writing atomic.Int32 // writes to a sink that are in progress

	mu      sync.Mutex
	report  report
	heard   time.Time
	noise   [2][]byte     // the last of what is not a command's, on stdout and stderr
	changed chan struct{} // made for whoever waits, and closed with the next change of report
}

// A sink is where a running command's output goes.
type sink struct {
	streams     [2]io.Writer
	interactive bool
	fail        func(error)
}

func token() string { return rand.Text()[:16] }

func (s *session) update(change func(*report)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.report)
	s.heard = time.Now()
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// snapshot returns the report, and a channel that is closed when it next changes.
func (s *session) snapshot() (report, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.report, s.changed
}

// await waits until the report satisfies want. It gives up when the channel or
// ctx ends.
func (s *session) await(ctx context.Context, want func(report) bool) (report, bool) {
	for {
		r, changed := s.snapshot()
		if ok := want(r); ok || r.ended() {
			return r, ok
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return r, false
		}
	}
}

// awaitFor is await with a time limit in place of a context.
func (s *session) awaitFor(limit time.Duration, want func(report) bool) (report, bool) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return s.await(ctx, want)
}

// reset forgets the last command.
func (s *session) reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.report.progress = progress{}
	s.noise = [2][]byte{}
}

// send writes lines in one piece. It can block until the channel is closed. It
// has no error to return: a channel that fails is seen to end.
func (s *session) send(lines ...string) {
	s.sending.Lock()
	defer s.sending.Unlock()
	text := s.preamble
	s.preamble = ""
	if len(lines) > 0 {
		text += strings.Join(lines, "\n") + "\n"
	}
	_, _ = io.WriteString(s.ch, text)
}

// hangUp ends the channel's input.
func (s *session) hangUp() {
	s.sending.Lock()
	defer s.sending.Unlock()
	_ = s.ch.CloseWrite()
}

// close ends the session for all who wait on it, even if its link is dead.
func (s *session) close() {
	s.sink.Store(nil)
	_ = s.ch.Close()
	s.update(func(r *report) { r.closed = true })
}

// silence returns how long the host has sent nothing. The time that a slow writer
// holds up the stream does not count.
func (s *session) silence() time.Duration {
	if s.writing.Load() > 0 {
		return 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.heard)
}

func (s *session) interactive() bool {
	k := s.sink.Load()
	return k != nil && k.interactive
}

// deliver writes a command's output to the sink's stream of that index, and reports
// whether there is still a sink.
func (s *session) deliver(p []byte, index int) (attached bool) {
	s.writing.Add(1)
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.heard = time.Now()
		s.writing.Add(-1)
	}()
	k := s.sink.Load()
	if k == nil || k.streams[index] == nil {
		return k != nil
	}
	n, err := k.streams[index].Write(p)
	if err == nil && n < len(p) {
		err = io.ErrShortWrite
	}
	if err != nil {
		k.streams[index] = nil
		k.fail(fmt.Errorf("writing the command's output: %w", err))
	}
	return true
}

// detach ends the delivery of output. It lets a write that has just begun finish,
// but does not wait for one that is stuck.
func (s *session) detach() {
	s.sink.Store(nil)
	for range 50 {
		if s.writing.Load() == 0 {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// printed returns what the host has printed, outside any command, since the last hello.
func (s *session) printed() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	text := string(s.noise[0]) + "\n" + string(s.noise[1])
	if password := s.become.Password; !password.IsZero() {
		text = strings.ReplaceAll(text, password.Reveal(), password.String())
	}
	return hosttext.Excerpt(text, 300)
}

// exitStatus returns how the program at the far end exited, once the channel's
// output has ended; or why the link failed.
func (s *session) exitStatus() (int, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 500*time.Millisecond)
	defer cancel()
	status, err := s.ch.Wait(ctx)
	if err != nil && ctx.Err() != nil {
		return 0, errors.New("the session ended with no exit status")
	}
	return status, err
}
