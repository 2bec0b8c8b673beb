package runner_test

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// ownMethod asks for a password as a Chinese su would, and notes each line that it reads.
const ownMethod = `#!/bin/sh
printf '密码：' >&2
read -r typed
echo "$typed" >>/tmp/typed
[ "$typed" = ` + lab.DefaultPassword + ` ] || { echo '认证失败' >&2; exit 1; }
user=$2
shift 2
exec sudo -n -H -u "$user" -- "$@"
`

type becomeCase struct {
	name    string
	options lab.Options
	become  inventory.Become
	asks    bool // for a password
}

func becomeCases() []becomeCase {
	doas := func(rule string) lab.Options {
		return lab.Options{Files: map[string]string{"/etc/doas.conf": rule + "\n"}}
	}
	onlySu := func(tag string, more ...string) lab.Options {
		return lab.Options{Sudo: lab.SudoNone, Sudoers: append(more, "lab ALL=(root) "+tag+" /usr/bin/su - other")}
	}
	own := lab.Options{Sudo: lab.SudoNoPassword, Files: map[string]string{"/usr/local/bin/be": ownMethod}}
	return []becomeCase{
		{"su", lab.Options{}, inventory.Become{Method: "su"}, true},
		{"su, as a login", lab.Options{}, inventory.Become{Method: "su", Flags: "-l -s /bin/bash"}, true},
		{"doas", doas("permit lab as other"), inventory.Become{Method: "doas"}, true},
		{"doas with nopass", doas("permit nopass lab as other"), inventory.Become{Method: "doas"}, false},
		{"runuser", lab.Options{RootLogin: true}, inventory.Become{Method: "runuser"}, false},
		{"sudo with its own flags", lab.Options{Sudo: lab.SudoPassword}, inventory.Become{Program: "/usr/bin/sudo", Flags: "-H -S -n -i"}, true},
		{"sudo su", onlySu("PASSWD:"), inventory.Become{Method: "su", Program: "sudo su -"}, true},
		{"sudo su with NOPASSWD", onlySu("NOPASSWD:"), inventory.Become{Method: "sudosu"}, false},
		{"sudo su with requiretty", onlySu("PASSWD:", "Defaults requiretty"), inventory.Become{Method: "sudosu"}, true},
		{"a method of one's own", own, inventory.Become{Method: "be", Command: "be --as %u"}, true},
	}
}

// eachBecomeCase runs test as a parallel subtest for each of cases.
func eachBecomeCase(t *testing.T, cases []becomeCase, test func(*testing.T, becomeCase)) {
	t.Helper()
	for _, tc := range cases {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			test(t, tc)
		})
	}
}

func (tc becomeCase) site(t *testing.T, password string) site {
	t.Helper()
	s := newSite(t, tc.options)
	if tc.options.RootLogin {
		s.host.User = "root"
	}
	s.host.Become = tc.asOther(password)
	return s
}

func (tc becomeCase) asOther(password string) inventory.Become {
	become := tc.become
	become.Enabled, become.User, become.Password = true, lab.OtherUser, inventory.NewSecret(password)
	return become
}

