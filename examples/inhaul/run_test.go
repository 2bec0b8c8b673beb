//go:build linux

package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

// closedPort returns a loopback address that refuses connections for as long as the test lasts.
func closedPort(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return fmt.Sprint("127.0.0.254:", l.Addr().(*net.TCPAddr).Port)
}

func sortedLines(text string) string {
	return strings.Join(slices.Sorted(strings.Lines(text)), "")
}

// addressed returns sh that runs one of cases by the last number of the address that was dialed.
func addressed(cases string) string {
	return `set -- $SSH_CONNECTION; case ${3##*.} in ` + cases + ` esac`
}

func TestFiveBrokenHostsHoldUpNoneOfAHundred(t *testing.T) {
	s := lab.Start(t, lab.Options{Shell: lab.Dash, Addresses: []string{"127.0.0.2", "127.0.0.3", "127.0.0.4"}})
	mute, halting, cutoff := lab.StartProxy(t, s.Addr()), lab.StartProxy(t, s.Addr()), lab.StartProxy(t, s.Addrs()[1])
	mute.FreezeAll()
	halting.After(lab.ToClient, 100, halting.Freeze)
	u := loginTo(t, s, "unused")
	u.write(".ssh/known_hosts", s.KnownHostsLines(append(s.Addrs(), halting.Addr(), cutoff.Addr())...))
	u.write("hosts", hostLine("mute", mute.Addr())+hostLine("halting", halting.Addr())+hostLine("cutoff", cutoff.Addr())+
		hostLine("stuck", s.Addrs()[2])+hostLine("endless", s.Addrs()[3])+hostLine("web[1:95]", s.Addr()))

	p := u.command("run", "--json", "--connect-timeout", "35s", "--lost-after", "33s", "--idle-timeout", "48s", "--timeout", "50s", "--grace", "200ms", "--", addressed(`
		2) sleep 600;;
		3) trap '' TERM HUP; mkfifo queue; echo waiting; setsid sh -c 'cat queue; :';;
		4) while :; do echo more; sleep 1; done;;
		*) echo fine;;`)).start()
	s.WaitProcess(t, "sleep 600")
	cutoff.Freeze()
	p.stdout.await(t, `^(.*\n){95}`)
	t.Parallel() // the rest is waiting
	p.exits(exitFailed)

	hosts := p.byHost(100)
	for _, l := range decodeLines[line](p)[:95] {
		equal(t, l.Host+" among the first 95", l.outcome()+" "+l.Stdout, "ok fine\n")
	}
	for name, want := range map[string]string{
		"mute":    `timeout/banner/not-started .*no SSH banner within 35s \(--connect-timeout\)`,
		"halting": `timeout/handshake/not-started .*key exchange not finished within 35s`,
		"cutoff":  `lost/command/unknown .*link silent for 33s \(--lost-after\)`,
		"stuck":   `idle/command/stopped .*no output for 48s \(--idle-timeout\)`,
		"endless": `timeout/command/stopped .*50s \(--timeout\)`,
	} {
		matches(t, hosts[name].outcome()+" "+hosts[name].Error.Message, want)
		equal(t, name+" has an exit code", hosts[name].ExitCode != nil, false)
	}
	matches(t, fmt.Sprint(hosts["stuck"].Error.Diagnosis), `^\{pipe cat \(pid \d+\)`)
	equal(t, "output so far", hosts["stuck"].Stdout, "waiting\n")
	s.WaitNoProcesses(t)
}

