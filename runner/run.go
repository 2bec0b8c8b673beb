package runner

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/inhaul/inhaul/internal/call"
	"github.com/inhaul/inhaul/internal/pool"
	"github.com/inhaul/inhaul/internal/streams"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// Run implements [Runner].
func (c *Client) Run(ctx context.Context, host inventory.Host, cmd Command) (Result, error) {
	keeperOf(ctx, cmd).adopt(&cmd, c.calls.Limits)
	if onStart := cmd.OnStart; onStart != nil {
		running, end := context.WithCancel(context.Background())
		defer end()
		cmd.OnStart = func(control transport.Control) { onStart(c.calls.Control(running, host.Name, control)) }
	}
	return c.run(ctx, c.calls.New(call.Command, "run", host, cmd.Limits), host, cmd)
}

// runVia is a [transport.ViaRunner].
func (c *Client) runVia(ctx context.Context, host inventory.Host, cmd Command) (int, error) {
	res, err := c.run(ctx, c.vias.New(call.Via, "run", host, cmd.Limits), host, cmd)
	if errors.Is(err, transport.ErrExit) {
		err = nil
	}
	return res.ExitCode, err
}

func (c *Client) run(ctx context.Context, op *call.Call, host inventory.Host, cmd Command) (Result, error) {
	op.Command, op.Output = &cmd, op.Streams.Output(cmd.Stdout, cmd.Stderr, op.Limits.Capture, op.Beat)
	r := &run{op: op, host: host, keepSession: c.policy.keepSession()}
	r.status.Store(-1)
	plan := call.Plan{Invalid: cmd.Validate(), Work: r.work, Finish: r.finish}
	if cmd.Stdin != nil {
		r.stdin = op.Streams.Stdin(cmd.Stdin)
		plan.Repeatable = r.stdin.Recall
	}
	err := op.Do(ctx, plan)
	r.result.Duration = op.Age()
	return r.result, err
}

// A run is the state of one call of Run.
type run struct {
	op          *call.Call
	host        inventory.Host
	keepSession time.Duration
	stdin       *streams.Stdin // nil without input
	status      atomic.Int64   // a driver that was abandoned may still set it
	result      Result
}

// work makes one attempt.
func (r *run) work(ctx context.Context, slot *pool.Slot) error {
	cmd, conn := *r.op.Command, slot.Conn
	defer keeperOf(ctx, cmd).occupy(slot)()
	if err := transport.Require(conn, cmd.Needs()...); err != nil {
		return err
	}
	if r.op.Kind() == call.Via {
		slot.Detach()
	}
	if ctx.Value(noDrainKey{}) != nil && cmd.Drain == transport.DrainBriefly && transport.Can(conn, transport.CanDrain) {
		cmd.Drain = transport.DrainNone
	}
	cmd.Limits, cmd.KeepSession, cmd.PublicEnv = r.op.Limits, r.keepSession, nil
	cmd.Stdout, cmd.Stderr = r.op.Output.Writers()
	if r.stdin != nil {
		cmd.Stdin = r.stdin.Lend()
	}
	run := conn.Run
	if len(cmd.Prompts) > 0 {
		run = func(ctx context.Context, cmd Command) (int, error) {
			return streams.RunWithPrompts(ctx, conn, cmd, streams.Secrets(r.host, r.op.Command), r.op.Killed)
		}
	}
	status, err := run(ctx, cmd)
	if err == nil {
		r.status.Store(int64(status))
	}
	return err
}

// finish fills in the result, and makes an error of an exit status other than zero.
func (r *run) finish(err error) error {
	res := &r.result
	exit := r.op.Exit()
	res.ExitCode, res.OutputOpen, res.Signaled = int(r.status.Load()), exit.OutputOpen, exit.Signaled
	res.Stdout, res.Stderr, res.Truncated = r.op.Output.Take()
	if err != nil || res.ExitCode == 0 {
		return err
	}
	return &transport.Error{
		Host: r.host.Name, Op: "run", Kind: transport.ErrExit, Phase: transport.PhaseCommand, Effect: transport.Exited,
		ExitCode: res.ExitCode, Err: exitStatus(res.ExitCode, streams.Secrets(r.host, r.op.Command).Tail(res.Stderr)),
	}
}

// exitStatus returns the cause of an [transport.ErrExit]. stderr may be empty.
func exitStatus(code int, stderr string) error {
	if stderr == "" {
		return fmt.Errorf("exit status %d", code)
	}
	return fmt.Errorf("exit status %d: %s", code, stderr)
}

// noDrainKey marks the context of a command whose output nobody needs. It asks for
// [transport.DrainNone] where the driver has that, and is not refused elsewhere.
type noDrainKey struct{}
