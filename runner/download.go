package runner

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// Download implements [Runner].
func (c *Client) Download(ctx context.Context, host inventory.Host, down Download) (TransferResult, error) {
	t, invalid := c.newTransfer("download", host, down.Limits, down.Progress), down.Validate()
	down.Limits, down.Sharing, down.Progress = t.op.Limits, t.sharing, t.progress
	if down.Writer != nil {
		down.Writer = t.op.Streams.Writer("Writer", down.Writer)
	}
	return t.do(ctx, invalid, down.Needs(), func(ctx context.Context, driver transport.Transferer) (TransferResult, error) {
		return driver.Download(ctx, down)
	})
}

// Copy moves one file from host to host by piping a download into an upload, so
// the hosts need not reach each other. It sets down's Writer and up's Reader. The
// file is put in place only if all of it was fetched and verified.
//
// The result is the upload's, and is Verified if both halves are. The error is that
// of the half which failed first.
func Copy(ctx context.Context, r Runner, from inventory.Host, down Download, to inventory.Host, up Upload) (TransferResult, error) {
	if down.Writer != nil || up.Reader != nil {
		return TransferResult{}, &transport.Error{
			Op: "copy", Kind: transport.ErrConfig, Effect: transport.NotStarted,
			Err: errors.New("the download's Writer and the upload's Reader are Copy's to set"),
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pr, pw := io.Pipe()
	down.Writer, up.Reader = pw, pr
	var (
		once    sync.Once
		first   error
		fetched TransferResult
		half    sync.WaitGroup
	)
	ended := func(err error) {
		if err != nil {
			once.Do(func() { first = err })
			cancel()
		}
	}
	half.Go(func() {
		var err error
		fetched, err = r.Download(ctx, from, down)
		ended(err)
		pw.CloseWithError(err)
	})
	res, err := r.Upload(ctx, to, up)
	ended(err)
	if err == nil {
		_, _ = io.Copy(io.Discard, pr) // a wrapper, for a dry run, may have read none of it
	}
	_ = pr.Close()
	half.Wait()
	res.Verified = res.Verified && fetched.Verified
	return res, first
}
