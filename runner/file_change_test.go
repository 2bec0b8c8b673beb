package runner_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
)

func (s *fileSite) wantOutput(t *testing.T, script, want string) {
	t.Helper()
	if got := s.MustRun(t, script); got != want {
		t.Errorf("%s printed %q, want %q", script, got, want)
	}
}

func TestUploadGivesOwners(t *testing.T) {
	eachFileWay(t, lab.Options{RootLogin: true, Hide: []string{"getent"}}, func(t *testing.T, s *fileSite) {
		source := fstest.MapFS{
			"d/tool": {Data: []byte("x"), Mode: fs.ModeSetuid | 0o755, ModTime: time.Unix(1e9, 0)},
			"d/link": {Data: []byte("/etc/passwd"), Mode: fs.ModeSymlink},
		}
		up := runner.Upload{FS: source, Remote: "/tmp/a/b", Parents: true, Owner: lab.OtherUser}
		const stat = "cd /tmp/a; stat -c '%U:%G %a' . b b/d b/d/* /etc/passwd | xargs"
		s.host.User = "root"
		s.upload(t, up)
		s.wantOutput(t, stat, "root:root 755 other:root 755 other:root 755 other:root 777 other:root 4755 root:root 644\n")

		up.Owner, up.Group = "61001", lab.OtherUser
		if changes := s.upload(t, up).Changes.All(); len(changes) != 3 || changes[2].Action != transport.ActionAttributes {
			t.Errorf("the changes are %v", changes)
		}
		s.wantOutput(t, stat, "root:root 755 other:root 755 lab:other 755 lab:other 777 lab:other 4755 root:root 644\n")
		if res := s.upload(t, up); res.Changed {
			t.Errorf("a second time gave %v", res.Changes.All())
		}

		up.Group = "no such"
		_, err := s.client.Upload(t.Context(), s.host, up)
		wantError(t, err, "config//not-started", `no group "no such"`)
		s.host.User = lab.User
		_, err = s.client.Upload(t.Context(), s.host, runner.Upload{Reader: strings.NewReader("x"), Remote: "f", Owner: "root"})
		wantError(t, err, "file/transfer/stopped", "chown f: operation not permitted")
		s.wantOutput(t, "find /home/lab -name f", "")
	})
}

func TestReplacedFileKeepsItsACL(t *testing.T) {
	t.Parallel()
	lab.Need(t, "setfacl")
	for name, o := range map[string]lab.Options{"setfacl": {}, "cp": {Hide: []string{"setfacl", "getfacl"}}, "busybox": {Tools: lab.Busybox}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startFileSite(t, o)
			there, here := s.workDir(t)
			const setUp = " && echo old | tee f >plain && chown lab: f plain && chmod 640 f plain && setfacl -m u:61002:r f && setfacl -d -m u:7:r ."
			const acls, want = " && getfacl -cn f plain | xargs", "user::rw- user:61002:r-- group::r-- mask::r-- other::--- user::rw- group::r-- other::---\n"
			s.MustRun(t, "cd "+there+setUp)
			file := &fstest.MapFile{Data: []byte("new")}
			if res := s.upload(t, runner.Upload{FS: fstest.MapFS{"f": file, "plain": file}, Remote: there, KeepMode: true}); res.NotSet != 0 || res.Files != 2 {
				t.Errorf("got %+v", res)
			}
			s.wantOutput(t, "cd "+there+acls, want)

			s.MustRun(t, "cd "+there+" && mkdir down && setfacl -b down && cd down"+setUp)
			s.download(t, runner.Download{Remote: there, Local: here + "/down", KeepMode: true, Exclude: []string{"down"}})
			s.wantOutput(t, "cd "+there+"/down && cat f"+acls, "new"+want)
		})
	}
}

