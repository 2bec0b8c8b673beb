package runner_test

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
	"github.com/inhaul/inhaul/watchdog"
)

func TestCloseEndsWhatIsUnderWay(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.On("web", "stubborn", memtransport.IgnoreTerm(), memtransport.Hang())
		s.fleet.Inject("web1", memtransport.HangAt(transport.PhaseBanner))
		c := s.client(runner.WithMultiplex(runner.Multiplex{SessionsPerConn: 1, ConnsPerHost: 1}))
		running := s.begin(s.Context(), c, s.web, runner.Command{Shell: "stubborn", Limits: runner.Limits{Grace: time.Minute}})
		queued := s.begin(s.Context(), c, s.web, runner.Shell("true"))
		dialing := s.begin(s.Context(), c, nthHost(1), runner.Shell("true"))

		start, other := time.Now(), make(chan time.Duration)
		go func() {
			_ = c.Close()
			other <- time.Since(start)
		}()
		wantSame(s, "Close", c.Close(), nil)
		wantSame(s, "time for both calls", [2]time.Duration{time.Since(start), <-other}, [2]time.Duration{time.Minute, time.Minute})
		wantSame(s, "fleet", s.fleet.Stats(), memtransport.Stats{Dials: 2})

		s.wantEnding(running(), "canceled/command/stopped", "web: run: the runner was closed; command stopped", time.Minute)
		s.wantEnding(queued(), "canceled/queue/not-started", "web: run: the runner was closed; command not started", 0)
		s.wantEnding(dialing(), "canceled/banner/not-started", "web1: connect: the runner was closed; command not started", 0)
		late := s.run(c, runner.Shell("true"))
		s.wantEnding(late, "canceled//not-started", "web: run: the runner was closed; command not started", 0)
		wantSame(s, "matches ErrClosed", errors.Is(late.err, runner.ErrClosed), true)
	})
}

func TestCloseEndsADialThatNobodyWaitsFor(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client(runner.WithConnectTimeout(watchdog.Never), runner.WithMultiplex(runner.Multiplex{SessionsPerConn: 1}))
		s.begin(s.Context(), c, s.web, runner.Shell("work"))
		s.fleet.Inject("web", memtransport.HangAt(transport.PhaseBanner))
		mustRun(s.T, c, s.web, runner.Shell("true")) // gets the first connection in the end
		wantSame(s, "dials under way", c.Stats().Dialing, 1)
		wantSame(s, "Close", c.Close(), nil)
		wantSame(s, "dials under way", c.Stats().Dialing, 0)
	})
}

func TestCloseReportsWhatIsStuckInTheCallersCode(t *testing.T) {
	for name, stage := range map[string]func(scene, *runner.Command) runner.Option{
		"web: run: Stdout writer": func(s scene, cmd *runner.Command) runner.Option {
			cmd.Stdout = s.blockedStream(new(atomic.Int32))
			return runner.WithTransport(s.fleet)
		},
		"web: run: Stdin reader": func(s scene, cmd *runner.Command) runner.Option {
			cmd.Stdin = s.blockedStream(new(atomic.Int32))
			return runner.WithTransport(s.fleet)
		},
		"web: run": func(s scene, _ *runner.Command) runner.Option {
			return withRun(func(context.Context, transport.Command) (int, error) { <-s.Context().Done(); return 0, nil })
		},
		"web: close the connection": func(s scene, _ *runner.Command) runner.Option {
			return runner.WithTransport(dialStub(func(context.Context, inventory.Host) (transport.Conn, error) {
				return connStub{run: func(context.Context, transport.Command) (int, error) { return 0, nil }, close: func() { <-s.Context().Done() }}, nil
			}))
		},
	} {
		inScene(t, func(s scene) {
			s.fleet.On("web", "x", memtransport.Reply("a"), memtransport.ReadStdin())
			cmd := runner.Shell("x")
			c := s.unclosed(stage(s, &cmd))
			wait := s.begin(s.Context(), c, s.web, cmd)
			start := time.Now()
			err := c.Close()
			wantSame(s, "within grace + 2 s", time.Since(start) <= 7*time.Second, true)
			wantSame(s, "message", err.Error(), "close: "+name+": the function did not return and was abandoned")
			wantSame(s, "matches", errors.Is(err, watchdog.ErrAbandoned) && errors.Is(c.Close(), err), true)
			wait()
			left := c.Snapshot()
			wantSame(s, "listed", len(left) == 1 && left[0].Abandoned && left[0].Host+": "+left[0].Op == name, true)
		})
	}
}

// A pipeConn tunnels to one end of a pipe, which outlives it.
type pipeConn struct {
	transport.Conn
	far chan net.Conn
}

func (c pipeConn) Tunnel(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	c.far <- far
	return near, nil
}

func TestATunnelKeepsItsConnectionUntilEitherIsClosed(t *testing.T) {
	inScene(t, func(s scene) {
		far := make(chan net.Conn, 2)
		c := s.client(runner.WithMultiplex(runner.Multiplex{SessionsPerConn: 1, ConnsPerHost: 1}),
			runner.WithTransport(dialStub(func(ctx context.Context, host inventory.Host) (transport.Conn, error) {
				conn, err := s.fleet.Dial(ctx, host)
				return pipeConn{conn, far}, err
			})))
		first, err := c.Tunnel(s.Context(), s.web, "tcp", "db:5432")
		wantSame(s, "error", err, nil)
		wantSame(s, "wait for a session beside it", s.run(c, runner.Shell("true")).Duration, 0)
		s.pass(time.Hour)
		wantSame(s, "connections while it is open", s.fleet.Stats().Conns, 1)
		wantSame(s, "closing it twice", errors.Join(first.Close(), first.Close()), nil)
		s.pass(time.Minute)
		wantSame(s, "connections after it", s.fleet.Stats().Conns, 0)

		_, err = c.Tunnel(s.Context(), s.web, "unix", "/run/db")
		wantSame(s, "error", errors.Join(err, c.Close()), nil)
		for range 2 {
			_, err = (<-far).Read(make([]byte, 1))
			wantSame(s, "at the far end", err, io.EOF)
		}
	})
}

func TestATransportWithoutTunnelsSaysSo(t *testing.T) {
	inScene(t, func(s scene) {
		_, err := s.client(withRun(nil)).Tunnel(s.Context(), s.web, "tcp", "db:5432")
		wantError(s.T, err, "config//not-started", "cannot dial through a host")
	})
}