func TestEachBecomeMethodKeepsThePromise(t *testing.T) {
	t.Parallel()
	eachBecomeCase(t, becomeCases(), func(t *testing.T, tc becomeCase) {
		s := tc.site(t, lab.DefaultPassword)
		// Had the password or a line of ours gone astray, cat would show it.
		cmd := runner.Command{Shell: `id -un; echo "$HOME $V"; cat`, Env: transport.Env{"V": "$kept"}}
		for range 2 {
			cmd.Stdin = strings.NewReader("in")
			wantSame(t, "output", mustRun(t, s, s.host, cmd), "other\n/home/other $kept\nin")
		}
		wantSame(t, "on a terminal", mustRun(t, s, s.host, runner.Command{Shell: "id -un >/dev/tty", PTY: true}), "other\r\n")

		content := strings.Repeat("\x00\x04\r\n\xff", 5000)
		_, err := s.Upload(t.Context(), s.host, runner.Upload{Reader: strings.NewReader(content), Remote: "/home/other/file"})
		lab.Check(t, err)
		var fetched strings.Builder
		_, err = s.Download(t.Context(), s.host, runner.Download{Remote: "/home/other/file", Writer: &fetched})
		lab.Check(t, err)
		wantSame(t, "the file is the same", fetched.String() == content, true)
		job, err := runner.Job(s, s.host, "j").Run(t.Context(), runner.Shell("stat -c %U /home/other/file; id -un"))
		lab.Check(t, err)
		wantSame(t, "the job's output", string(job.Stdout), "other\nother\n")

		call := s.start(t, runner.Shell(stubborn))
		s.waitCount(t, 1, stubbornMembers()...)
		wantError(t, call.stop(t), "canceled/command/stopped")
		s.wantCount(t, 0, stubbornMembers()...)

		call = s.start(t, runner.Shell(stubborn))
		s.waitCount(t, 1, stubbornMembers()...)
		s.link.Cut()
		wantError(t, call.wait(t, 0), "lost/command/unknown")
		s.wantNothingLeft(t)
	})
}

func TestEachBecomeMethodKeepsItsLimits(t *testing.T) {
	t.Parallel()
	eachBecomeCase(t, becomeCases(), func(t *testing.T, tc becomeCase) {
		s := tc.site(t, lab.DefaultPassword)
		const limit, lostAfter = time.Second, 4 * time.Second

		wantError(t, s.start(t, limited(stubborn, runner.Limits{Idle: limit})).wait(t, limit), "idle/command/stopped")
		s.wantCount(t, 0, stubbornMembers()...)

		_, err := runner.Job(s, s.host, "j").Run(t.Context(), limited(stubborn, runner.Limits{Command: limit}))
		wantError(t, err, "timeout/command/stopped")
		s.wantCount(t, 0, stubbornMembers()...)

		silent, typing := io.Pipe()
		_, err = s.Upload(t.Context(), s.host, runner.Upload{Reader: silent, Remote: "/home/other/file", Limits: runner.Limits{Stall: limit}})
		_ = typing.Close()
		wantKind(t, err, transport.ErrIdle)

		call := s.start(t, limited(stubborn, runner.Limits{LostAfter: lostAfter}))
		s.waitCount(t, 1, stubbornMembers()...)
		s.link.Freeze()
		wantError(t, call.wait(t, lostAfter), "lost/command/unknown")
		s.waitCount(t, 0, stubbornMembers()...)
		s.link.Cut()
		s.wantNothingLeft(t)
		wantSame(t, "files left", s.stagedByOther(t), "")
	})
}

func (s site) stagedByOther(t *testing.T) string {
	t.Helper()
	return s.server.MustRun(t, "find /home/other -ignore_readdir_race -maxdepth 1 -name '.inhaul-*' -o -name file")
}

const becomingVariable = "INHAUL_TEST_BECOMING"

// A becomingOrder tells TestBecomingController where to work.
type becomingOrder struct {
	Case, KnownHosts, Address, User, KeyFile string
	Port                                     int
}

// TestBecomingController is the process that the next test kills.
func TestBecomingController(t *testing.T) {
	var o becomingOrder
	if json.Unmarshal([]byte(os.Getenv(becomingVariable)), &o) != nil {
		t.Skip("it runs only as a child")
	}
	cases := becomeCases()
	tc := cases[slices.IndexFunc(cases, func(tc becomeCase) bool { return tc.name == o.Case })]
	host := inventory.Host{Name: "web", Address: o.Address, Port: o.Port, User: o.User, KeyFile: o.KeyFile, Become: tc.asOther(lab.DefaultPassword)}
	client := sshClient(t, o.KnownHosts, runner.WithGrace(shortGrace))
	startJob(t, runner.Job(client, host, "j"), runner.Shell("sleep 2001"))
	_, err := runner.Start(t.Context(), client, host, runner.Shell(stubborn))
	lab.Check(t, err)
	_, err = client.Upload(t.Context(), host, runner.Upload{Reader: io.MultiReader(bytes.NewReader(make([]byte, 100<<10)), os.Stdin), Remote: "/home/other/file"})
	t.Fatal("the upload has ended:", err)
}

