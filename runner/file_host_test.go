package runner_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

func TestBadFilesLoseNothing(t *testing.T) {
	eachFileWay(t, lab.Options{}, func(t *testing.T, s *fileSite) {
		s.MustRun(t, `mkdir -p /mnt/d && cd /mnt/d && mkdir full ro closed tree && mount -t tmpfs -o size=256k none full && mount -t tmpfs -o ro none ro &&
			mkfifo fifo tree/fifo && echo old >full/f && echo old >closed/f && echo secret >secret && chmod 600 secret && mkdir -m 700 private && chown lab . full`)
		for _, tc := range []struct {
			path   string
			size   int
			effect string
			cause  error
			words  string
		}{
			{"/mnt/d/full/f", 1 << 20, "stopped", syscall.ENOSPC, "no space left"},
			{"/mnt/d/full/f", largeFile, "stopped", syscall.ENOSPC, "no space left"},
			{"/mnt/d/ro/f", 1, "stopped", syscall.EROFS, "read-only"},
			{"/mnt/d/closed/f", 1, "stopped", fs.ErrPermission, "denied"},
			{"/mnt/d/private/f", 1, "not-started", fs.ErrPermission, "denied"},
			{"/mnt/d/fifo", 1, "not-started", transport.ErrFile, "FIFO"},
			{"/dev/null", 1, "not-started", transport.ErrFile, "device"},
		} {
			// The content is calls that the host's shell must never take for its own.
			content := bytes.Repeat([]byte("\ntouch /tmp/ran\n"), tc.size/16+1)
			_, err := s.client.Upload(t.Context(), s.host, uploadOf(content, tc.path))
			if wantError(t, err, "file/transfer/"+tc.effect, tc.path+": ", tc.words); !errors.Is(err, tc.cause) {
				t.Errorf("%v does not match %v", err, tc.cause)
			}
		}
		if got := s.MustRun(t, "cd /mnt/d; cat full/f closed/f; find . /tmp -name '.inhaul*' -o -name ran"); got != "old\nold\n" {
			t.Errorf("the host has %q", got)
		}

		local := t.TempDir()
		seedFile(t, local+"/f", []byte("old"))
		for _, tc := range []struct{ path, effect, words string }{
			{"/mnt/d/fifo", "not-started", "/mnt/d/fifo: is a FIFO"},
			{"/mnt/d/tree", "not-started", "/mnt/d/tree/fifo: is a FIFO"},
			{"/dev/zero", "not-started", "/dev/zero: is a device"},
			{"/mnt/d/private", "not-started", "/mnt/d/private: permission denied"},
			{"/mnt/d/secret", "stopped", "/mnt/d/secret: permission denied"},
		} {
			_, err := s.client.Download(t.Context(), s.host, runner.Download{Remote: tc.path, Local: local + "/f"})
			wantError(t, err, "file/transfer/"+tc.effect, tc.words)
		}
		wantContent(t, local+"/f", []byte("old"))
		wantNoTemporaries(t, local)
	})
}

func TestUploadKeepsWhatBelongsToThePlace(t *testing.T) {
	eachFileWay(t, lab.Options{}, func(t *testing.T, s *fileSite) {
		s.MustRun(t, "install -d -o lab -g lab -m 2771 /home/lab/shared")
		source := fstest.MapFS{
			"locked":      {Mode: fs.ModeDir | 0o555, ModTime: time.Unix(1e9, 0)},
			"locked/tool": {Data: []byte("one"), Mode: fs.ModeSetuid | 0o555, ModTime: time.Unix(2e9, 0)},
		}
		s.upload(t, runner.Upload{FS: source, Remote: "shared"})
		source["locked/tool"].Data = []byte("two")
		s.upload(t, runner.Upload{FS: source, Remote: "shared"})
		got := s.MustRun(t, "cd /home/lab/shared; stat -c %a .; stat -c '%a %Y' locked locked/*; cat locked/tool")
		if want := "2771\n2555 1000000000\n4555 2000000000\ntwo"; got != want {
			t.Errorf("the host has %q, want %q", got, want)
		}
		local := t.TempDir() + "/tool"
		s.download(t, runner.Download{Remote: "shared/locked/tool", Local: local})
		if info, err := os.Stat(local); err != nil || info.Mode() != 0o555 {
			t.Errorf("the download is %v, %v; want it without setuid", info.Mode(), err)
		}
	})
}

