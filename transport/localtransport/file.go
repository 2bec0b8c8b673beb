package localtransport

import (
	"context"

	"github.com/inhaul/inhaul/internal/transfer"
	"github.com/inhaul/inhaul/internal/transfer/shellstore"
	"github.com/inhaul/inhaul/transport"
)

// Upload implements [transport.Transferer]. It starts no process, except under become
// and for ValidateWith, Owner and Group.
func (c *conn) Upload(ctx context.Context, up transport.Upload) (transport.TransferResult, error) {
	if c.becomes || up.BecomeUser != "" || up.ValidateWith != "" || up.Owner != "" || up.Group != "" {
		return shellstore.Transferer{Run: c.Run}.Upload(ctx, up)
	}
	return transfer.Upload(ctx, c.openFiles, up)
}

// Download implements [transport.Transferer]. It starts no process, except under become.
func (c *conn) Download(ctx context.Context, down transport.Download) (transport.TransferResult, error) {
	if c.becomes || down.BecomeUser != "" {
		return shellstore.Transferer{Run: c.Run}.Download(ctx, down)
	}
	return transfer.Download(ctx, c.openFiles, down)
}

func (c *conn) openFiles(_ context.Context, alive func()) (transfer.Store, error) {
	if err := c.Err(); err != nil {
		return nil, &transport.Error{Kind: transport.ErrLost, Phase: transport.PhaseSession, Effect: transport.NotStarted, Err: err}
	}
	return transfer.Local(alive), nil
}
