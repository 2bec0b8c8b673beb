package runner_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

func wantResumed(t *testing.T, res runner.TransferResult) {
	t.Helper()
	if res.Resumed < 1<<20 || res.Resumed+res.Bytes != largeFile || !res.Verified {
		t.Errorf("the next try gave %+v; want it to resume", res)
	}
}

func TestStalledTransferLosesNothingAndResumes(t *testing.T) {
	content, old := randomContent(1, largeFile), []byte("old")
	eachFileWay(t, lab.Options{}, func(t *testing.T, s *fileSite) {
		there, here := s.workDir(t)
		seedFile(t, here+"/f", old)
		up := uploadOf(content, there+"/f")
		up.Limits.Stall = 4 * time.Second
		s.link.After(lab.ToServer, largeFile*2/3, s.link.Freeze)
		_, err := s.client.Upload(t.Context(), s.host, up)
		wantError(t, err, "idle/transfer/stopped", "web1: upload: no bytes moved for 4s (Limits.Stall)")
		wantContent(t, here+"/f", old)
		wantResumed(t, s.upload(t, uploadOf(content, there+"/f")))

		// What was held up arrives after all, and does no harm.
		s.link.Thaw()
		eventually(t, "the first try is cleared up", func() bool { return len(temporaries(t, here)) == 0 })
		wantContent(t, here+"/f", content)

		local := t.TempDir()
		seedFile(t, local+"/f", old)
		down := runner.Download{Remote: there + "/f", Local: local + "/f", Limits: runner.Limits{LostAfter: 4 * time.Second}}
		s.link.After(lab.ToClient, largeFile*2/3, s.link.Freeze)
		_, err = s.client.Download(t.Context(), s.host, down)
		wantError(t, err, "lost/transfer/stopped", "link silent for 4s (Limits.LostAfter)")
		wantContent(t, down.Local, old)
		if left := temporaries(t, local); len(left) != 2 {
			t.Errorf("left %q, want one partial file in its directory", left)
		}
		down.Limits = runner.Limits{}
		wantResumed(t, s.download(t, down))
		wantContent(t, down.Local, content)
		wantNoTemporaries(t, local)
	})
}

func TestTransferOverLinkThatDropsLargePackets(t *testing.T) {
	t.Parallel()
	lab.Need(t, "nft")
	s := startFileSite(t, lab.Options{Network: true})
	there, here := s.workDir(t)
	content := randomContent(1, largeFile)
	up := uploadOf(content, there+"/f")
	shrink := sync.OnceFunc(func() {
		if out, err := s.Run(`nft 'add table inet mtu; add chain inet mtu in { type filter hook input priority 0; }; add rule inet mtu in meta length > 600 drop'`); err != nil {
			t.Error(err, out)
		}
	})
	up.FS = hookedFS{up.FS, func(read int) {
		if read > largeFile*2/3 {
			shrink()
		}
	}}
	up.Limits.Stall = 4 * time.Second
	_, err := s.client.Upload(t.Context(), s.host, up)
	wantError(t, err, "idle/transfer/stopped")
	if _, err := os.Stat(here + "/f"); err == nil {
		t.Error("a part of the file is in place")
	}
	s.MustRun(t, "nft delete table inet mtu")
	wantResumed(t, s.upload(t, uploadOf(content, there+"/f")))
	wantContent(t, here+"/f", content)
}

func TestSlowTransferCompletesAndSparesACommand(t *testing.T) {
	// Either way takes longer than any of the limits, and a full window would too.
	const rate, limit = 300_000, 4 * time.Second
	content := randomContent(1, 5*rate)
	eachFileWay(t, lab.Options{}, func(t *testing.T, s *fileSite) {
		there, here := s.workDir(t)
		seedFile(t, here+"/source", content)
		limits := runner.Limits{Connect: limit, Stall: limit, LostAfter: limit}
		input, end := io.Pipe()
		var g errgroup.Group
		g.Go(func() error {
			_, err := s.client.Run(t.Context(), s.host, runner.Command{Args: []string{"cat", "-u"}, Stdin: input, Limits: limits})
			return err
		})
		s.WaitProcess(t, "cat -u")
		s.link.SetBandwidth(rate)
		local := t.TempDir() + "/f"
		var transfers errgroup.Group
		transfers.Go(func() error {
			up := uploadOf(content, there+"/f")
			up.Limits = limits
			_, err := s.client.Upload(t.Context(), s.host, up)
			return err
		})
		transfers.Go(func() error {
			_, err := s.client.Download(t.Context(), s.host, runner.Download{Remote: there + "/source", Local: local, Limits: limits})
			return err
		})
		if err := errors.Join(transfers.Wait(), end.Close(), g.Wait()); err != nil {
			t.Fatal(err)
		}
		wantContent(t, here+"/f", content)
		wantContent(t, local, content)

		up := uploadOf(content, there+"/late")
		up.Limits.Command = time.Second
		_, err := s.client.Upload(t.Context(), s.host, up)
		wantError(t, err, "timeout/transfer/stopped", "1s (Limits.Command)")
		eventually(t, "the host has cleared up", func() bool { return len(temporaries(t, here)) == 0 })
	})
}

