package runner_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// sftpSize is a size of file that goes over SFTP where the host has it.
const sftpSize = 100_000

func TestSFTPAndTheShellActOnTheSameFile(t *testing.T) {
	t.Parallel()
	const hiding = "#!/bin/sh\nexec unshare -Urm sh -c 'mount --bind /home/lab/elsewhere /home/lab/work && cd /home/lab/work && exec /usr/lib/openssh/sftp-server'\n"
	for name, o := range map[string]lab.Options{
		"the login script changes directory": {LoginScript: "cd ~/work", Config: []string{"Subsystem sftp internal-sftp"}},
		"SFTP starts elsewhere":              {LoginScript: "cd ~/work", Config: []string{"Subsystem sftp internal-sftp -d /home/lab/elsewhere"}},
		"SFTP sees other files": {
			LoginScript: "cd ~/work", Config: []string{"Subsystem sftp /usr/local/bin/hiding"}, Files: map[string]string{"/usr/local/bin/hiding": hiding},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startFileSite(t, o)
			content := randomContent(1, sftpSize)
			s.MustRun(t, "cd /home/lab && mkdir work elsewhere")
			seedFile(t, s.Home()+"/work/conf", content)
			seedFile(t, s.Home()+"/conf", randomContent(2, sftpSize))
			seedFile(t, s.Home()+"/elsewhere/conf", randomContent(3, sftpSize))
			s.MustRun(t, "cd /home/lab && touch -t 202001010000 conf elsewhere/conf && chown -R lab conf work elsewhere")

			for _, content := range [][]byte{content, randomContent(4, sftpSize)} {
				up := uploadOf(content, "conf")
				up.Mode = 0o600
				if res := s.upload(t, up); !res.Changed || !res.Verified {
					t.Errorf("got %+v", res)
				}
				if got, want := s.MustRun(t, "cd /home/lab; stat -c %a work/conf conf elsewhere/conf"), "600\n644\n644\n"; got != want {
					t.Errorf("the modes are %q, want %q", got, want)
				}
				wantContent(t, s.Home()+"/work/conf", content)
				var got bytes.Buffer
				if s.download(t, runner.Download{Remote: "conf", Writer: &got}); !bytes.Equal(got.Bytes(), content) {
					t.Error("the download is of another file")
				}
			}
			wantNoTemporaries(t, s.Home())
		})
	}
}

func TestFailedRenameCountsOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	for name, o := range map[string]lab.Options{"shell": {}, "SFTP only": {Config: []string{"ForceCommand internal-sftp"}}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startFileSite(t, o)
			there, _ := s.workDir(t)
			s.MustRun(t, "cd "+there+" && echo old >/tmp/mounted && touch f && chown lab /tmp/mounted && mount --bind /tmp/mounted f")
			res, err := s.client.Upload(t.Context(), s.host, uploadOf(randomContent(1, sftpSize), there+"/f"))
			wantError(t, err, "file/transfer/stopped", there+"/f: ", "mount point")
			if res.Changed || res.Files != 0 || res.Verified || name == "shell" && !errors.Is(err, syscall.EBUSY) {
				t.Errorf("got %+v, %v", res, err)
			}

			res, err = s.client.Upload(t.Context(), s.host, runner.Upload{FS: fstest.MapFS{"f": {Data: []byte("new")}, "g": {Data: []byte("new\n")}}, Remote: there})
			wantError(t, err, "file/transfer/stopped", there+"/f: ", "mount point")
			if !res.Changed || res.Files != 1 {
				t.Errorf("with one of two files in place, got %+v", res)
			}
			if got := s.MustRun(t, "cd "+there+"; ls -A; cat f g"); got != "f\ng\nold\nnew\n" {
				t.Errorf("the host has %q", got)
			}
		})
	}
}