func TestRun(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{Sudo: lab.SudoPassword, Password: "sesame"})
	stdout := func(u *user, args ...string) string {
		u.t.Helper()
		return u.run(exitOK, append([]string{"run", "--json"}, args...)...).only().Stdout
	}

	t.Run("the fields of JSON", func(t *testing.T) {
		u := loginTo(t, s, "a")
		matches(t, u.run(exitOK, "run", "--json", "--", "echo", "'<a  b>'", "&&", "echo c >&2").stdout.String(),
			`^\{"host":"a","ok":true,"exit_code":0,"stdout":"<a  b>\\n","stderr":"c\\n","truncated":false,"output_open":false,"duration_ms":\d+\}\n$`)
		p := u.run(exitFailed, "run", "--json", "--capture", "4", "--", `printf '\377bcdef'; exit 3`)
		l := p.only()
		equal(t, "outcome", fmt.Sprintf("%s %d %v %q", l.outcome(), *l.ExitCode, l.Truncated, l.StdoutBase64), `exit/command/exited 3 true "\xffbef"`)
		equal(t, "stderr", p.stderr.String(), "")
	})
	t.Run("lines when piped", func(t *testing.T) {
		u := loginTo(t, s, "a[1:2]")
		u.write("hosts", hostLine("a[1:2]", s.Addr())+hostLine("down", closedPort(t)))
		p := u.run(exitFailed, "run", "--", `printf 'x\033[2J\ny'; echo oops >&2`)
		equal(t, "stdout", sortedLines(p.stdout.String()), "a1: x\\x1b[2J\na1: y\na2: x\\x1b[2J\na2: y\n")
		matches(t, p.stderr.String(), `(?m)^a1: oops$`, `(?m)^inhaul: down: connect: .*refused`, `3 hosts in .*: 2 ok, 1 failed\n +1 unreachable: down\n$`)
	})
	t.Run("folded on request", func(t *testing.T) {
		p := loginTo(t, s, "a[1:3]").run(exitFailed, "run", "--output", "fold", "--", "echo out; echo err >&2; exit 4")
		equal(t, "stdout", p.stdout.String(), "a[1-3] (3): run: exit status 4\n  out\n! err\n")
		matches(t, p.stderr.String(), `3 exit status 4: a\[1-3\]\n$`)
	})
	t.Run("every host gets all of stdin", func(t *testing.T) {
		data := strings.Repeat("0123456789\x00\xff\n", 5000)
		for _, names := range []string{"a1", "a[1:3]"} {
			u := loginTo(t, s, names)
			for _, name := range []string{u.write("input", data), "-"} {
				p := u.command("run", "--json", "--stdin", name, "--", "cat")
				p.cmd.Stdin = strings.NewReader(data)
				for _, l := range decodeLines[line](p.start().exits(exitOK)) {
					equal(t, l.Host+" echoes "+name, string(l.StdoutBase64) == data, true)
				}
			}
		}
	})
	t.Run("stdin that never ends holds nothing up", func(t *testing.T) {
		r, w, err := os.Pipe()
		check(t, err)
		defer r.Close()
		defer w.Close()
		p := loginTo(t, s, "a").command("run", "--stdin", "-", "--", "true")
		p.cmd.Stdin = r
		equal(t, "stderr", p.start().exits(exitOK).stderr.String(), "")
	})
	t.Run("the flags of a command", func(t *testing.T) {
		u := loginTo(t, s, "a")
		u.env = []string{"MINE=$(passed on)"}
		equal(t, "--env, --dir", stdout(u, "--env", "MINE", "--env", "SET=a=b", "--dir", "/tmp", "--", `echo "$MINE $SET $PWD"`), "$(passed on) a=b /tmp\n")
		matches(t, stdout(u, "--pty", "--", "tty"), `^/dev/pts/`)
		matches(t, stdout(u, "--raw", "--", "echo $0"), `bash\n`)
		u.flags = append(u.flags, "--become-password-file", u.write("sudo", "sesame\r\n"))
		equal(t, "-b", stdout(u, "-b", "--", "id -un"), "root\n")
		equal(t, "--become-user", stdout(u, "--become-user", lab.OtherUser, "--", "id -un"), lab.OtherUser+"\n")
	})
	t.Run("logins", func(t *testing.T) {
		u := newUser(t)
		u.flags = []string{"-w", s.User + "@" + s.Addr(), "-F", "none", "--known-hosts", "~/known"}
		p := u.run(exitFailed, "ping", "--key", s.KeyFile)
		matches(t, p.stderr.String(), `SHA256:.*--host-keys accept-new`)
		u.run(exitOK, "ping", "--key", s.KeyFile, "--host-keys", "insecure")
		equal(t, "strict", u.run(exitFailed, "ping", "--json", "--key", s.KeyFile).only().Error.Kind, "host-key")
		u.run(exitOK, "ping", "--key", s.KeyFile, "--host-keys", "accept-new")
		u.run(exitOK, "ping", "--host-keys", "strict", "--password-file", u.write("password", "sesame"))
		equal(t, "no key", u.run(exitFailed, "ping", "--json").only().Error.Kind, "auth")
		l := u.run(exitFailed, "ping", "--json", "--key", "~/missing").only()
		matches(t, l.Error.Kind+" "+l.Error.Message, `^config .*`+regexp.QuoteMeta(filepath.Join(u.home, "missing")))
	})
	t.Run("the user's own ssh files", func(t *testing.T) {
		u := newUser(t)
		key, err := os.ReadFile(s.KeyFile)
		check(t, err)
		u.write(".ssh/id_ed25519", string(key))
		u.write(".ssh/config", fmt.Sprintf("HostName %s\nPort %d\nUser %s\nStrictHostKeyChecking accept-new\nHost inner\nProxyJump gate\n", s.Address, s.Port, s.User))
		u.flags = []string{"-w", "inner", "-F", "~/.ssh/config"}
		for _, insist := range []string{"--host-keys=strict", "--untrusted"} {
			equal(t, insist, u.run(exitFailed, "ping", "--json", insist).only().Error.Kind, "host-key")
		}
		equal(t, "user", stdout(u, "id -un"), s.User+"\n")
	})
	t.Run("ping", func(t *testing.T) {
		u := loginTo(t, s, "a")
		l := u.run(exitOK, "ping", "--json", "-c", "3").only()
		if len(l.Samples) != 3 || slices.Min(l.Samples) <= 0 || *l.ExitCode != 0 {
			t.Errorf("got %+v", l)
		}
		matches(t, u.run(exitOK, "ping", "-c", "3", "--raw").stdout.String(), `^a: ok in .*, then min .*, median .*, max .*s\n$`)
	})
	t.Run("-v logs phases", func(t *testing.T) {
		p := loginTo(t, s, "a").run(exitOK, "ping", "--json", "-v")
		p.only()
		matches(t, p.stderr.String(), `host=a .*phase=auth`)
	})
}

func TestWaitingForAHostSaysWhy(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{})
	check(t, s.Stop())
	p := loginTo(t, s, "late").command("ping", "--wait-for-host", "1m").start()
	p.stderr.await(t, `waiting for late: .*refused`)
	check(t, s.Restart())
	matches(t, p.exits(exitOK).stdout.String(), `^late: ok in`)
}
