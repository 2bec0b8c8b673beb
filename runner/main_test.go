package runner_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/sshtransport"
)

func TestMain(m *testing.M) { lab.Main(m) }

// patience is how long a test waits, in real time, for what has to happen.
const patience = 60 * time.Second

// newClient returns a Client that has to close cleanly when the test ends.
func newClient(t testing.TB, opts ...runner.Option) *runner.Client {
	t.Helper()
	c, err := runner.New(opts...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Errorf("Close: %v", err)
		}
	})
	return c
}

// sshTransport returns a transport that reads nothing of the user's and trusts knownHosts.
func sshTransport(t testing.TB, knownHosts string, opts ...sshtransport.Option) *sshtransport.Transport {
	t.Helper()
	tr, err := sshtransport.New(append(opts, sshtransport.WithKnownHosts(knownHosts))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = tr.Close() })
	return tr
}

// sshClient returns a Client that trusts knownHosts, and the servers in it alone.
func sshClient(t testing.TB, knownHosts string, opts ...runner.Option) *runner.Client {
	t.Helper()
	return newClient(t, append(opts, runner.WithTransport(sshTransport(t, knownHosts)))...)
}

// mustRun returns the stdout of a command that has to succeed.
func mustRun(t testing.TB, r runner.Runner, host inventory.Host, cmd runner.Command) string {
	t.Helper()
	res, err := r.Run(context.Background(), host, cmd)
	if err != nil {
		t.Fatalf("%v\nstdout: %q\nstderr: %q", err, res.Stdout, res.Stderr)
	}
	return string(res.Stdout)
}

// wantError checks err's "kind/phase/effect", and that its message has each of words.
func wantError(t testing.TB, err error, outcome string, words ...string) transport.Error {
	t.Helper()
	e, ok := errors.AsType[*transport.Error](err)
	if !ok {
		t.Fatalf("got %v, want an error %s", err, outcome)
	}
	if got := fmt.Sprintf("%s/%s/%s", string(e.Kind), e.Phase, e.Effect); got != outcome {
		t.Errorf("got %s, want %s: %v", got, outcome, err)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q does not say %q", err, word)
		}
	}
	return *e
}

// eventually waits until done reports true.
func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}
