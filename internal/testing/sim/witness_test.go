package sim

import (
	"context"
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// hostVices is how the driver misbehaves with one host.
type hostVices struct {
	dial, close vice
	delay       time.Duration
}

// A witness is the transport: it stands between the runner and the fleet, notes
// what passes, and has the vices of a third party's driver.
type witness struct{ *world }

func (w witness) Endpoint(ctx context.Context, host inventory.Host) (string, error) {
	return w.fleet.Endpoint(ctx, host)
}

func (w witness) Dial(ctx context.Context, host inventory.Host) (transport.Conn, error) {
	defer w.enter()()
	var v vice
	exhausted := false
	w.locked(func() {
		w.expect(w.closeEnd == 0, nothingLeft, "%s was dialed after Close", host)
		if w.counts["dials"]++; w.counts["dials"]%2 == 0 {
			v = w.vices[host.Name].dial
		}
		exhausted = w.descriptors > 0 && w.conns >= w.descriptors
	})
	if exhausted {
		return nil, os.NewSyscallError("socket", syscall.EMFILE)
	}
	if err := w.indulge(v, w.vices[host.Name].delay); err != nil {
		return nil, err
	}
	if v == deaf {
		var stop context.CancelFunc
		ctx, stop = w.lagging(ctx, w.vices[host.Name].delay)
		defer stop()
	}
	conn, err := w.fleet.Dial(ctx, host)
	if err != nil {
		return nil, err
	}
	w.locked(func() { w.conns++ })
	return &witnessConn{Conn: conn, world: w.world, host: host.Name}, nil
}

// lagging returns a context that ends some time after ctx.
func (w *world) lagging(ctx context.Context, lag time.Duration) (context.Context, context.CancelFunc) {
	late, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(lag, cancel) })
	return late, func() { stop(); cancel() }
}

type witnessConn struct {
	transport.Conn
	*world
	host   string
	closed bool
}

func (c *witnessConn) Close() error {
	defer c.enter()()
	c.locked(func() {
		c.expect(!c.closed, nothingLeft, "a connection to %s was closed twice", c.host)
		c.closed = true
		c.conns--
	})
	return errors.Join(c.Conn.Close(), c.indulge(c.vices[c.host].close, c.vices[c.host].delay))
}

func (c *witnessConn) Run(ctx context.Context, cmd transport.Command) (status int, err error) {
	call := callOf(ctx)
	cmd.Stdout, cmd.Stderr = progress{call, cmd.Stdout}, progress{call, cmd.Stderr}
	err = c.attend(ctx, func(ctx context.Context) (err error) {
		status, err = c.Conn.Run(ctx, cmd)
		return err
	})
	return status, err
}

// attend makes one attempt at the work of ctx's call, with that call's vice.
func (c *witnessConn) attend(outer context.Context, work func(context.Context) error) error {
	defer c.enter()()
	call := callOf(outer)
	c.locked(func() {
		c.expect(call.host.Name == c.host, errorSaysWhy, "work for %s went to %s", call.host, c.host)
		call.handOver()
	})
	ctx := transport.WithTrace(outer, &transport.Trace{Phase: func(phase transport.Phase, via string) {
		if call.driver != mute {
			c.locked(func() { call.enterPhase(phase) })
			transport.Enter(outer, phase, via)
		}
	}})
	if call.driver == deaf {
		var stop context.CancelFunc
		ctx, stop = c.lagging(ctx, call.lag)
		defer stop()
	}
	err := work(ctx)
	c.locked(func() { call.workEnded = c.now() })
	if call.driver == stuck || call.driver == panics || call.driver == plain && err != nil {
		err = c.indulge(call.driver, 0)
	}
	c.locked(func() { call.handBack(err) })
	return err
}

// progress notes the beginning and the end of each write.
type progress struct {
	call *call
	w    io.Writer
}

func (p progress) Write(data []byte) (int, error) {
	p.call.locked(p.call.beat)
	defer p.call.locked(p.call.beat)
	return p.w.Write(data)
}