// The label is a real attribute, which the real ls and chcon read, but no policy is loaded.
func TestReplacedFileKeepsItsSecurityLabel(t *testing.T) {
	t.Parallel()
	lab.Need(t, "chcon")
	if _, err := os.Stat("/sys/fs/selinux/enforce"); err == nil {
		t.Skip("this machine's own SELinux policy would decide the labels")
	}
	const label = "system_u:object_r:httpd_config_t:s0"
	s := startFileSite(t, lab.Options{Sudo: lab.SudoNoPassword})
	there, here := s.workDir(t)
	s.MustRun(t, "mkdir -p /sys/fs/selinux && echo 1 >/sys/fs/selinux/enforce")
	s.MustRun(t, "cd "+there+" && echo old | tee up >down && chcon "+label+" up down")
	replace := func(content string) transport.Attributes {
		return s.upload(t, runner.Upload{Reader: strings.NewReader(content), Remote: there + "/up", BecomeUser: "root"}).NotSet
	}

	wantSame(t, "not set", replace("new\n"), 0)
	s.download(t, runner.Download{Remote: there + "/up", Local: here + "/down"})
	s.wantOutput(t, "cd "+there+" && cat up down && stat -c %C up down", "new\nnew\n"+label+"\n"+label+"\n")

	s.MustRun(t, "ln -s /bin/false /usr/local/bin/chcon")
	s.client.Reset()
	wantSame(t, "not set, when chcon fails", replace("newer"), transport.AttrACL)
}

// A temporary file that came and went would change the time of its directory.
func TestADryRunWritesNothingAtAll(t *testing.T) {
	t.Parallel()
	s := startFileSite(t, lab.Options{})
	there, _ := s.workDir(t)
	s.MustRun(t, "cd "+there+" && echo old | tee f >gone && chown lab: f gone")
	const times = "find /home/lab /tmp -printf '%p %C@\\n'"
	before, tree := s.MustRun(t, times), fstest.MapFS{"f": {Data: []byte("new")}, "sub/big": {Data: make([]byte, sftpSize)}}
	for _, up := range []runner.Upload{
		{FS: tree, Remote: there, Delete: true},
		{FS: tree, Remote: there + "/a/b", Parents: true},
		{Reader: strings.NewReader("new"), Remote: there + "/f"},
	} {
		up.DryRun, up.Diff, up.Backup, up.Sync, up.ValidateWith = true, true, true, true, "touch /tmp/ran %s"
		wantSame(t, "Changed", s.upload(t, up).Changed, true)
	}
	s.wantOutput(t, times, before)
}

func TestSyncComesBeforeAndAfterTheRename(t *testing.T) {
	t.Parallel()
	logging := func(tool string) string {
		return "#!/bin/sh\necho " + tool + ` "$@" | sed 's/inhaul-[0-9a-f]*/X/' >>/tmp/log; exec /bin/` + tool + ` "$@"` + "\n"
	}
	s := startFileSite(t, lab.Options{Files: map[string]string{"/usr/local/bin/sync": logging("sync"), "/usr/local/bin/mv": logging("mv")}})
	s.upload(t, runner.Upload{Reader: strings.NewReader("x"), Remote: "/tmp/a/f", Parents: true, Sync: true})
	s.wantOutput(t, "cat /tmp/log", "sync /tmp/a/.X.tmp/f\nmv -f /tmp/a/.X.tmp/f /tmp/a/\nsync /tmp /tmp/a\n")
}

func TestValidationIsQuotedAndBounded(t *testing.T) {
	t.Parallel()
	s := startFileSite(t, lab.Options{})
	_, here := s.workDir(t)
	up := uploadOf([]byte("new"), "d/a b")
	up.ValidateWith = `cd / && cat "%s" && yes | head -n 99999 && printf '%%s\033' broken >&2; exit 3`
	_, err := s.client.Upload(t.Context(), s.host, up)
	wantError(t, err, "file/transfer/stopped", "validate d/a b: ", "status 3", `broken\x1b`)
	if len(err.Error()) > 4000 || !errors.Is(err, transport.ErrRejected) {
		t.Errorf("the error has %d bytes: %.100v", len(err.Error()), err)
	}
	up.ValidateWith, up.Limits.Stall = "sleep 100; : %s", 3*time.Second
	_, err = s.client.Upload(t.Context(), s.host, up)
	wantError(t, err, "idle/transfer/stopped")
	eventually(t, "the host has cleared up", func() bool { return len(s.Find(t, "sleep 100"))+len(temporaries(t, here)) == 0 })
	s.wantOutput(t, "ls -A /home/lab/d", "")
}

