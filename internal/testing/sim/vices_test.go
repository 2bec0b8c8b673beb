package sim

import (
	"errors"
	"io"
	"strings"
	"time"

	"github.com/inhaul/inhaul/runner"
)

// A vice is a way in which the caller's own code misbehaves.
type vice int

const (
	sound  vice = iota
	deaf        // takes its time, whatever its context says
	stuck       // never returns
	panics      // panics
	plain       // returns an error that is no transport.Error
	mute        // a driver that reports no phase
)

var errPlain = errors.New("a plain error")

// enter notes that a goroutine is in the caller's code, until the function that it
// returns is called.
func (w *world) enter() (leave func()) {
	w.locked(func() { w.inside++ })
	return func() { w.locked(func() { w.inside, w.lastLeft = w.inside-1, w.now() }) }
}

// indulge acts v out.
func (w *world) indulge(v vice, delay time.Duration) error {
	switch v {
	case deaf:
		time.Sleep(delay)
	case stuck:
		<-w.over.Done()
		return errPlain
	case panics:
		panic("on purpose")
	case plain:
		return errPlain
	default:
	}
	return nil
}

// A stream is the caller's reader or writer. The world's mu guards it.
type stream struct {
	call  *call
	vice  vice
	delay time.Duration
	after int // calls before the vice shows

	unread  string
	written strings.Builder
	busy    bool
}

func (c *call) newStream(content string) *stream {
	w := c.world
	return &stream{call: c, vice: rarely(w.dice, 25, deaf, deaf, stuck, panics, plain), delay: w.span(), after: w.IntN(3), unread: content}
}

func (s *stream) use(move func() (int, error)) (n int, err error) {
	c, v := s.call, sound
	defer c.enter()()
	c.locked(func() {
		c.expect(c.returned == never, nothingLeft, "a stream was called after the call had returned")
		c.expect(!s.busy, errorSaysWhy, "a stream was called twice at once")
		if s.after--; s.after < 0 {
			v = s.vice
		}
		if s.busy = true; v == panics || v == plain {
			c.streamFailed = min(c.streamFailed, c.now())
		}
	})
	err = c.indulge(v, s.delay)
	c.locked(func() {
		if s.busy = false; err == nil {
			n, err = move()
		}
	})
	return n, err
}

func (s *stream) Write(p []byte) (int, error) {
	return s.use(func() (int, error) { return s.written.Write(p) })
}

func (s *stream) Read(p []byte) (int, error) {
	return s.use(func() (int, error) {
		if s.unread == "" {
			return 0, io.EOF
		}
		n := copy(p[:min(len(p), 5)], s.unread)
		s.unread = s.unread[n:]
		return n, nil
	})
}

// newHooks returns hooks that show a vice now and then, and check the events' order.
func (w *world) newHooks() runner.Hooks {
	v, delay, every := rarely(w.dice, 50, deaf, stuck, panics), w.span(), 5+w.IntN(100)
	events, over := 0, map[uint64]bool{}
	hook := func(e runner.Event) {
		defer w.enter()()
		if over[e.ID] {
			w.breachf(errorSaysWhy, "%s has an event after its result", e.Host)
		}
		if events++; events%every != 0 || v == panics && isBystander(e.Host) {
			return
		}
		w.locked(func() { w.hookPanicked = w.hookPanicked || v == panics })
		_ = w.indulge(v, delay)
	}
	result := func(e runner.Event) {
		hook(e)
		over[e.ID] = true
	}
	return runner.Hooks{Start: hook, Phase: hook, Retry: hook, Kill: hook, Quiet: hook, Result: result}
}
