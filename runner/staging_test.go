package runner_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
)

// A scene is a test in fake time, with a fleet that knows "hang" and "work", which
// takes a minute.
type scene struct {
	*testing.T
	fleet *memtransport.Fleet
	web   inventory.Host
}

func inScene(t *testing.T, test func(s scene)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := scene{t, memtransport.New(), inventory.Host{Name: "web"}}
		s.fleet.On("*", "hang", memtransport.Hang())
		s.fleet.On("*", "work", memtransport.Sleep(time.Minute))
		t.Cleanup(func() {
			if n := s.fleet.Stats().Conns; n > 0 {
				t.Errorf("%d connections were left open", n)
			}
		})
		test(s)
	})
}

// client returns a Client on the fleet, unless opts name another transport.
func (s scene) client(opts ...runner.Option) *runner.Client {
	return newClient(s.T, append([]runner.Option{runner.WithTransport(s.fleet)}, opts...)...)
}

// unclosed is client for a test that sees to Close itself.
func (s scene) unclosed(opts ...runner.Option) *runner.Client {
	c, err := runner.New(append([]runner.Option{runner.WithTransport(s.fleet)}, opts...)...)
	if err != nil {
		s.Fatal(err)
	}
	return c
}

// An ending is what a call of Run returned.
type ending struct {
	runner.Result
	err error
}

// begin starts a command, lets it get as far as it can without time passing, and
// returns a function that waits for it.
func (s scene) begin(ctx context.Context, c runner.Runner, host inventory.Host, cmd runner.Command) func() ending {
	done := make(chan ending, 1)
	go func() {
		res, err := c.Run(ctx, host, cmd)
		done <- ending{res, err}
	}()
	synctest.Wait()
	return func() ending { return <-done }
}

func (s scene) run(c runner.Runner, cmd runner.Command) ending {
	res, err := c.Run(s.Context(), s.web, cmd)
	return ending{res, err}
}

// atOnce runs a command n times at once, and wants each to succeed.
func (s scene) atOnce(c runner.Runner, n int, host func(int) inventory.Host, text string) time.Duration {
	start := time.Now()
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			if _, err := c.Run(s.Context(), host(i), runner.Shell(text)); err != nil {
				s.Error(err)
			}
		})
	}
	wg.Wait()
	return time.Since(start)
}

func (s scene) sameHost(int) inventory.Host { return s.web }

// started counts the commands that have begun on the fleet.
func (s scene) started() (n int) {
	for _, call := range s.fleet.Calls() {
		if call.Started {
			n++
		}
	}
	return n
}

// pass lets d go by, and all that follows from it happen.
func (scene) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func wantSame[T comparable](s testing.TB, what string, got, want T) {
	s.Helper()
	if got != want {
		s.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// wantEnding checks the kind, phase and effect, the whole message and the time taken.
func (s scene) wantEnding(e ending, outcome, message string, took time.Duration) {
	s.Helper()
	got := wantError(s.T, e.err, outcome)
	wantSame(s, "message", got.Error(), message)
	wantSame(s, "duration", e.Duration, took)
}

// A dialStub is a transport, and a connStub a connection, for what a fleet cannot stage.
type dialStub func(ctx context.Context, host inventory.Host) (transport.Conn, error)

func (f dialStub) Dial(ctx context.Context, host inventory.Host) (transport.Conn, error) {
	return f(ctx, host)
}

type connStub struct {
	run   func(ctx context.Context, cmd transport.Command) (int, error)
	close func()
}

func (c connStub) Run(ctx context.Context, cmd transport.Command) (int, error) {
	return c.run(ctx, cmd)
}

func (connStub) Err() error { return nil }

func (c connStub) Close() error {
	if c.close != nil {
		c.close()
	}
	return nil
}

// withRun is the option for a transport whose every command is run.
func withRun(run func(ctx context.Context, cmd transport.Command) (int, error)) runner.Option {
	return runner.WithTransport(dialStub(func(context.Context, inventory.Host) (transport.Conn, error) {
		return connStub{run: run}, nil
	}))
}

// A streamStub is a reader and a writer.
type streamStub func(p []byte) (int, error)

func (f streamStub) Read(p []byte) (int, error)  { return f(p) }
func (f streamStub) Write(p []byte) (int, error) { return f(p) }