func TestAccountWithOnlySFTPRefusesWhatNeedsAShell(t *testing.T) {
	t.Parallel()
	s := startFileSite(t, lab.Options{Config: []string{"ForceCommand internal-sftp"}})
	for words, up := range map[string]runner.Upload{
		"needs a shell":  {ValidateWith: "true %s", Remote: "d"},
		"as a number":    {Owner: lab.User, Remote: "d"},
		"root directory": {Delete: true, DryRun: true, Remote: "/tmp/.."},
	} {
		up.FS = fstest.MapFS{"f": {}}
		_, err := s.client.Upload(t.Context(), s.host, up)
		wantError(t, err, "config//not-started", words)
	}
	s.upload(t, runner.Upload{FS: fstest.MapFS{"f": {}}, Remote: "d", Group: "61001", Sync: true})
	s.wantOutput(t, "stat -c %u:%g /home/lab/d/f", "61001:61001\n")
}

func TestOnlyChangedBlocksMove(t *testing.T) {
	const size = 64 << 20
	eachFileWay(t, lab.Options{}, func(t *testing.T, s *fileSite) {
		there, here := s.workDir(t)
		content := randomContent(1, size)
		seedFile(t, here+"/f", content)
		for i := range 200 {
			content[i*(size/200)]++
		}
		res := s.upload(t, uploadOf(content, there+"/f"))
		stats := s.link.Stats()
		if moved := stats.ToServer + stats.ToClient; moved > size/10 || !res.Verified || res.Bytes+res.Reused != size {
			t.Errorf("%d bytes crossed the link, with %+v", moved, res)
		}
		t.Logf("%d bytes went up and %d down", stats.ToServer, stats.ToClient)
		wantContent(t, here+"/f", content)
		wantNoTemporaries(t, here)
	})
}

// A firstRelease is a transport whose connections move files and declare no abilities.
type firstRelease struct{ transport.Transport }

func (f firstRelease) Dial(ctx context.Context, host inventory.Host) (transport.Conn, error) {
	conn, err := f.Transport.Dial(ctx, host)
	files, _ := conn.(transport.Transferer)
	return struct {
		transport.Conn
		transport.Transferer
	}{conn, files}, err
}

func TestDriverIsNotGivenAFieldThatItLacks(t *testing.T) {
	t.Parallel()
	fleet := memtransport.New()
	c, host := newClient(t, runner.WithTransport(firstRelease{fleet})), inventory.Host{Name: "web1"}
	for name, up := range map[string]runner.Upload{
		"Owner": {Group: "g"}, "ValidateWith": {ValidateWith: "x %s"}, "Backup": {Backup: true}, "KeepMode": {KeepMode: true},
		"FollowLink": {FollowLink: true}, "Sync": {Sync: true}, "Delete": {Delete: true}, "Exclude": {Exclude: []string{"x"}},
		"DryRun": {DryRun: true}, "Diff": {Diff: true},
	} {
		up.FS, up.Remote = fstest.MapFS{"f": {}}, "/srv"
		_, err := c.Upload(t.Context(), host, up)
		if e := transport.ErrorOf(err); e == nil || e.Kind != transport.ErrConfig || e.Effect != transport.NotStarted || !strings.Contains(err.Error(), name) {
			t.Errorf("%s gave %v", name, err)
		}
	}
	if _, err := c.Download(t.Context(), host, runner.Download{Remote: "/srv", Local: t.TempDir(), DryRun: true}); !errors.Is(err, transport.ErrConfig) {
		t.Errorf("a dry Download gave %v", err)
	}
	if _, err := fleet.ReadFile("web1", "/srv/f"); err == nil {
		t.Error("the file was written")
	}
}

func TestDiffsAreBoundedAndHideTheHostsPassword(t *testing.T) {
	t.Parallel()
	source := fstest.MapFS{"a": {Data: []byte("password = hunter22\n")}}
	for name := range strings.FieldsSeq("b c d e f g") {
		source[name] = &fstest.MapFile{Data: []byte(strings.Repeat("some text\n", transport.MaxDiffFile/10))}
	}
	host := inventory.Host{Name: "web1", Password: inventory.NewSecret("hunter22")}
	res, err := newClient(t, runner.WithTransport(memtransport.New())).Upload(t.Context(), host, runner.Upload{FS: source, Remote: "/srv", Diff: true})
	var diffs strings.Builder
	for _, change := range res.Changes.All() {
		diffs.WriteString(change.Diff)
	}
	all := diffs.String()
	if err != nil || len(all) > transport.MaxDiffTotal || !strings.Contains(all, "+password = <redacted>\n") || !strings.HasSuffix(all, "too long\n") {
		t.Errorf("got %v, and %d bytes of diffs: %.100q", err, len(all), all)
	}
}