func TestTransferUnderBecome(t *testing.T) {
	t.Parallel()
	for name, sudo := range map[string]lab.Sudo{"password": lab.SudoPassword, "requiretty": lab.SudoRequireTTY} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startFileSite(t, lab.Options{Sudo: sudo})
			s.MustRun(t, "install -o other -g other -m 640 /dev/null /root/owned")
			content := randomContent(1, 50_000)
			s.host.Become.Password = inventory.NewSecret(lab.DefaultPassword)
			s.upload(t, runner.Upload{Reader: bytes.NewReader(content), Remote: "/home/other/f", BecomeUser: lab.OtherUser})
			s.host.Become.Enabled = true
			s.upload(t, runner.Upload{Reader: bytes.NewReader(content), Remote: "/root/owned"})
			if got, want := s.MustRun(t, "stat -c '%u %g %a' /root/owned /home/other/f"), "61002 61002 640\n61002 61002 644\n"; got != want {
				t.Errorf("the files are %q, want %q", got, want)
			}
			var got bytes.Buffer
			if res := s.download(t, runner.Download{Remote: "/root/owned", Writer: &got}); !res.Verified || !bytes.Equal(got.Bytes(), content) {
				t.Errorf("got %d bytes and %+v", got.Len(), res)
			}
			if sudo == lab.SudoPassword {
				s.host.Become.Password = inventory.Secret{}
				_, err := s.client.Upload(t.Context(), s.host, uploadOf(content, "/root/owned"))
				wantError(t, err, "become/become/not-started")
			}
		})
	}
}

func TestPartialFileOfAnotherUserIsNotTrusted(t *testing.T) {
	t.Parallel()
	s := startFileSite(t, lab.Options{RootLogin: true})
	s.host.User = "root"
	content := randomContent(1, largeFile)
	s.link.After(lab.ToServer, largeFile*2/3, s.link.Reset)
	_, err := s.client.Upload(t.Context(), s.host, uploadOf(content, "/tmp/f"))
	wantError(t, err, "lost/transfer/stopped")
	s.WaitNoProcesses(t)
	s.MustRun(t, "chown -R other /tmp/.inhaul-*.part")
	if res := s.upload(t, uploadOf(content, "/tmp/f")); res.Resumed != 0 {
		t.Errorf("got %+v", res)
	}
	if owner := s.MustRun(t, "stat -c %u /tmp/f"); owner != "0\n" {
		t.Errorf("the file belongs to %s", owner)
	}
}

func TestDamagedContentIsNotPutInPlace(t *testing.T) {
	// Each of these changes a file's first byte just before it sums it.
	damage := func(tool string) string {
		return "#!/bin/sh\nfor f; do [ -f \"$f\" ] && printf X 1<>\"$f\"; done\nexec /usr/bin/" + tool + ` "$@"` + "\n"
	}
	eachFileWay(t, lab.Options{Hide: []string{"openssl"}, Files: map[string]string{"/usr/local/bin/sha256sum": damage("sha256sum")}}, func(t *testing.T, s *fileSite) {
		there, here := s.workDir(t)
		s.MustRun(t, "cd "+there+" && printf old >f && printf source >g && chown lab f g")
		_, err := s.client.Upload(t.Context(), s.host, uploadOf([]byte("content"), there+"/f"))
		wantError(t, err, "file/transfer/stopped", there+"/f: the checksums")
		wantContent(t, here+"/f", []byte("old"))
		wantNoTemporaries(t, here)

		local := t.TempDir()
		_, err = s.client.Download(t.Context(), s.host, runner.Download{Remote: there + "/g", Local: local + "/"})
		wantError(t, err, "file/transfer/stopped", there+"/g: the checksums")
		if left, _ := os.ReadDir(local); len(left) > 0 {
			t.Errorf("left %v", left)
		}
	})
}

