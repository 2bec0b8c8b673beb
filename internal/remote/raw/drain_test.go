package raw

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inhaul/inhaul/transport"
)

// An exitedChannel has reported the status 0, and has its stderr yet to deliver.
type exitedChannel struct{ stderr *io.PipeReader }

func (exitedChannel) Write(p []byte) (int, error)       { return len(p), nil }
func (exitedChannel) CloseWrite() error                 { return nil }
func (exitedChannel) Wait(context.Context) (int, error) { return 0, nil }
func (exitedChannel) Stdout() io.Reader                 { return strings.NewReader("") }
func (c exitedChannel) Stderr() io.Reader               { return c.stderr }
func (c exitedChannel) Close() error                    { return c.stderr.Close() }

func TestACancelThatFollowsTheStatusLosesNoOutput(t *testing.T) {
	const cancelAt, behind = 10 * time.Millisecond, 10 * time.Millisecond
	for name, c := range map[string]struct {
		send func(*io.PipeWriter) // begins a moment after the cancel
		want string
		open bool
		kind transport.Kind
	}{
		"the last line":   {send: func(w *io.PipeWriter) { _, _ = io.WriteString(w, "last\n"); w.Close() }, want: "last\n"},
		"a daemon's line": {send: func(w *io.PipeWriter) { _, _ = io.WriteString(w, "last\n") }, want: "last\n", open: true},
		"a short backlog": {want: strings.Repeat("\x00", 3*backlogPacket), send: func(w *io.PipeWriter) {
			for range 3 {
				_, _ = w.Write(make([]byte, backlogPacket))
				time.Sleep(drainTick)
			}
			w.Close()
		}},
		"an endless backlog": {kind: transport.ErrCanceled, send: func(w *io.PipeWriter) {
			for err := error(nil); err == nil; time.Sleep(behind) {
				_, err = w.Write(make([]byte, backlogPacket))
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				open := false
				ctx, cancel := context.WithCancel(transport.WithTrace(t.Context(), &transport.Trace{OutputOpen: func() { open = true }}))
				stderr, server := io.Pipe()
				time.AfterFunc(cancelAt, cancel)
				time.AfterFunc(cancelAt+behind, func() { c.send(server) })

				var got strings.Builder
				began := time.Now()
				_, err := Run(ctx, exitedChannel{stderr}, Link{Go: func(f func()) { go f() }}, transport.Command{Stderr: &got, Drain: transport.DrainFully})
				if late := time.Since(began) - cancelAt; late > backlogWait {
					t.Errorf("it returned %v after the cancel", late)
				}
				time.Sleep(time.Second) // for the sender to end

				if c.kind != "" {
					if e := transport.ErrorOf(err); err == nil || e.Kind != c.kind || e.Effect != transport.Exited {
						t.Errorf("got %v; want the kind %v and the effect %v", err, c.kind, transport.Exited)
					}
				} else if err != nil || got.String() != c.want || open != c.open {
					t.Errorf("got %.20q, open %v, error %v; want %.20q, open %v", &got, open, err, c.want, c.open)
				}
			})
		})
	}
}
