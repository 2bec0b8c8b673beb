package transporttest

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/inhaul/inhaul/transport"
)

func commandCases() []testCase {
	return []testCase{
		{"ExitStatus", exitStatus},
		{"SignalStatus", signalStatus},
		{"Args", func(c *check) { args(c, false) }},
		{"Env", env},
		{"Dir", dir},
		{"MissingDir", missingDir},
		{"NoSharedState", noSharedState},
		{"PTY", pty},
		{"RawArgs", func(c *check) { args(c, true) }},
		{"RawStatus", rawStatus},
	}
}

// awkwardWords returns text that a shell would change, given the chance.
func (c *check) awkwardWords(raw bool) []string {
	words := []string{
		"", " two  words ", "it's", `"quoted"`, `back\slash\n`, "$HOME", "$(echo x)", "`echo x`",
		"*", "~", "a;b|c&d", "#", "-n", "%s", "{a,b}", "tab\there", "line\nbreak\n", "héllo ☃", "\x01\x7f",
	}
	return append(words, c.notText(raw))
}

// notText returns a byte that is not UTF-8, or nothing if the driver refuses that. yash holds
// only the characters of its locale, and a container's API only UTF-8. A driver may say
// so, but not change the byte.
func (c *check) notText(raw bool) string {
	const notText = "\xff"
	conn := c.dial()
	for _, raw := range slices.Compact([]bool{false, raw}) {
		if k := c.run(conn, transport.Command{Args: []string{"printf", "[%s]", notText}, Raw: raw}); k.err != nil {
			k.failed("", transport.NotStarted)
			return ""
		}
	}
	return notText
}

func exitStatus(c *check) {
	conn := c.dial()
	for _, status := range []int{0, 1, 2, 42, 126, 127, 128, 143, 255} {
		c.run(conn, probe("exit", strconv.Itoa(status))).exited(status).printed("", "")
	}
}

func signalStatus(c *check) {
	conn := c.dial()
	for _, signal := range []int{9, 15} {
		c.run(conn, probe("signal", strconv.Itoa(signal))).exited(128+signal).printed("", "")
	}
}

func args(c *check, raw bool) {
	words := c.awkwardWords(raw)
	cmd := transport.Command{Args: append([]string{"printf", "[%s]"}, words...), Raw: raw}
	c.run(c.dial(), cmd).exited(0).printed("["+strings.Join(words, "][")+"]", "")
}

func env(c *check) {
	conn := c.dial()
	cmd := probe("env", "TRANSPORTTEST_VALUE")
	for _, value := range []string{"", strings.Join(c.awkwardWords(false), " ") + "\n", strings.Repeat("long ", 10_000)} {
		cmd.Env = transport.Env{"TRANSPORTTEST_VALUE": value, "TRANSPORTTEST_OTHER": "other"}
		c.run(conn, cmd).exited(0).printed(value+"\n", "")
	}
	// Names that a shell, or a script in one, has a use for.
	cmd.Env = transport.Env{"TRANSPORTTEST_VALUE": "kept", "IFS": ":", "pid": "x", "mark": "x", "status": "x", "inhaul_prefix": "x"}
	c.run(conn, cmd).exited(0).printed("kept\n", "")

	cmd = probe("env", "PATH")
	login := c.run(conn, cmd).exited(0).stdout.String()
	cmd.Env = transport.Env{"TRANSPORTTEST_OTHER": "other"}
	c.run(conn, cmd).exited(0).printed(login, "")
}

func (c *check) pwd(conn transport.Conn, cmd transport.Command) string {
	return strings.TrimSuffix(c.run(conn, cmd).exited(0).stdout.String(), "\n")
}

func dir(c *check) {
	conn, cmd := c.dial(), probe("pwd")
	login := c.pwd(conn, cmd)
	for _, tt := range [...]struct{ dir, want string }{{"/dev", "/dev"}, {"/", "/"}, {".", login}, {"..", path.Dir(login)}} {
		cmd.Dir = tt.dir
		if got := c.pwd(conn, cmd); got != tt.want {
			c.errorf("with Dir %q the working directory is %q, want %q", tt.dir, got, tt.want)
		}
	}
}

func missingDir(c *check) {
	conn, id := c.dial(), newMark()
	cmd := probe("mark", id)
	cmd.Dir = "/no such directory/" + id
	c.run(conn, cmd).failed(transport.ErrFile, transport.NotStarted).because(fs.ErrNotExist)
	if c.marked(conn, id) {
		c.errorf("the command ran although its Dir is missing")
	}
}

func noSharedState(c *check) {
	conn := c.dial()
	kept := func(words ...string) transport.Command {
		cmd := probe(words...)
		cmd.KeepSession = caseLimit
		return cmd
	}
	login := c.pwd(conn, kept("pwd"))
	given := kept("exit", "3")
	given.Env, given.Dir = transport.Env{"TRANSPORTTEST_STATE": "given"}, "/dev"
	unread := kept("exit", "3")
	unread.Stdin = strings.NewReader("unread\n")

	for _, first := range [...]struct {
		what   string
		cmd    transport.Command
		status int
	}{{"own changes", kept("pollute"), 0}, {"Env and Dir", given, 3}, {"unread input", unread, 3}} {
		c.run(conn, first.cmd).exited(first.status)
		if got := c.pwd(conn, kept("pwd")); got != login {
			c.errorf("after a command's %s, the next starts in %q, want %q", first.what, got, login)
		}
		c.run(conn, first.cmd).exited(first.status)
		c.run(conn, kept("env", "TRANSPORTTEST_STATE")).exited(1).printed("", "")
		c.run(conn, first.cmd).exited(first.status)
		c.run(conn, kept("converse")).exited(0).printed("ready\n", "")
	}
}

func pty(c *check) {
	cmd := probe("both")
	cmd.PTY = true
	k := c.run(c.dial(), cmd)
	if errors.Is(k.err, transport.ErrConfig) {
		k.failed(transport.ErrConfig, transport.NotStarted)
		c.skip(k.err.Error())
		return
	}
	k.exited(0)
	c.same("stdout, without the terminal's carriage returns,", strings.ReplaceAll(k.stdout.String(), "\r", ""), "out\nerr\n")
	c.same("stderr", k.stderr.String(), "")
}

func rawStatus(c *check) {
	conn := c.dial()
	raw := func(words ...string) transport.Command {
		cmd := probe(words...)
		cmd.Raw = true
		return cmd
	}
	c.run(conn, raw("both")).exited(0).printed("out\n", "err\n")
	c.run(conn, raw("exit", "42")).exited(42).printed("", "")
}