func TestNoStageIsMadeBeforeTheShellKnowsOfIt(t *testing.T) {
	t.Parallel()
	// The shell falls behind SFTP, as on a busy host.
	s := startFileSite(t, lab.Options{Files: map[string]string{"/usr/local/bin/mkdir": "#!/bin/sh\nexec sleep 100\n"}})
	there, here := s.workDir(t)
	up := uploadOf(randomContent(1, sftpSize), there+"/f")
	up.Limits.Stall = 3 * time.Second
	_, err := s.client.Upload(t.Context(), s.host, up)
	wantError(t, err, "idle/transfer/stopped")
	wantNoTemporaries(t, here)
}

func TestHostClearsUpThoughItsDdMissesTheSignal(t *testing.T) {
	t.Parallel()
	// So does a child that a shell has only just forked.
	const deaf = "#!/bin/sh\ncase $1 in obs=*) trap '' TERM; exec sleep 100 ;; esac\nexec /bin/dd \"$@\"\n"
	s := startFileSite(t, lab.Options{NoSFTP: true, Files: map[string]string{"/usr/local/bin/dd": deaf}})
	there, here := s.workDir(t)
	up := uploadOf([]byte("new"), there+"/f")
	up.Limits.Grace = 3 * time.Second
	failed := make(chan error)
	go func() {
		_, err := s.client.Upload(t.Context(), s.host, up)
		failed <- err
	}()
	s.WaitProcess(t, "sleep 100")
	s.link.Reset()
	wantError(t, <-failed, "lost/transfer/stopped")
	s.WaitNoProcesses(t)
	wantNoTemporaries(t, here)
}

func TestHostClearsUpWhenTheClientVanishes(t *testing.T) {
	content := randomContent(1, largeFile)
	eachFileWay(t, lab.Options{}, func(t *testing.T, s *fileSite) {
		old := []byte("old")
		there, here := s.workDir(t)
		seedFile(t, here+"/f", old)
		vanish := func(content []byte, left int) {
			t.Helper()
			s.link.After(lab.ToServer, int64(len(content))*2/3, func() {
				if len(temporaries(t, here)) == 0 {
					t.Error("the upload is not in a temporary file")
				}
				s.link.Reset()
			})
			_, err := s.client.Upload(t.Context(), s.host, uploadOf(content, there+"/f"))
			wantError(t, err, "lost/transfer/stopped")
			s.WaitNoProcesses(t)
			wantContent(t, here+"/f", old)
			if got := temporaries(t, here); len(got) != left {
				t.Errorf("left %q, want %d paths", got, left)
			}
		}
		vanish(content[:1<<20], 0)

		// Other content, though of the same size and time, is not taken for a start.
		vanish(content, 2)
		old = randomContent(2, largeFile)
		if res := s.upload(t, uploadOf(old, there+"/f")); res.Resumed != 0 {
			t.Errorf("got %+v from the part of another file", res)
		}
		wantNoTemporaries(t, here)

		// A next try that has no use for the part removes it.
		vanish(content, 2)
		s.upload(t, uploadOf([]byte("small"), there+"/f"))
		wantNoTemporaries(t, here)
	})
}

func TestTransferTakesWhatTheHostHas(t *testing.T) {
	t.Parallel()
	content := randomContent(1, 100_000)
	for name, tc := range map[string]struct {
		host       lab.Options
		unverified bool
	}{
		"SFTP is absent":             {host: lab.Options{NoSFTP: true, Shell: lab.Tcsh}},
		"SFTP never starts":          {host: lab.Options{Config: []string{"Subsystem sftp cat >/dev/null; true"}}},
		"a login script corrupts it": {host: lab.Options{Config: []string{"Subsystem sftp /usr/lib/openssh/sftp-server"}, LoginScript: "echo Hello"}},
		"one session":                {host: lab.Options{Config: []string{"MaxSessions 1"}}},
		"only openssl":               {host: lab.Options{Hide: []string{"sha256sum", "shasum"}}},
		"only shasum":                {host: lab.Options{Hide: []string{"sha256sum", "openssl"}}},
		"no checksums":               {host: lab.Options{Hide: []string{"sha256sum", "shasum", "openssl"}}, unverified: true},
		"no shell":                   {host: lab.Options{Config: []string{"ForceCommand internal-sftp"}}, unverified: true},
		"SFTP in place of a shell":   {host: lab.Options{Config: []string{"ForceCommand /usr/lib/openssh/sftp-server"}}, unverified: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startFileSite(t, tc.host, runner.WithStartTimeout(9*time.Second))
			_, here := s.workDir(t)
			for _, changed := range []bool{true, false} {
				if res := s.upload(t, uploadOf(content, "d/f")); res.Changed != changed || res.Verified == tc.unverified {
					t.Errorf("got %+v", res)
				}
			}
			wantContent(t, here+"/f", content)
			wantNoTemporaries(t, here)
			local := t.TempDir()
			s.download(t, runner.Download{Remote: "d", Local: local})
			wantContent(t, local+"/f", content)
		})
	}
}

