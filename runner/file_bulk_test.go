//go:build unix

package runner_test

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
)

// textTree returns 200 files of text in 10 folders, and their size.
func textTree() (tree fileModel, size int64) {
	tree = fileModel{}
	for i := range 200 {
		dir, text := fmt.Sprint("dir", i%10), strings.Repeat(fmt.Sprintln("a line of file", i), 200)
		tree[dir], tree[fmt.Sprint(dir, "/", i)] = modelNode{mode: fs.ModeDir | 0o755}, modelNode{0o644, text}
		size += int64(len(text))
	}
	return tree, size
}

// counted returns programs that log their names to /tmp/log, in place of the host's own.
func counted(tools ...string) map[string]string {
	files := map[string]string{}
	for _, tool := range tools {
		files["/usr/local/bin/"+tool] = "#!/bin/sh\necho " + tool + " >>/tmp/log; exec /bin/" + tool + ` "$@"` + "\n"
	}
	return files
}

func TestTreeCostsFewProcessesAndBytes(t *testing.T) {
	eachFileWay(t, lab.Options{Files: counted("tar", "mv", "chmod", "sha256sum")}, func(t *testing.T, s *fileSite) {
		s.link.SetBandwidth(1 << 20)
		tree, size := textTree()
		up := runner.Upload{FS: tree.asFS(), Remote: "d"}
		if res := s.upload(t, up); res.Files != 200 || res.Bytes != size || !res.Verified {
			t.Errorf("got %+v", res)
		}
		s.wantOutput(t, "sort /tmp/log | xargs; rm /tmp/log", "mv sha256sum sha256sum tar\n")
		sent := s.link.Stats().ToServer
		if sent > size/4 {
			t.Errorf("%d bytes were sent for %d of text", sent, size)
		}
		if res := s.upload(t, up); res.Unchanged != 200 || s.link.Stats().ToServer-sent > 20<<10 {
			t.Errorf("the same tree gave %+v, after %d bytes", res, s.link.Stats().ToServer-sent)
		}
		s.wantOutput(t, "cat /tmp/log", "sha256sum\n")
	})
}

func TestTreeArrivesWhateverTheHostsTools(t *testing.T) {
	t.Parallel()
	tool := func(name, script string) lab.Options {
		return lab.Options{Files: map[string]string{"/usr/local/bin/" + name: "#!/bin/sh\n" + script + "\n"}}
	}
	for name, o := range map[string]lab.Options{
		"no tar or find":      {Hide: []string{"tar", "find"}},
		"no gzip":             {Hide: []string{"gzip"}},
		"tar fails":           tool("tar", "exit 2"),
		"tar damages a file":  tool("tar", `/bin/tar "$@" && for f in .inhaul-*/dir3/3; do echo more >>"$f"; done`),
		"tar loses the modes": tool("tar", `/bin/tar "$@" && chmod 600 .inhaul-*/dir3/3`),
		"gzip stops short":    tool("gzip", `/bin/gzip "$@" | head -c 100000`),
		"find is too old":     tool("find", "exit 1"),
		"a folder appears":    tool("tar", `mkdir dir1 && echo theirs >dir1/1 && exec /bin/tar "$@"`),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startFileSite(t, o)
			tree, size := textTree()
			up := runner.Upload{FS: tree.asFS(), Remote: "d"}
			if res := s.upload(t, up); res.Files != 200 || res.Bytes != size || !res.Verified {
				t.Errorf("got %+v", res)
			}
			if got := readModel(t, os.DirFS(s.Home()), "d"); !maps.Equal(got, tree) {
				t.Errorf("the host has %q", got.paths())
			}
			if res := s.upload(t, up); res.Changed {
				t.Errorf("the same tree gave %v", res.Changes.All())
			}
		})
	}
}

func TestTreeOnASmallDisk(t *testing.T) {
	eachFileWay(t, lab.Options{Hide: []string{"gzip"}}, func(t *testing.T, s *fileSite) {
		s.MustRun(t, "mkdir /mnt/fits /mnt/full && mount -t tmpfs -o size=1200k none /mnt/fits && mount -t tmpfs -o size=200k none /mnt/full")
		tree, _ := textTree()
		s.upload(t, runner.Upload{FS: tree.asFS(), Remote: "/mnt/fits"}) // it has no room for the archive as well
		_, err := s.client.Upload(t.Context(), s.host, runner.Upload{FS: tree.asFS(), Remote: "/mnt/full"})
		wantError(t, err, "file/transfer/stopped", "/mnt/full/dir", syscall.ENOSPC.Error())
		s.wantOutput(t, "find /mnt/fits -type f | wc -l; ls -A /mnt/full", "200\n")
	})
}

func TestLargeFileUnderBecomeUsesSeveralServers(t *testing.T) {
	t.Parallel()
	const server = "/usr/lib/openssh/sftp-server"
	content := randomContent(1, 17<<20)
	for name, tc := range map[string]struct {
		config  []string
		setUp   string
		servers int
	}{
		"with a server":    {setUp: "true", servers: 2},
		"without a server": {setUp: "mount --bind /etc/passwd " + server},
		"two sessions":     {setUp: "true", config: []string{"MaxSessions 2"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startFileSite(t, lab.Options{Sudo: lab.SudoPassword, Config: tc.config})
			s.MustRun(t, tc.setUp)
			s.link.SetRoundTrip(20 * time.Millisecond)
			s.host.Become = inventory.Become{Enabled: true, User: lab.OtherUser, Password: inventory.NewSecret(lab.DefaultPassword)}
			halfway, goOn := make(chan struct{}), make(chan struct{})
			pause := sync.OnceFunc(func() { close(halfway); <-goOn })
			up := uploadOf(content, "/home/other/f")
			up.FS = hookedFS{up.FS, func(read int) {
				if read > len(content)/2 {
					pause()
				}
			}}
			var g errgroup.Group
			g.Go(func() error { _, err := s.client.Upload(t.Context(), s.host, up); pause(); return err })
			func() {
				defer close(goOn)
				<-halfway
				eventually(t, "the servers run", func() bool { return len(s.Find(t, server)) >= tc.servers })
			}()
			if err := g.Wait(); err != nil {
				t.Fatal(err)
			}
			s.wantOutput(t, "stat -c %U /home/other/f", "other\n")
			local := t.TempDir() + "/f"
			s.download(t, runner.Download{Remote: "/home/other/f", Local: local})
			wantContent(t, local, content)
			if n := s.link.Stats().Total; tc.config == nil && n != 1 {
				t.Errorf("%d connections were made", n)
			}
			if err := s.client.Close(); err != nil {
				t.Error(err)
			}
			s.WaitNoProcesses(t)
		})
	}
}
