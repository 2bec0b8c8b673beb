package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/inhaul/inhaul/internal/remote/supervisor"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// Run implements [Runner].
func (c *Client) Run(ctx context.Context, host inventory.Host, cmd Command) (Result, error) {
	op := c.newOperation("run", host, cmd.Limits)
	op.command = &cmd
	r := &run{op: op, out: op.newOutput(cmd.Stdout, cmd.Stderr), res: Result{ExitCode: -1}}
	r.status.Store(-1)
	if cmd.Stdin != nil {
		r.in = op.guardReader("Stdin reader", cmd.Stdin)
		op.repeatable = func() bool { return r.lent == nil || r.lent.recall() }
	}
	_, err := supervisor.Become(host.Become, cmd)
	err = op.perform(ctx, plan{invalid: cmp.Or(cmd.Validate(), err), work: r.work, settle: r.settle, judge: r.judge})
	r.res.Duration = time.Since(op.start)
	return r.res, err
}

// A run is the state of one call of Run.
type run struct {
	op     *operation
	in     *guardedReader // nil without Stdin
	lent   *lentReader    // to the latest attempt
	out    *output
	status atomic.Int64 // for a driver that was abandoned may still return
	res    Result
}

func (r *run) work(ctx context.Context, conn transport.Conn) error {
	cmd := *r.op.command
	if err := transport.Require(conn, cmd.Needs()...); err != nil {
		return err
	}
	if ctx.Value(noDrainKey{}) != nil && cmd.Drain == transport.DrainBriefly && transport.Can(conn, transport.CanDrain) {
		cmd.Drain = transport.DrainNone
	}
	cmd.Limits, cmd.KeepSession = r.op.limits, r.op.client.pool.policy.keepSession()
	cmd.Stdout, cmd.Stderr = outputStream{r.out, 0}, outputStream{r.out, 1}
	if r.in != nil {
		r.lent = &lentReader{r: r.in}
		cmd.Stdin = r.lent
	}
	run := conn.Run
	if len(cmd.Prompts) > 0 {
		run = func(ctx context.Context, cmd Command) (int, error) {
			return converse(ctx, conn, cmd, &r.op.effectOfSuccess)
		}
	}
	status, err := run(ctx, cmd)
	if err == nil {
		r.status.Store(int64(status))
	}
	return err
}

func (r *run) settle() error {
	var failed error
	if r.in != nil {
		if err := r.in.close(); !errors.Is(err, errCutOff) {
			failed = err
		}
	}
	if missed := r.out.close(); missed != nil {
		failed = missed
	}
	r.out.fill(&r.res)
	r.res.ExitCode = int(r.status.Load())
	r.op.mu.Lock()
	defer r.op.mu.Unlock()
	r.res.OutputOpen = r.op.outputOpen
	return failed
}

func (r *run) judge(err error) error {
	if err != nil || r.res.ExitCode == 0 {
		return err
	}
	message := fmt.Sprintf("exit status %d", r.res.ExitCode)
	if said := r.op.redactor().lastLines(r.res.Stderr); said != "" {
		message += ": " + said
	}
	return &transport.Error{
		Host: r.op.host.Name, Op: r.op.name, Kind: transport.ErrExit, Phase: transport.PhaseCommand, Effect: transport.Exited,
		ExitCode: r.res.ExitCode, Err: errors.New(message),
	}
}

// A lentReader is Stdin for one attempt. A driver may leave a goroutine about to
// read it, which must not take bytes from the next attempt.
type lentReader struct {
	r     io.Reader
	state atomic.Int32
}

const (
	stdinUnread int32 = iota
	stdinRead
	stdinRecalled
)

func (l *lentReader) Read(p []byte) (int, error) {
	if l.state.CompareAndSwap(stdinUnread, stdinRead); l.state.Load() == stdinRecalled {
		return 0, errCutOff
	}
	return l.r.Read(p)
}

// recall takes the reader back, unless it has been read.
func (l *lentReader) recall() bool {
	l.state.CompareAndSwap(stdinUnread, stdinRecalled)
	return l.state.Load() == stdinRecalled
}

// noDrainKey marks the context of a command whose output nobody needs. It asks for
// [transport.DrainNone] where the driver has that, and is not refused elsewhere.
type noDrainKey struct{}
