package main

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/runner"
)

// A passage is a file or a directory on its way between this machine and a host.
type passage struct {
	site          site
	way           direction
	local, remote string // as the contenders name them
	source, dest  string // as this process reaches them
	digest        uint32
}

// passage chooses the names. The caller fills the source, and then seals it.
func (r *rig) passage(server *lab.Server, s site, way direction) passage {
	dir := r.dir()
	p := passage{site: s, way: way, local: filepath.Join(dir, "data"), remote: filepath.Base(dir)}
	p.source, p.dest = p.local, filepath.Join(server.Home(), p.remote)
	if way == down {
		p.source, p.dest = p.dest, p.source
	}
	return p
}

func (p passage) sealed(r *rig) passage {
	var err error
	p.digest, err = digest(p.source)
	r.check(err)
	return p
}

// reversed fetches what the upload p has sent.
func (p passage) reversed(r *rig) passage {
	p.way, p.local = down, filepath.Join(r.dir(), "data")
	p.source, p.dest = p.dest, p.local
	return p
}

func (r *rig) randomFile(name string, length int64) {
	r.check(os.MkdirAll(filepath.Dir(name), 0o755))
	f, err := os.Create(name)
	r.check(err)
	var seed [32]byte
	copy(seed[:], filepath.Base(name))
	_, err = io.CopyN(f, rand.NewChaCha8(seed), length)
	if err == nil && length >= mib {
		err = f.Sync() // No contender should share the disk with this.
	}
	r.check(errors.Join(err, f.Chmod(0o644), f.Close()))
}

// digest sums the names and the contents of the files at root.
func digest(root string) (uint32, error) {
	sum := crc32.NewIEEE()
	err := filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		f, err := os.Open(name)
		if err != nil {
			return err
		}
		defer f.Close()
		fmt.Fprintln(sum, name[len(root):])
		_, err = io.Copy(sum, f)
		return err
	})
	return sum.Sum32(), err
}

// by returns a contender that starts with no destination, and has to make it equal to the source.
func (p passage) by(name string, t task) contender {
	return contender{
		name: name, task: t,
		prepare: func() error { return os.RemoveAll(p.dest) },
		verify: func() error {
			got, err := digest(p.dest)
			if err == nil && got != p.digest {
				err = errors.New("the destination differs from the source")
			}
			return err
		},
	}
}

func (p passage) scp(b toolbox) []string {
	from, to := p.local, b.names[0]+":"+p.remote
	if p.way == down {
		from, to = to, from
	}
	return b.openssh("scp", "-q", from, to)
}

// sftp uses its default sizes: it takes the largest that the server announces.
func (p passage) sftp(b toolbox) []string {
	line := "put -R " + p.local + " " + p.remote
	if p.way == down {
		line = "get -R " + p.remote + " " + p.local
	}
	return b.openssh("sftp", "-q", "-b", b.rig.file(b.rig.dir(), "batch", lines(line)), b.names[0])
}

func (p passage) task(plain bool) task {
	return transferTask{Site: p.site, Way: p.way, Local: p.local, Remote: p.remote, Plain: plain}
}

// A transferTask moves a file or a directory. pkg/sftp only uploads directories.
type transferTask struct {
	Site          site
	Way           direction
	Local, Remote string
	Plain         bool   // by pkg/sftp, not inhaul
	BecomeUser    string // for an upload
}

func (t transferTask) run(ctx context.Context, _ *outcome) error {
	if t.Plain {
		return t.Site.withPlain(t.bySFTP)
	}
	return t.Site.withClient(func(c *runner.Client) (err error) {
		var res runner.TransferResult
		if host := t.Site.hosts()[0]; t.Way == up {
			res, err = c.Upload(ctx, host, runner.Upload{Local: t.Local, Remote: t.Remote, BecomeUser: t.BecomeUser})
		} else {
			res, err = c.Download(ctx, host, runner.Download{Local: t.Local, Remote: t.Remote})
		}
		if err == nil && !res.Verified {
			err = errors.New("the content was not verified")
		}
		return err
	})
}

func (t transferTask) bySFTP(conn *ssh.Client) error {
	c, err := sftp.NewClient(conn, sftp.UseConcurrentWrites(true))
	if err != nil {
		return err
	}
	defer c.Close()
	if t.Way == down {
		return sftpGet(c, t.Remote, t.Local)
	}
	entries, err := os.ReadDir(t.Local)
	if err != nil { // It is a file, or else opening it will fail too.
		return sftpPut(c, t.Local, t.Remote)
	}
	if err := c.Mkdir(t.Remote); err != nil {
		return err
	}
	var g errgroup.Group
	g.SetLimit(64)
	for _, entry := range entries {
		g.Go(func() error {
			return sftpPut(c, filepath.Join(t.Local, entry.Name()), path.Join(t.Remote, entry.Name()))
		})
	}
	return g.Wait()
}

func sftpPut(c *sftp.Client, local, remote string) error {
	from, err := os.Open(local)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := c.Create(remote)
	if err != nil {
		return err
	}
	_, err = to.ReadFrom(from)
	return errors.Join(err, to.Close())
}

func sftpGet(c *sftp.Client, remote, local string) error {
	from, err := c.Open(remote)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.Create(local)
	if err != nil {
		return err
	}
	_, err = from.WriteTo(to)
	return errors.Join(err, to.Close())
}
