package runner

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/inhaul/inhaul/internal/call"
	"github.com/inhaul/inhaul/internal/pool"
	"github.com/inhaul/inhaul/internal/streams"
	"github.com/inhaul/inhaul/internal/transfer/shellstore"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// An Upload is a file or a tree to put on a host.
type Upload = transport.Upload

// A Download is a file or a tree to fetch from a host.
type Download = transport.Download

// Progress says how far a transfer is.
type Progress = transport.Progress

// A TransferResult is what an [Upload] or a [Download] did.
type TransferResult = transport.TransferResult

// A Change is what a transfer did to one path, or in a dry run would do.
type Change = transport.Change

// lastReportWithin is how long a finished transfer waits for its Progress function.
const lastReportWithin = time.Second

// A transferCall is the state of one call of Upload or Download.
type transferCall struct {
	op       *call.Call
	host     inventory.Host
	sharing  transport.Sharing
	reporter *streams.Reporter // nil without a Progress function
}

func (c *Client) newTransfer(name string, host inventory.Host, limits Limits, progress func(Progress)) *transferCall {
	t := &transferCall{
		op:      c.calls.New(call.Transfer, name, host, limits),
		host:    host,
		sharing: transport.Sharing{KeepSession: c.policy.keepSession(), Channels: c.policy.TransferChannels},
	}
	if progress != nil {
		t.reporter = t.op.Streams.Reporter(progress)
	}
	return t
}

// progress is the driver's Progress function.
func (t *transferCall) progress(p Progress) {
	t.op.Beat()
	if t.reporter != nil {
		t.reporter.Update(p)
	}
}

// do calls move with the connection's Transferer, or with one that uses the host's sh.
// It refuses a Transferer that lacks one of needs.
func (t *transferCall) do(ctx context.Context, invalid error, needs []transport.Ability, move func(context.Context, transport.Transferer) (TransferResult, error)) (TransferResult, error) {
	var latest atomic.Pointer[TransferResult] // a driver that was abandoned may still set it
	err := t.op.Do(ctx, call.Plan{Invalid: invalid, Work: func(ctx context.Context, slot *pool.Slot) error {
		transferer, ok := slot.Conn.(transport.Transferer)
		if !ok {
			transferer = shellstore.Transferer{Run: slot.Conn.Run}
		} else if err := transport.Require(slot.Conn, needs...); err != nil {
			return err
		}
		if t.reporter != nil {
			defer t.reporter.Start(ctx, min(lastReportWithin, t.op.Limits.Stall/2))()
		}
		res, err := move(ctx, transferer)
		latest.Store(&res)
		return err
	}})
	res := *cmp.Or(latest.Load(), &TransferResult{})
	res.Duration = t.op.Age()
	t.redactDiffs(res.Changes.All())
	return res, err
}

// redactDiffs hides the host's passwords in the diffs that hold one.
func (t *transferCall) redactDiffs(changes []Change) {
	secrets := streams.Secrets(t.host, nil)
	for i, change := range changes {
		if slices.ContainsFunc(secrets, func(secret string) bool { return strings.Contains(change.Diff, secret) }) {
			changes[i].Diff = secrets.Hide(change.Diff)
		}
	}
}
