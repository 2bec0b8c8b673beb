package supervisor

import (
	"context"
	"io"
	"slices"
	"testing"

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
