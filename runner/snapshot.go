package runner

import (
	"context"
	"time"

	"github.com/inhaul/inhaul/internal/call"
	"github.com/inhaul/inhaul/transport"
)

// An Activity is something that a [Client] is doing. It holds no secret, and its
// text is safe to print.
type Activity struct {
	ID      uint64 // for [Client.Diagnose]; zero if Abandoned
	Host    string
	Op      string // "run" and so on
	Command string // the start of it, if there is one; or the address of a tunnel or a listener
	Phase   transport.Phase
	Via     string // the jump host that the phase concerns, if any

	Age      time.Duration
	Quiet    time.Duration // since the last output, bytes moved or change of phase
	LastLine string        // of output

	Attempt   int   // counted from 1
	LastError error // why the attempt before it failed

	// Abandoned marks a goroutine that is stuck in the caller's own reader, writer
	// or transport, after its call has returned. Op says which.
	Abandoned bool
}

// Snapshot lists everything in flight, and the open tunnels and listeners, oldest first.
func (c *Client) Snapshot() []Activity {
	return convertAll(c.calls.Snapshot(), func(a call.Activity) Activity { return Activity(a) })
}

// Diagnose looks at the command of the [Activity] with this ID, without disturbing
// it, and says what it is waiting for. It gives the host 10 seconds to answer.
//
// The error is of kind [transport.ErrConflict] if there is no command to look at:
// it has not started, has ended or is Raw, or the driver cannot look.
func (c *Client) Diagnose(ctx context.Context, id uint64) (*transport.Diagnosis, error) {
	return c.calls.Diagnose(ctx, id)
}
