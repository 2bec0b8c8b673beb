package sim

import (
	"context"
	"strings"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// newTransfer returns an upload over a file that exists, or a download of that file.
func (w *world) newTransfer(host inventory.Host) func(context.Context) error {
	c := w.newCall(oneOf(w.dice, "upload", "download"), host)
	c.idle = c.limits.Stall
	path, old := "/tmp/"+c.name, "what was there before "+c.name
	w.fleet.WriteFile(host.Name, path, []byte(old), 0o644)
	var report func(runner.Progress)
	if w.percent(30) {
		s := c.newStream("")
		if s.vice == plain {
			s.vice = sound // it has no error to return
		}
		report = func(runner.Progress) { _, _ = s.Write(nil) }
	}
	if strings.HasPrefix(c.name, "upload") {
		return c.newUpload(runner.Upload{Remote: path, Limits: c.own, Progress: report}, old)
	}
	return c.newDownload(runner.Download{Remote: path, Limits: c.own, Progress: report}, old)
}

func (c *call) newUpload(up runner.Upload, old string) func(context.Context) error {
	content, effect := "the content of "+c.name, transport.NotStarted
	up.Reader = c.newStream(content)
	check := func() {
		data, _ := c.fleet.ReadFile(c.host.Name, up.Remote)
		got := string(data)
		c.expect(got == old || got == content, nothingLeft, "the file is damaged: %q", got)
		c.expect(effect == transport.Unknown || (got == content) == (effect == transport.Exited), errorSaysWhy, "the effect is %v, and the file has %q", effect, got)
	}
	c.lastWords = append(c.lastWords, check)
	return func(ctx context.Context) error {
		c.locked(func() { effect = transport.Unknown })
		err := c.observe(ctx, func(ctx context.Context) error {
			_, err := c.runner.Upload(ctx, c.host, up)
			return err
		})
		c.locked(func() {
			effect = effectOf(err)
			check()
		})
		return err
	}
}

func (c *call) newDownload(down runner.Download, content string) func(context.Context) error {
	writer := c.newStream("")
	down.Writer = writer
	return func(ctx context.Context) error {
		err := c.observe(ctx, func(ctx context.Context) error {
			_, err := c.runner.Download(ctx, c.host, down)
			return err
		})
		c.locked(func() {
			got := writer.written.String()
			c.expect(strings.HasPrefix(content, got), nothingTwice, "the writer got %q", got)
			c.expect(err != nil || got == content, errorSaysWhy, "a success, and the writer got %q", got)
		})
		return err
	}
}

func (c *witnessConn) Upload(ctx context.Context, up transport.Upload) (res transport.TransferResult, err error) {
	up.Progress = callOf(ctx).beating(up.Progress)
	err = c.attend(ctx, func(ctx context.Context) (err error) {
		res, err = c.Conn.(transport.Transferer).Upload(ctx, up)
		return err
	})
	return res, err
}

func (c *witnessConn) Download(ctx context.Context, down transport.Download) (res transport.TransferResult, err error) {
	down.Progress = callOf(ctx).beating(down.Progress)
	err = c.attend(ctx, func(ctx context.Context) (err error) {
		res, err = c.Conn.(transport.Transferer).Download(ctx, down)
		return err
	})
	return res, err
}

func (c *call) beating(report func(transport.Progress)) func(transport.Progress) {
	return func(p transport.Progress) {
		c.locked(c.beat)
		report(p)
	}
}
