package memtransport

import (
	"context"
	"io/fs"
	"path"
	"strings"
	"testing/fstest"
	"time"
	"unique"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/internal/transfer"
	"github.com/inhaul/inhaul/transport"
)

// WriteFile gives the matching hosts a file, and the directories that lead to it.
// A [Func] may call it with its own host's name, to play a command that writes
// one. With [fs.ModeDir] in mode it makes a directory, and with [fs.ModeSymlink]
// a link to data.
//
// Every host starts with the empty directories /etc, /home, /opt, /root, /run,
// /srv, /tmp, /usr/local/bin, /var/lib, /var/log and /var/tmp. Relative paths start
// at /. Modes and owners are kept but deny nothing. Equal content is held once for the
// fleet. Every name is a user and a group, unless the host has /etc/passwd or /etc/group.
func (f *Fleet) WriteFile(hosts, name string, data []byte, mode fs.FileMode) {
	f.files.seed(hosts, path.Join("/", name), &node{mode: mode, modTime: time.Now(), data: unique.Make(string(data))})
}

// ReadFile returns the content of a file on the host with the given name.
func (f *Fleet) ReadFile(host, name string) ([]byte, error) {
	n, err := disk{&f.files, host}.file(name)
	if err != nil {
		return nil, err
	}
	return []byte(n.content()), nil
}

// FS returns a copy of all the files on the host with the given name.
func (f *Fleet) FS(host string) fs.FS {
	f.files.mu.Lock()
	defer f.files.mu.Unlock()
	files := fstest.MapFS{}
	for name, n := range f.files.all(host) {
		if name != "/" {
			files[strings.TrimPrefix(name, "/")] = &fstest.MapFile{Data: []byte(n.content()), Mode: n.mode, ModTime: n.modTime}
		}
	}
	return files
}

// Upload implements [transport.Transferer].
func (c *conn) Upload(ctx context.Context, up transport.Upload) (_ transport.TransferResult, err error) {
	defer c.fleet.log(c.host, "upload", up.Remote)(&err)
	return c.transfer(ctx, up.BecomeUser, up.Limits, func(ctx context.Context, open transfer.Opener) (transport.TransferResult, error) {
		return transfer.Upload(ctx, open, up)
	})
}

// Download implements [transport.Transferer].
func (c *conn) Download(ctx context.Context, down transport.Download) (_ transport.TransferResult, err error) {
	defer c.fleet.log(c.host, "download", down.Remote)(&err)
	return c.transfer(ctx, down.BecomeUser, down.Limits, func(ctx context.Context, open transfer.Opener) (transport.TransferResult, error) {
		return transfer.Download(ctx, open, down)
	})
}

// transfer calls move in a session, with a context that ends if the link is lost.
func (c *conn) transfer(ctx context.Context, user string, limits transport.Limits, move func(context.Context, transfer.Opener) (transport.TransferResult, error)) (transport.TransferResult, error) {
	r := &run{conn: c, cmd: transport.Command{BecomeUser: user}, limits: limits.Or(transport.Limits{})}
	defer r.watchLink()()
	ctx, cancel := abort.WithContext(ctx)
	defer cancel(nil)
	lose := func() { cancel(r.lost(transport.PhaseTransfer, transport.Unknown)) }
	transport.Enter(ctx, transport.PhaseSession, "")
	if err := r.openSession(); err != nil {
		return transport.TransferResult{}, err
	}
	defer r.closeSession()

	return move(ctx, func(ctx context.Context, alive func()) (transfer.Store, error) {
		if err := r.approach(ctx, transport.PhaseTransfer); err != nil {
			return nil, err
		}
		files := disk{&c.fleet.files, c.host.Name}
		return store{disk: files, session: r, Store: transfer.Direct(files, func() {
			if c.carries() {
				alive()
				return
			}
			select {
			case <-ctx.Done():
			case <-r.link.Done():
				lose()
			}
		})}, nil
	})
}

func pathError(op, name string, cause error) error {
	return &fs.PathError{Op: op, Path: name, Err: cause}
}