func TestEachBecomeMethodLeavesOnlyTheJobOfAKilledController(t *testing.T) {
	t.Parallel()
	eachBecomeCase(t, becomeCases(), func(t *testing.T, tc becomeCase) {
		s := tc.site(t, lab.DefaultPassword)
		order, err := json.Marshal(becomingOrder{tc.name, s.server.KnownHosts(t, s.link.Addr()), s.host.Address, s.host.User, s.host.KeyFile, s.host.Port})
		lab.Check(t, err)
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestBecomingController$")
		child.Env, child.Stdout = append(os.Environ(), becomingVariable+"="+string(order)), t.Output()
		_, err = child.StdinPipe() // it stays open, and so the upload has no end
		lab.Check(t, err)
		lab.Check(t, child.Start())
		kill := sync.OnceFunc(func() { _, _ = child.Process.Kill(), child.Wait() })
		defer kill()

		s.waitCount(t, 1, stubbornMembers()...)
		eventually(t, "the upload has begun", func() bool { return s.stagedByOther(t) != "" })
		kill()
		s.waitCount(t, 0, stubbornMembers()...)
		eventually(t, "the upload has left nothing", func() bool { return s.stagedByOther(t) == "" })

		s.wantCount(t, 1, "sleep 2001")
		status, err := runner.Job(s, s.host, "j").Stop(t.Context())
		lab.Check(t, err)
		wantSame(t, "the job's effect", status.Effect, transport.Stopped)
		s.wantNothingLeft(t)
	})
}

func TestEachBecomeMethodFailsAtOnceWithoutItsPassword(t *testing.T) {
	t.Parallel()
	asking := slices.DeleteFunc(becomeCases(), func(tc becomeCase) bool { return !tc.asks })
	eachBecomeCase(t, asking, func(t *testing.T, tc becomeCase) {
		const wrong = "touch /tmp/ran"
		s := tc.site(t, wrong)
		for _, password := range []string{wrong, ""} {
			s.host.Become.Password = inventory.NewSecret(password)
			err := s.start(t, limited("touch /tmp/ran", runner.Limits{Start: time.Hour})).wait(t, 3*time.Second)
			wantError(t, err, "become/become/not-started", "could not become other")
			wantSame(t, "the password is shown", strings.Contains(err.Error(), wrong), false)
		}
		s.wantNothingLeft(t)
		s.server.MustRun(t, "test ! -e /tmp/ran")
		if tc.become.Command != "" {
			wantSame(t, "what was typed", strings.TrimSpace(s.server.MustRun(t, "cat /tmp/typed")), wrong)
		}
	})
}

func TestAPasswordThatNoPromptReadsIsNotRun(t *testing.T) {
	t.Parallel()
	const warns = "#!/bin/sh\nprintf 'warning: ' >&2; sleep 1; shift; exec \"$@\"\n"
	tc := becomeCase{options: lab.Options{Files: map[string]string{"/usr/local/bin/be": warns}}, become: inventory.Become{Method: "be", Command: "be %u"}}
	s := tc.site(t, "touch /tmp/ran")
	wantSame(t, "output", mustRun(t, s, s.host, runner.Command{Shell: "cat; ls /tmp", Stdin: strings.NewReader("in")}), "in")
}

func TestAMethodThatFailsOnceIsNotTakenToNeedATerminal(t *testing.T) {
	t.Parallel()
	const failsOnce = "#!/bin/sh\nmkdir /tmp/failed 2>/dev/null && exit 1; shift; exec \"$@\"\n"
	tc := becomeCase{options: lab.Options{Files: map[string]string{"/usr/local/bin/be": failsOnce}}, become: inventory.Become{Method: "be", Command: "be %u"}}
	s := tc.site(t, "")
	for range 2 {
		res, err := s.run(runner.Shell("echo out; echo err >&2"))
		lab.Check(t, err)
		wantSame(t, "stdout|stderr", string(res.Stdout)+"|"+string(res.Stderr), "out\n|err\n")
	}
	s.wantNothingLeft(t)
}
