package memtransport_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	mem "github.com/inhaul/inhaul/transport/memtransport"
)

// bubble runs fn as a subtest in fake time, with a new fleet.
func bubble(t *testing.T, name string, fn func(*testing.T, *mem.Fleet)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { fn(t, mem.New()) })
	})
}

func dial(t *testing.T, fleet *mem.Fleet, name string) transport.Conn {
	t.Helper()
	conn, err := fleet.Dial(t.Context(), inventory.Host{Name: name})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// An ending is how a call went, in a form that compares with ==.
type ending struct {
	Status         int
	Stdout, Stderr string
	Kind           transport.Kind
	Phase          transport.Phase
	Effect         transport.Effect
	Limit, Took    time.Duration
}

func (e ending) with(err error) ending {
	if te, ok := errors.AsType[*transport.Error](err); ok {
		e.Kind, e.Phase, e.Effect, e.Limit = te.Kind, te.Phase, te.Effect, te.Limit
	} else if err != nil {
		e.Kind = transport.Kind("untyped: " + err.Error())
	}
	return e
}

func run(ctx context.Context, conn transport.Conn, cmd transport.Command) (ending, error) {
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	start := time.Now()
	status, err := conn.Run(ctx, cmd)
	return ending{Status: status, Stdout: stdout.String(), Stderr: stderr.String(), Took: time.Since(start)}.with(err), err
}

func expect(ctx context.Context, t *testing.T, conn transport.Conn, cmd transport.Command, want ending) error {
	t.Helper()
	got, err := run(ctx, conn, cmd)
	if got != want {
		t.Errorf("%s: %v\n got %#v\nwant %#v", cmd, err, got, want)
	}
	return err
}

func expectRunning(t *testing.T, fleet *mem.Fleet, want int) {
	t.Helper()
	if got := fleet.Stats().Running; got != want {
		t.Errorf("%d commands are running, want %d", got, want)
	}
}

func sh(text string) transport.Command { return transport.Command{Shell: text} }

// sleep lets d pass, and whatever is due then happen.
func sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