func TestDownloadOfLiveFiles(t *testing.T) {
	eachFileWay(t, lab.Options{}, func(t *testing.T, s *fileSite) {
		var status bytes.Buffer
		if res := s.download(t, runner.Download{Remote: "/proc/meminfo", Writer: &status}); res.Verified || !strings.Contains(status.String(), "MemTotal") {
			t.Errorf("got %.40q and %+v", status.String(), res)
		}
		// It claims to be empty, and has megabytes.
		local := t.TempDir()
		_, err := s.client.Download(t.Context(), s.host, runner.Download{Remote: "/proc/kallsyms", Local: local + "/", MaxBytes: 200_000})
		if wantError(t, err, "file/transfer/stopped", "/proc/kallsyms", "MaxBytes"); !errors.Is(err, transport.ErrTooLarge) {
			t.Errorf("%v does not match ErrTooLarge", err)
		}
		if left, _ := os.ReadDir(local); len(left) > 0 {
			t.Errorf("left %v", left)
		}

		log := filepath.Join(s.Home(), "log")
		seedFile(t, log, []byte("first\n"))
		var got []byte
		res := s.download(t, runner.Download{Remote: "log", Writer: fileSink(func(p []byte) {
			got = append(got, p...)
			seedFile(t, log, []byte("first\nsecond\n"))
		})})
		if string(got) != "first\n" || !res.Verified {
			t.Errorf("a growing log gave %q and %+v", got, res)
		}
	})
}

// A fileSink is a writer that cannot fail.
type fileSink func([]byte)

func (f fileSink) Write(p []byte) (int, error) { f(p); return len(p), nil }

func TestContentThatAToolLeavesUnreadIsNeverRun(t *testing.T) {
	t.Parallel()
	s := startFileSite(t, lab.Options{NoSFTP: true, Files: map[string]string{"/usr/local/bin/dd": "#!/bin/sh\nexit 0\n"}})
	_, err := s.client.Upload(t.Context(), s.host, uploadOf([]byte("touch /tmp/ran\n"), "/tmp/script"))
	wantError(t, err, "protocol/transfer/stopped", "left some of the content unread")
	if left := s.MustRun(t, "find /tmp -name ran -o -name script -o -name '.inhaul*'"); left != "" {
		t.Errorf("the host has %s", left)
	}
}

func TestTimesThatSFTPCannotHoldDoNotWrapAround(t *testing.T) {
	t.Parallel()
	s := startFileSite(t, lab.Options{Config: []string{"ForceCommand internal-sftp"}})
	s.upload(t, runner.Upload{Remote: "d", FS: fstest.MapFS{
		"early": {ModTime: time.Unix(-1000, 0), Mode: 0o644},
		"late":  {ModTime: time.Unix(1<<32+1000, 0), Mode: 0o644},
	}})
	if got, want := s.MustRun(t, "stat -c %Y /home/lab/d/*"), "0\n4294967295\n"; got != want {
		t.Errorf("the times are %q, want %q", got, want)
	}
}

func TestUploadSaysThatTheDirectoryIsMissing(t *testing.T) {
	eachFileWay(t, lab.Options{}, func(t *testing.T, s *fileSite) {
		_, err := s.client.Upload(t.Context(), s.host, uploadOf([]byte("content"), "nowhere/f"))
		if wantError(t, err, "file/transfer/stopped", "write nowhere/f: ", "its directory is missing (Parents)"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%v does not match fs.ErrNotExist", err)
		}
	})
}