func TestTransfersAtOnce(t *testing.T) {
	t.Parallel()
	s := startFileSite(t, lab.Options{Config: []string{"MaxSessions 3"}})
	there, here := s.workDir(t)
	var g errgroup.Group
	versions := [][]byte{randomContent(0, largeFile), randomContent(1, largeFile+1)}
	for i := range 8 {
		g.Go(func() error {
			up := uploadOf(fmt.Append(nil, i), fmt.Sprint(there, "/a/b/", i))
			if up.Parents = true; i < 3 {
				up = uploadOf(versions[i%2], there+"/contested")
			}
			_, err := s.client.Upload(t.Context(), s.host, up)
			return err
		})
	}
	if err := g.Wait(); err != nil {
		t.Fatal(err)
	}
	for i := 3; i < 8; i++ {
		wantContent(t, fmt.Sprint(here, "/a/b/", i), fmt.Append(nil, i))
	}
	info, err := os.Stat(here + "/contested")
	if err != nil {
		t.Fatal(err)
	}
	wantContent(t, here+"/contested", versions[info.Size()%2])
	wantNoTemporaries(t, here)
}

func TestExtraChannels(t *testing.T) {
	t.Parallel()
	content := randomContent(1, largeFile)
	for name, tc := range map[string]struct {
		policy runner.Multiplex
		want   int
	}{
		"fill the server and yield": {runner.Multiplex{ConnsPerHost: 1}, 3},
		"turned off":                {runner.Multiplex{ConnsPerHost: 1, TransferChannels: 1}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const server = "/usr/lib/openssh/sftp-server"
			s := startFileSite(t, lab.Options{Config: []string{"MaxSessions 4", "Subsystem sftp " + server}}, runner.WithMultiplex(tc.policy))
			s.link.SetRoundTrip(10 * time.Millisecond)
			there, here := s.workDir(t)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			halfway := make(chan struct{})
			pause := sync.OnceFunc(func() { close(halfway); <-ctx.Done() })
			up := uploadOf(content, there+"/f")
			up.FS = hookedFS{up.FS, func(read int) {
				if read > largeFile/2 {
					pause()
				}
			}}
			var g errgroup.Group
			g.Go(func() error { _, err := s.client.Upload(t.Context(), s.host, up); return err })
			<-halfway
			eventually(t, fmt.Sprint("there are ", tc.want, " channels"), func() bool { return len(s.Find(t, server)) == tc.want })
			mustRun(t, s.client, s.host, runner.Command{Shell: "true", Limits: runner.Limits{Queue: patience}})
			cancel()
			if err := g.Wait(); err != nil {
				t.Fatal(err)
			}
			wantContent(t, here+"/f", content)
			if n := s.link.Stats().Total; n != 1 {
				t.Errorf("%d connections were made", n)
			}
		})
	}
}

func TestCopyBetweenHosts(t *testing.T) {
	t.Parallel()
	a, b := lab.Start(t, lab.Options{}), lab.Start(t, lab.Options{NoSFTP: true})
	known := t.TempDir() + "/known_hosts"
	seedFile(t, known, []byte(a.KnownHostsLines()+b.KnownHostsLines()))
	c, content := sshClient(t, known), randomContent(1, 3<<20)
	seedFile(t, a.Home()+"/f", content)
	copyFile := func(from, to string) (runner.TransferResult, error) {
		return runner.Copy(t.Context(), c, a.Host("a"), runner.Download{Remote: from}, b.Host("b"), runner.Upload{Remote: to})
	}
	if res, err := copyFile("f", "g"); err != nil || !res.Verified || res.Bytes != int64(len(content)) {
		t.Fatalf("got %+v, %v", res, err)
	}
	for _, tc := range []struct{ from, to, blamed string }{{"missing", "g", "a: download"}, {"f", "missing/g", "b: upload"}} {
		if _, err := copyFile(tc.from, tc.to); !errors.Is(err, transport.ErrFile) || !strings.HasPrefix(err.Error(), tc.blamed) {
			t.Errorf("got %v, want a file error of %s", err, tc.blamed)
		}
	}
	wantContent(t, b.Home()+"/g", content)
	wantNoTemporaries(t, b.Home())
}
