package runner

import (
	"cmp"
	"context"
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

// lastReportWithin is how long a finished transfer waits for its Progress function.
const lastReportWithin = time.Second

// A transferCall is the state of one call of Upload or Download.
type transferCall struct {
	op       *call.Call
	sharing  transport.Sharing
	reporter *streams.Reporter // nil without a Progress function
}

func (c *Client) newTransfer(name string, host inventory.Host, limits Limits, progress func(Progress)) *transferCall {
	t := &transferCall{
		op:      c.calls.New(call.Transfer, name, host, limits),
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
func (t *transferCall) do(ctx context.Context, invalid error, move func(context.Context, transport.Transferer) (TransferResult, error)) (TransferResult, error) {
	var latest atomic.Pointer[TransferResult] // a driver that was abandoned may still set it
	err := t.op.Do(ctx, call.Plan{Invalid: invalid, Work: func(ctx context.Context, slot *pool.Slot) error {
		transferer, ok := slot.Conn.(transport.Transferer)
		if !ok {
			transferer = shellstore.Transferer{Run: slot.Conn.Run}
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
	return res, err
}
