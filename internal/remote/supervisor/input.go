package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/inhaul/inhaul/internal/remote/shell"
	"github.com/inhaul/inhaul/transport"
)

const (
	// inputWindow is how many bytes of input lines may be in flight: what a pipe
	// holds on every system that we know.
	inputWindow = 16 << 10
	// inputLine is how many bytes of input go in one line, at up to four
	// characters each.
	inputLine = 1000
	// bulkAfter is how much input makes a second channel worth its round trips.
	bulkAfter = 12 << 10
	// bulkWithin bounds the attempt, after which the lines carry on.
	bulkWithin = 10 * time.Second
)

// An input streams a command's stdin to the host.
type input struct {
	run   *run
	stop  context.CancelFunc
	ended atomic.Bool

	sent    int   // lines
	pending []int // the length of each line that is not yet taken
}

// startInput starts streaming, if the command has a Stdin. Its goroutine ends
// when stop is called or, if it is in a Read then, as soon as the caller frees that.
func (r *run) startInput(ctx context.Context) *input {
	ctx, cancel := context.WithCancel(ctx)
	in := &input{run: r, stop: cancel}
	if r.cmd.Stdin == nil {
		in.ended.Store(true)
		return in
	}
	go func() {
		if err := in.copy(ctx); err != nil && ctx.Err() == nil {
			r.fail(err)
		}
	}()
	return in
}

// complete reports whether all of the input has been sent, and its end.
func (in *input) complete() bool { return in.ended.Load() }

func (in *input) copy(ctx context.Context) error {
	send := in.sendLines
	var bulk *session
	tried := in.run.control.terminal // a second channel could not get past become
	buf := make([]byte, bulkAfter+1)
	for total := 0; ctx.Err() == nil; {
		n, err := in.run.cmd.Stdin.Read(buf)
		total += n
		if total > bulkAfter && !tried {
			tried = true
			if bulk = in.openBulk(ctx); bulk != nil {
				defer bulk.close()
				defer context.AfterFunc(ctx, bulk.close)()
				send = func(_ context.Context, p []byte) bool { _, err := bulk.ch.Write(p); return err == nil }
				buf = append(buf, make([]byte, 128<<10)...)
			}
		}
		delivered := n == 0 || send(ctx, buf[:n])
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return fmt.Errorf("reading the command's input: %w", err)
		case !delivered || err != nil:
			return in.end(ctx, bulk, delivered)
		}
	}
	return nil
}

// end tells the command that its input is over, provided that all of it arrived.
func (in *input) end(ctx context.Context, bulk *session, delivered bool) error {
	if bulk != nil {
		bulk.hangUp()
		status, err := bulk.ch.Wait(ctx) // which takes as long as the command does to read
		if status == 128+13 {            // SIGPIPE: the command wants no more
			return nil
		}
		if err != nil || status != 0 || !delivered {
			// If the command has exited, the link is gone, or the host is ending the tree, of
			// which that channel's cat is a part, that is the error to report.
			over := func(r report) bool { return r.exited() || r.stopped != "" }
			if r, ok := in.run.control.awaitFor(in.run.cmd.Limits.Grace+transport.Settle, over); !ok && !r.ended() {
				return errors.New("the channel for the command's input failed")
			}
			return nil
		}
	}
	if delivered && ctx.Err() == nil {
		// Marked under the lock, so that the next command's lines come after.
		s := in.run.control
		s.sending.Lock()
		defer s.sending.Unlock()
		in.ended.Store(true)
		_, _ = io.WriteString(s.ch, "eof\n")
	}
	return nil
}

// sendLines sends p in the control lines, and reports whether all of it went.
func (in *input) sendLines(ctx context.Context, p []byte) bool {
	for len(p) > 0 {
		n := min(len(p), inputLine)
		line := "input " + shell.Format(p[:n])
		if !in.awaitRoom(ctx, len(line)+1) {
			return false
		}
		in.sent++
		in.pending = append(in.pending, len(line)+1)
		in.run.control.send(line)
		p = p[n:]
	}
	return true
}

// awaitRoom waits until the window has room for size more bytes.
func (in *input) awaitRoom(ctx context.Context, size int) bool {
	_, ok := in.run.control.await(ctx, func(r report) bool {
		untaken := min(max(in.sent-r.taken, 0), len(in.pending))
		in.pending = in.pending[len(in.pending)-untaken:]
		total := size
		for _, n := range in.pending {
			total += n
		}
		return total <= inputWindow
	})
	return ok && ctx.Err() == nil
}

// openBulk returns a session whose stdin is the command's, or nil if none can be had.
func (in *input) openBulk(ctx context.Context) *session {
	control := in.run.control
	if !in.awaitRoom(ctx, inputWindow) { // the lines first, to keep the order
		return nil
	}
	r, ok := control.await(ctx, func(r report) bool { return r.feeding })
	if !ok {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, bulkWithin)
	defer cancel()
	fifo := "/tmp/inhaul-" + token()
	script := fmt.Sprintf("feeder=%d fifo=%s tag=%s mark=%s; %s", r.feeder, fifo, control.tag, in.run.mark, bulkScript)
	s, err := in.run.host.startAs(ctx, plan{become: in.run.become, script: script, extra: true})
	if err != nil {
		return nil
	}
	if s.terminal { // which has no end of input
		s.close()
		return nil
	}
	stop := context.AfterFunc(ctx, s.close)
	s.send()
	if _, ok := s.await(ctx, report.isReady); !stop() || !ok {
		s.close()
		return nil
	}
	if r.feeder == 0 {
		in.sent++
		control.send("fifo " + fifo)
		if _, ok := control.await(ctx, func(r report) bool { return r.taken == in.sent }); !ok {
			s.close()
			return nil
		}
		s.send("go")
	}
	return s
}
