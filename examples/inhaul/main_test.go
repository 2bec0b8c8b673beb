//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

// The tests run the program as a child process: this binary, with programVar set.
const programVar = "INHAUL_TEST_AS_PROGRAM"

// patience is how long a test waits, in real time, for what has to happen.
const patience = 90 * time.Second

func TestMain(m *testing.M) {
	if os.Getenv(programVar) != "" {
		main()
	}
	lab.Main(m)
}

// A user runs the program in a home directory of its own, with no agent.
type user struct {
	t     *testing.T
	home  string
	dir   string   // the working directory
	env   []string // beyond HOME and PATH
	flags []string // before each command line
}

func newUser(t *testing.T) *user {
	home := t.TempDir()
	return &user{t: t, home: home, dir: home}
}

// loginTo returns a user whose "hosts" inventory has the named hosts, all of which are s.
func loginTo(t *testing.T, s *lab.Server, names string) *user {
	u := newUser(t)
	u.write(".ssh/known_hosts", s.KnownHostsLines())
	u.write("hosts", hostLine(names, s.Addr()))
	u.flags = []string{"-i", "hosts", "-F", "none", "-u", s.User, "--key", s.KeyFile}
	return u
}

// hostLine returns a line of an INI inventory.
func hostLine(names, addr string) string {
	ip, port, _ := net.SplitHostPort(addr)
	return fmt.Sprintf("%s ansible_host=%s ansible_port=%s\n", names, ip, port)
}

func (u *user) write(name, content string) string {
	u.t.Helper()
	name = filepath.Join(u.home, name)
	check(u.t, os.MkdirAll(filepath.Dir(name), 0o700))
	check(u.t, os.WriteFile(name, []byte(content), 0o600))
	return name
}

// A process is one run of the program.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr buffer
}

type buffer struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.String()
}

// command returns a process that is yet to be started.
func (u *user) command(args ...string) *process {
	self, err := os.Executable()
	check(u.t, err)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	p := &process{t: u.t, cmd: exec.CommandContext(ctx, self, append(u.flags[:len(u.flags):len(u.flags)], args...)...)}
	p.cmd.Env = append([]string{programVar + "=1", "GORACE=atexit_sleep_ms=0", "HOME=" + u.home, "PATH=" + os.Getenv("PATH")}, u.env...)
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = u.dir, &p.stdout, &p.stderr
	u.t.Cleanup(func() {
		cancel()
		_ = p.cmd.Wait()
		if strings.Contains(p.stderr.String(), "DATA RACE") {
			u.t.Error(&p.stderr)
		}
	})
	return p
}

func (p *process) start() *process {
	p.t.Helper()
	check(p.t, p.cmd.Start())
	return p
}

// exits waits for the program, which has to end with status.
func (p *process) exits(status int) *process {
	p.t.Helper()
	_ = p.cmd.Wait()
	if got := p.cmd.ProcessState.ExitCode(); got != status {
		p.t.Fatalf("%q: %v, want status %d\nstdout: %.4000s\nstderr: %.4000s", p.cmd.Args[1:], p.cmd.ProcessState, status, &p.stdout, &p.stderr)
	}
	return p
}

func (u *user) run(status int, args ...string) *process {
	u.t.Helper()
	return u.command(args...).start().exits(status)
}

// A line is a line of --json, as another program would read it.
type line struct {
	Host         string
	OK           bool
	ExitCode     *int `json:"exit_code"`
	Stdout       string
	Stderr       string
	StdoutBase64 []byte `json:"stdout_base64"`
	Truncated    bool
	Resumed      bool
	Changed      bool
	State        string
	Samples      []float64 `json:"samples_ms"`
	Facts        map[string]any
	Error        *struct {
		Kind, Phase, Effect, Message string
		Diagnosis                    struct{ Kind, Detail string }
	}
}

// outcome returns "ok", or else "kind/phase/effect".
func (l line) outcome() string {
	if l.OK && l.Error == nil {
		return "ok"
	} else if l.OK || l.Error == nil {
		return "ok and error disagree"
	}
	return l.Error.Kind + "/" + l.Error.Phase + "/" + l.Error.Effect
}

// decodeLines reads stdout, which has to be nothing but lines of JSON.
func decodeLines[T any](p *process) (all []T) {
	p.t.Helper()
	for text := range strings.Lines(p.stdout.String()) {
		var v T
		dec := json.NewDecoder(strings.NewReader(text))
		dec.UseNumber()
		if err := dec.Decode(&v); err != nil || !json.Valid([]byte(text)) {
			p.t.Fatalf("%q is not one JSON value: %v", text, err)
		}
		all = append(all, v)
	}
	return all
}

// byHost returns the lines of --json, of which there have to be n, each for another host.
func (p *process) byHost(n int) map[string]line {
	p.t.Helper()
	all, hosts := decodeLines[line](p), map[string]line{}
	for _, l := range all {
		hosts[l.Host] = l
	}
	if len(all) != n || len(hosts) != n {
		p.t.Fatalf("got %d lines for %d hosts, want %d:\n%s", len(all), len(hosts), n, &p.stdout)
	}
	return hosts
}

// only returns the line of a run on one host.
func (p *process) only() line {
	p.t.Helper()
	p.byHost(1)
	return decodeLines[line](p)[0]
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func matches(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("nothing matches %q in:\n%s", pattern, text)
		}
	}
}

// await waits until what has been written matches pattern.
func (b *buffer) await(t *testing.T, pattern string) {
	t.Helper()
	re := regexp.MustCompile(pattern)
	for deadline := time.Now().Add(patience); !re.MatchString(b.String()); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("nothing matches %q in:\n%q", pattern, b)
		}
	}
}
