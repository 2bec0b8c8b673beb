package runner_test

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
	"github.com/inhaul/inhaul/watchdog"
)

func TestTransferSurvivesTheCallersCode(t *testing.T) {
	host := inventory.Host{Name: "web1"}
	source := fstest.MapFS{"f": {Data: []byte("new")}}
	for name, transfer := range map[string]func(*runner.Client, func()) error{
		"Reader": func(c *runner.Client, misbehave func()) error {
			f, _ := hookedFS{source, func(int) { misbehave() }}.Open("f")
			_, err := c.Upload(context.Background(), host, runner.Upload{Reader: f, Remote: "/tmp/f"})
			return err
		},
		"FS": func(c *runner.Client, misbehave func()) error {
			_, err := c.Upload(context.Background(), host, runner.Upload{FS: hookedFS{source, func(int) { misbehave() }}, Local: "f", Remote: "/tmp/f"})
			return err
		},
		"Writer": func(c *runner.Client, misbehave func()) error {
			_, err := c.Download(context.Background(), host, runner.Download{Writer: fileSink(func([]byte) { misbehave() }), Remote: "/tmp/f"})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				fleet := memtransport.New()
				fleet.WriteFile("*", "/tmp/f", []byte("older"), 0o644)
				c := newClient(t, runner.WithTransport(fleet))

				err := transfer(c, func() { panic("boom") })
				wantError(t, err, "local/transfer/stopped", "the caller's "+name, "boom")

				release, start := make(chan struct{}), time.Now()
				err = transfer(c, func() { <-release })
				wantError(t, err, "idle/transfer/stopped", "WithStallTimeout", "the caller's "+name+" was blocked")
				if took := time.Since(start); took > time.Minute+time.Second {
					t.Errorf("it took %v", took)
				}
				close(release)
				synctest.Wait()
				if left, _ := fs.ReadDir(fleet.FS("web1"), "tmp"); len(left) != 1 {
					t.Errorf("the host has %v", left)
				}
				if got, _ := fleet.ReadFile("web1", "/tmp/f"); string(got) != "older" {
					t.Errorf("the file has %q", got)
				}
			})
		})
	}
}

func TestTransferProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 8 << 20
		c := newClient(t, runner.WithTransport(memtransport.New()))
		upload := func(path string, progress func(runner.Progress)) (runner.TransferResult, error) {
			up := uploadOf(make([]byte, size), path)
			up.FS, up.Progress = hookedFS{up.FS, func(int) { time.Sleep(30 * time.Millisecond) }}, progress
			return c.Upload(t.Context(), inventory.Host{Name: "web1"}, up)
		}
		var seen []runner.Progress
		res, err := upload("/tmp/a", func(p runner.Progress) {
			if len(seen) > 0 && p.Bytes < seen[len(seen)-1].Bytes {
				t.Errorf("%+v follows %+v", p, seen[len(seen)-1])
			}
			seen = append(seen, p)
		})
		if most := int(res.Duration/(100*time.Millisecond)) + 2; err != nil || len(seen) < 5 || len(seen) > most {
			t.Fatalf("%d reports in %v: %v", len(seen), res.Duration, err)
		}
		if want := (runner.Progress{Path: "/tmp/a", Bytes: size, Total: size}); seen[len(seen)-1] != want {
			t.Errorf("the last report is %+v, want %+v", seen[len(seen)-1], want)
		}

		release := make(chan struct{})
		defer close(release)
		if blocked, err := upload("/tmp/b", func(runner.Progress) { <-release }); err != nil || blocked.Duration > res.Duration+2*time.Second {
			t.Errorf("with a blocked Progress: %+v, %v", blocked, err)
		}
		_, err = upload("/tmp/c", func(runner.Progress) { panic("boom") })
		if _, ok := errors.AsType[*watchdog.PanicError](err); !ok || !errors.Is(err, transport.ErrLocal) {
			t.Errorf("with a Progress that panics: %v", err)
		}
	})
}

func TestBadTransferIsRefusedBeforeConnecting(t *testing.T) {
	fleet := memtransport.New()
	c, host, text := newClient(t, runner.WithTransport(fleet)), inventory.Host{Name: "web1"}, strings.NewReader("")
	for words, up := range map[string]runner.Upload{
		"no source":        {Remote: "f"},
		"both a Reader":    {Reader: text, Local: "f", Remote: "f"},
		"path is empty":    {Local: "f"},
		"NUL":              {Local: "f", Remote: "a\x00b"},
		"has no name":      {Reader: text, Remote: "/tmp/"},
		"in an fs.FS":      {FS: fstest.MapFS{}, Local: "/f", Remote: "f"},
		"fs.ModeSetuid":    {Local: "f", Remote: "f", Mode: 0o4755},
		"size limit is ne": {Local: "f", Remote: "f", MaxBytes: -1},
		"stall limit":      {Local: "f", Remote: "f", Limits: runner.Limits{Stall: -1}},
	} {
		_, err := c.Upload(t.Context(), host, up)
		wantError(t, err, "config//not-started", "web1: upload", words)
	}
	for words, down := range map[string]runner.Download{
		"no destination": {Remote: "f"},
		"both a Writer":  {Remote: "f", Local: "f", Writer: io.Discard},
	} {
		_, err := c.Download(t.Context(), host, down)
		wantError(t, err, "config//not-started", "web1: download", words)
	}
	if dials := fleet.Stats().Dials; dials != 0 {
		t.Errorf("%d dials", dials)
	}
}

// commandsOnly hides all but the required methods of a transport's connections.
type commandsOnly struct{ transport.Transport }

func (c commandsOnly) Dial(ctx context.Context, host inventory.Host) (transport.Conn, error) {
	conn, err := c.Transport.Dial(ctx, host)
	return struct{ transport.Conn }{conn}, err
}

func TestTransferOverATransportWithOnlyCommands(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{})
	c := newClient(t, runner.WithTransport(commandsOnly{sshTransport(t, s.KnownHosts(t))}))
	content, local := randomContent(1, 100_000), t.TempDir()
	_, sent := c.Upload(t.Context(), s.Host("web1"), uploadOf(content, "-f"))
	_, fetched := c.Download(t.Context(), s.Host("web1"), runner.Download{Remote: "-f", Local: local + "/"})
	if err := errors.Join(sent, fetched); err != nil {
		t.Fatal(err)
	}
	wantContent(t, s.Home()+"/-f", content)
	wantContent(t, local+"/-f", content)
}
