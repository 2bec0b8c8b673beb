package runner

import (
	"context"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// Upload implements [Runner].
func (c *Client) Upload(ctx context.Context, host inventory.Host, up Upload) (TransferResult, error) {
	t, invalid := c.newTransfer("upload", host, up.Limits, up.Progress), up.Validate()
	up.Limits, up.Sharing, up.Progress = t.op.Limits, t.sharing, t.progress
	if up.Reader != nil {
		up.Reader = t.op.Streams.Reader("Reader", up.Reader)
	}
	if up.FS != nil {
		up.FS = t.op.Streams.FS(up.FS)
	}
	return t.do(ctx, invalid, up.Needs(), func(ctx context.Context, driver transport.Transferer) (TransferResult, error) {
		return driver.Upload(ctx, up)
	})
}
