package runner

import (
	"context"
	"errors"
	"sync"
	"time"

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

// A move is the state of one call of Upload or Download.
type move struct {
	op       *operation
	guards   []*guard
	reporter *reporter // nil without a Progress function

	mu  sync.Mutex // for a driver that was abandoned may still return
	res TransferResult
}

func (c *Client) newMove(name string, host inventory.Host, limits Limits, progress func(Progress)) *move {
	m := &move{op: c.newOperation(name, host, limits)}
	m.op.phaseOfWork = transport.PhaseTransfer
	if progress != nil {
		m.reporter = newReporter(m.op, progress)
	}
	return m
}

func (m *move) sharing() transport.Sharing {
	policy := m.op.client.pool.policy
	return transport.Sharing{KeepSession: policy.keepSession(), Channels: policy.TransferChannels}
}

// progress is the driver's Progress function.
func (m *move) progress(p Progress) {
	m.op.beat()
	if m.reporter != nil {
		m.reporter.note(p)
	}
}

func (m *move) perform(ctx context.Context, invalid error, do func(context.Context, transport.Transferer) (TransferResult, error)) (TransferResult, error) {
	err := m.op.perform(ctx, plan{invalid: invalid, settle: m.settle, work: func(ctx context.Context, conn transport.Conn) error {
		t, ok := conn.(transport.Transferer)
		if !ok {
			t = shellstore.Transferer{Run: conn.Run}
		}
		if m.reporter != nil {
			defer m.reporter.start(ctx)()
		}
		res, err := do(ctx, t)
		m.mu.Lock()
		defer m.mu.Unlock()
		m.res = res
		return err
	}})
	m.mu.Lock()
	defer m.mu.Unlock()
	m.res.Duration = time.Since(m.op.start)
	return m.res, err
}

func (m *move) settle() (failed error) {
	if m.reporter != nil {
		m.guards = append(m.guards, m.reporter.guard)
	}
	for _, g := range m.guards {
		if err := g.close(); err != nil && !errors.Is(err, errCutOff) {
			failed = err
		}
	}
	return failed
}