func TestRestrictedSFTPAccount(t *testing.T) {
	t.Parallel()
	for denied, notSet := range map[string]transport.Attributes{
		"setstat,fsetstat":             transport.AttrMode | transport.AttrTime,
		"mkdir":                        0,
		"setstat,fsetstat,mkdir,rmdir": transport.AttrMode | transport.AttrTime,
	} {
		t.Run(denied, func(t *testing.T) {
			t.Parallel()
			s := startFileSite(t, lab.Options{Config: []string{"ForceCommand internal-sftp -u 022 -P " + denied}})
			there, here := s.workDir(t)
			local := t.TempDir() + "/f"
			seedFile(t, local, []byte("first"))
			wantMode := func(want fs.FileMode) {
				t.Helper()
				if info, err := os.Stat(here + "/f"); err != nil || info.Mode() != want {
					t.Errorf("got %v, %v; want the mode %v", info, err, want)
				}
			}
			// As with sftp, a file gets the source's mode, less the umask where it cannot be set.
			if err := os.Chmod(local, 0o770); err != nil {
				t.Fatal(err)
			}
			if err := os.Chtimes(local, time.Time{}, time.Unix(1e9, 0)); err != nil {
				t.Fatal(err)
			}
			if res := s.upload(t, runner.Upload{Local: local, Remote: there + "/"}); res.NotSet != notSet || res.Files != 1 {
				t.Errorf("got %+v, want %v not set", res, notSet)
			}
			if notSet == 0 {
				wantMode(0o770)
			} else {
				wantMode(0o750)
			}
			if res := s.upload(t, runner.Upload{Local: local, Remote: there + "/"}); res.Changed {
				t.Errorf("the same upload again gave %+v", res)
			}

			s.upload(t, runner.Upload{Reader: strings.NewReader("secret"), Remote: there + "/f", Mode: 0o600})
			wantMode(0o600)
			for _, content := range []string{"secret", "other"} {
				_, err := s.client.Upload(t.Context(), s.host, runner.Upload{Reader: strings.NewReader(content), Remote: there + "/f", Mode: 0o666})
				if notSet != 0 {
					wantError(t, err, "file/transfer/stopped", "chmod "+there+"/f: ", "setstat")
					wantContent(t, here+"/f", []byte("secret"))
				} else if err != nil {
					t.Error(err)
				}
			}
			if left, _ := os.ReadDir(here); len(left) != 1 {
				t.Errorf("the directory has %v", left)
			}
		})
	}

	t.Run("rename and remove", func(t *testing.T) {
		t.Parallel()
		s := startFileSite(t, lab.Options{Config: []string{"ForceCommand internal-sftp -P rename,posix-rename,remove,rmdir"}})
		there, here := s.workDir(t)
		_, err := s.client.Upload(t.Context(), s.host, uploadOf([]byte("new"), there+"/f"))
		wantError(t, err, "file/transfer/stopped", "allows no rename")
		if left, _ := os.ReadDir(here); len(left) != 0 {
			t.Errorf("the directory has %v", left)
		}
	})
}

func TestServerWithoutPosixRename(t *testing.T) {
	t.Parallel()
	first, second := randomContent(1, sftpSize), randomContent(2, sftpSize)
	for directive, hasShell := range map[string]bool{"Subsystem sftp": true, "ForceCommand": false} {
		t.Run(fmt.Sprint("shell ", hasShell), func(t *testing.T) {
			t.Parallel()
			s := startFileSite(t, lab.Options{Config: []string{directive + " internal-sftp -P posix-rename"}})
			there, here := s.workDir(t)
			s.upload(t, uploadOf(first, there+"/f"))
			res, err := s.client.Upload(t.Context(), s.host, uploadOf(second, there+"/f"))
			if res.Changed != hasShell {
				t.Errorf("got %+v, %v", res, err)
			}
			if hasShell {
				wantContent(t, here+"/f", second)
			} else {
				wantError(t, err, "file/transfer/stopped", there+"/f: ", "posix-rename")
				wantContent(t, here+"/f", first)
			}
			wantNoTemporaries(t, here)
		})
	}
}

// Under load, the login shell starts and what the transfer runs in it is slow.
func TestSlowTransferOnDropbearDoesNotBlameTheLoginShell(t *testing.T) {
	t.Parallel()
	s := startFileSite(t, lab.Options{Kind: lab.Dropbear, NoSFTP: true, Files: map[string]string{"/usr/local/bin/stat": "#!/bin/sh\nexec sleep 100\n"}})
	up := uploadOf([]byte("new"), "f")
	up.Limits = runner.Limits{Start: 8 * time.Second, Stall: 2 * time.Second}
	_, err := s.client.Upload(t.Context(), s.host, up)
	wantError(t, err, "idle/transfer/not-started", "no bytes moved for 2s")
}

func TestHostWithSFTPAndNoStat(t *testing.T) {
	t.Parallel()
	s := startFileSite(t, lab.Options{Hide: []string{"stat"}, LoginScript: "cd ~/d"})
	_, here := s.workDir(t)
	for _, changed := range []bool{true, false} {
		if res := s.upload(t, uploadOf([]byte("new"), "f")); res.Changed != changed || !res.Verified {
			t.Errorf("got %+v", res)
		}
	}
	wantContent(t, here+"/f", []byte("new"))
}

// yash skips such a name when it expands a pattern.
func TestNameThatTheShellCannotHoldIsNotLeftOut(t *testing.T) {
	t.Parallel()
	s := startFileSite(t, lab.Options{BinSh: lab.Yash, NoSFTP: true})
	there, here := s.workDir(t)
	seedFile(t, here+"/caf\xe9", []byte("Latin-1"))
	seedFile(t, here+"/plain", []byte("ASCII"))
	_, err := s.client.Download(t.Context(), s.host, runner.Download{Remote: there, Local: t.TempDir()})
	wantError(t, err, "file/transfer/not-started", "a name that yash cannot represent")
}
