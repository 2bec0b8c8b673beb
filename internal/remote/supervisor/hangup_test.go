package supervisor

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/proctree"
	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// A dying link can close a session's output before its input. If a command with open stdin
// exits in between, ksh93 loses to SIGPIPE the process that would wait for its feeder.
func TestOutputThatClosesBeforeInputLeavesNothing(t *testing.T) {
	t.Parallel()
	lab.Need(t, "ksh93")
	if !lab.Isolate(t, lab.Isolation{}) {
		return
	}
	children := &proctree.Channels{Reaper: new(proctree.Reaper)}
	var ch *proctree.Channel
	h := New(func(_ context.Context, req Request) (_ Channel, err error) {
		const lateEOF = `{ exec 2>&-; cat; sleep 3; } | setsid ksh93 "$@"`
		ch, err = children.Open(slices.Concat([]string{"/bin/sh", "-c", lateEOF, "sh"}, req.Args[1:]), false)
		return ch, err
	}, inventory.Become{}, false)

	stdin, input := io.Pipe()
	_, err := h.Run(t.Context(), transport.Command{Shell: "sleep 1", Stdin: stdin, OnStart: func(transport.Control) { _ = ch.Close() }})
	if err == nil {
		t.Error("the command succeeded on a closed channel")
	}
	lab.Check(t, input.Close())
	h.Close()
	h.Wait()
	lab.Check(t, children.Close())
	lab.Local(t).WaitNoProcesses(t)
}

// A lingering channel still delivers what was on its way when it was closed.
type lingering struct{ Channel }

func (lingering) Close() error { return nil }

// A link can come back just as it is given up. The rest of the output then has nowhere to go.
func TestAnExitStatusThatFollowsDiscardedOutputIsNoSuccess(t *testing.T) {
	t.Parallel()
	if !lab.Isolate(t, lab.Isolation{}) {
		return
	}
	children := &proctree.Channels{Reaper: new(proctree.Reaper)}
	var ch *proctree.Channel
	h := New(func(_ context.Context, req Request) (_ Channel, err error) {
		ch, err = children.Open(req.Args, false)
		return lingering{ch}, err
	}, inventory.Become{}, false)

	var stdout strings.Builder
	_, err := h.Run(t.Context(), transport.Command{
		Shell: "until [ -e /tmp/closed ]; do sleep 0.05; done; echo last words", Stdout: &stdout,
		OnStart: func(transport.Control) {
			h.Close()
			lab.Check(t, os.WriteFile("/tmp/closed", nil, 0o600))
			time.Sleep(time.Second) // as on a busy machine, the call is the last to wake
		},
	})
	if !errors.Is(err, transport.ErrLost) {
		t.Errorf("got %v, with the output %q", err, stdout.String())
	}
	lab.Check(t, ch.Close())
	h.Wait()
	lab.Check(t, children.Close())
}
