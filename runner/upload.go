package runner

import (
	"cmp"
	"context"

	"github.com/inhaul/inhaul/internal/remote/supervisor"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// Upload implements [Runner].
func (c *Client) Upload(ctx context.Context, host inventory.Host, up Upload) (TransferResult, error) {
	m := c.newMove("upload", host, up.Limits, up.Progress)
	_, err := supervisor.Become(host.Become, Command{BecomeUser: up.BecomeUser})
	invalid := cmp.Or(up.Validate(), err)
	up.Limits, up.Sharing, up.Progress = m.op.limits, m.sharing(), m.progress
	if up.Reader != nil {
		r := m.op.guardReader("Reader", up.Reader)
		m.guards = append(m.guards, r.guard)
		up.Reader = r
	}
	if up.FS != nil {
		fsys := guardedFS{m.op.guard("FS", 0), up.FS}
		m.guards = append(m.guards, fsys.guard)
		up.FS = fsys
	}
	return m.perform(ctx, invalid, func(ctx context.Context, t transport.Transferer) (TransferResult, error) {
		return t.Upload(ctx, up)
	})
}
