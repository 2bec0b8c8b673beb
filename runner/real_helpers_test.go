package runner_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/localtransport"
)

const (
	// shortGrace is the grace limit of tests on real processes.
	shortGrace = 500 * time.Millisecond
	// busyMachine is what a real-time bound allows on top of the promise.
	busyMachine = 5 * time.Second
)

// A site is a real host, and a Client that reaches it.
type site struct {
	*runner.Client
	lab.ProcessTable
	host   inventory.Host
	server *lab.Server // nil for this machine
	link   *lab.Proxy  // nil for this machine
}

// newSite starts a server behind a fault proxy.
func newSite(t *testing.T, o lab.Options, opts ...runner.Option) site {
	t.Helper()
	s := lab.Start(t, o)
	link := lab.StartProxy(t, s.Addr())
	return site{
		Client:       sshClient(t, s.KnownHosts(t, link.Addr()), append([]runner.Option{runner.WithGrace(shortGrace)}, opts...)...),
		ProcessTable: s.ProcessTable, host: s.HostAt("web", link.Addr()), server: s, link: link,
	}
}

// localSite is the machine of a test that lab.Isolate has moved.
func localSite(t *testing.T, opts ...runner.Option) site {
	t.Helper()
	tr := localtransport.New()
	t.Cleanup(func() { _ = tr.Close() })
	return site{
		Client:       newClient(t, append([]runner.Option{runner.WithGrace(shortGrace), runner.WithTransport(tr)}, opts...)...),
		ProcessTable: lab.Local(t), host: inventory.Host{Name: "web"},
	}
}

// onEachServer runs f on each kind of server.
func onEachServer(t *testing.T, o lab.Options, f func(*testing.T, site), opts ...runner.Option) {
	t.Helper()
	for _, o.Kind = range lab.Kinds() {
		if o := o; o.Kind != lab.Dropbear || len(o.Config) == 0 {
			t.Run(string(o.Kind), func(t *testing.T) {
				t.Parallel()
				f(t, newSite(t, o, opts...))
			})
		}
	}
}

// everywhere runs f on each kind of server, and on local processes.
func everywhere(t *testing.T, o lab.Options, f func(*testing.T, site), opts ...runner.Option) {
	t.Helper()
	onEachServer(t, o, f, opts...)
	t.Run("local", func(t *testing.T) {
		t.Parallel()
		if lab.Isolate(t, lab.Isolation{Unprivileged: true, Sudo: o.Sudo, BinSh: o.BinSh, Hide: o.Hide, Sudoers: o.Sudoers, Files: o.Files}) {
			f(t, localSite(t, opts...))
		}
	})
}

func (s site) run(cmd runner.Command) (runner.Result, error) {
	return s.Run(context.Background(), s.host, cmd)
}

func (s site) output(t *testing.T, text string) string {
	t.Helper()
	return strings.TrimSpace(mustRun(t, s, s.host, runner.Shell(text)))
}

// A call is a command under way.
type call struct {
	cancel context.CancelFunc
	done   chan struct{}
	res    runner.Result
	err    error
}

func (s site) start(t *testing.T, cmd runner.Command) *call {
	ctx, cancel := context.WithCancel(t.Context())
	c := &call{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(c.done)
		c.res, c.err = s.Run(ctx, s.host, cmd)
	}()
	t.Cleanup(func() { <-c.done })
	return c
}

// wait returns the call's error, which has to come within limit and the promised time.
func (c *call) wait(t *testing.T, limit time.Duration) error {
	t.Helper()
	select {
	case <-c.done:
	case <-time.After(limit + shortGrace + 2*time.Second + busyMachine):
		t.Fatal("the call has not returned")
	}
	return c.err
}

// stop cancels the call, and returns its error.
func (c *call) stop(t *testing.T) error {
	t.Helper()
	c.cancel()
	return c.wait(t, 0)
}

// wantCount checks how many processes have each command line right now.
func (s site) wantCount(t *testing.T, n int, commands ...string) {
	t.Helper()
	for _, command := range commands {
		if found := s.Find(t, command); len(found) != n {
			t.Errorf("want %d of %q, got %v", n, command, found)
		}
	}
}

// waitCount waits until n processes have each command line.
func (s site) waitCount(t *testing.T, n int, commands ...string) {
	t.Helper()
	for _, command := range commands {
		eventually(t, "the right number run "+command, func() bool { return len(s.Find(t, command)) == n })
	}
}

// wantNothingLeft closes the Client, and waits for the last process to go.
func (s site) wantNothingLeft(t *testing.T) {
	t.Helper()
	if err := s.Close(); err != nil {
		t.Error(err)
	}
	s.WaitNoProcesses(t)
}

// stubborn is a tree whose members each escape in another way.
const stubborn = `
trap '' TERM HUP
sleep 1001 &
setsid sleep 1002 &
(setsid sleep 1003 &)
env -i sleep 1004 &
(env -i sleep 1005 &)
env -i setsid sleep 1006 &
sleep 1007`

func stubbornMembers() []string {
	return []string{"sleep 1001", "sleep 1002", "sleep 1003", "sleep 1004", "sleep 1005", "sleep 1006", "sleep 1007"}
}

func limited(text string, limits runner.Limits) runner.Command {
	return runner.Command{Shell: text, Limits: limits}
}

// wantKind checks err's kind alone.
func wantKind(t *testing.T, err error, kind transport.Kind) transport.Error {
	t.Helper()
	e, ok := errors.AsType[*transport.Error](err)
	if !ok || e.Kind != kind {
		t.Fatalf("got %v, want an error of kind %v", err, kind)
	}
	return *e
}
