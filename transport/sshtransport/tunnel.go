package sshtransport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/internal/text/errtext"
	"github.com/inhaul/inhaul/transport"
)

// Tunnel implements [transport.Tunneler].
func (c *conn) Tunnel(ctx context.Context, network, address string) (net.Conn, error) {
	t, err := c.tunnel(ctx, network, address)
	if err != nil {
		if err.Kind == transport.ErrUnreachable { // at a jump host, the same refusal is a failure to reach the host
			err.Err = errtext.New(err.Err.Error(), err.Err, transport.ErrForward)
		}
		return nil, err
	}
	t.watch(ctx)
	return t, nil
}

// watch ends t once its link has been silent for ctx's lost-after limit.
func (t *tunnel) watch(ctx context.Context) {
	t.ch.release = t.conn.watch(transport.LostAfter(ctx), func(reason *transport.Error) { t.abort(reason) })
}

// tunnel has the host connect to address. An unanswered request does not
// retire the connection: the silence may well be the address's.
func (c *conn) tunnel(ctx context.Context, network, address string) (*tunnel, *transport.Error) {
	const phase = transport.PhaseDial
	kind, payload, err := tunnelRequest(network, address)
	if err != nil {
		return nil, notStarted(transport.ErrConfig, "", err)
	}
	if ctx.Err() != nil {
		return nil, abort.Error(ctx, phase, transport.NotStarted)
	}
	if err := c.unavailable(); err != nil {
		return nil, at(err, phase, transport.NotStarted)
	}
	ch, err := c.openChannel(ctx, kind, payload)
	if err == nil {
		return &tunnel{conn: c, ch: ch, remote: addr{network, address}}, nil
	}
	if refused, ok := errors.AsType[*ssh.OpenChannelError](err); ok {
		return nil, notStarted(transport.ErrUnreachable, phase,
			fmt.Errorf("forwarding to %s: %v: %s", address, refused.Reason, excerpt(refused.Message)))
	}
	if ctx.Err() != nil {
		return nil, abort.Error(ctx, phase, transport.NotStarted)
	}
	if cause := c.deathCause(); cause != nil {
		err = cause
	}
	return nil, notStarted(transport.ErrLost, phase, err)
}

func tunnelRequest(network, address string) (kind string, payload []byte, err error) {
	switch network {
	case "tcp", "tcp4", "tcp6":
		host, service, err := net.SplitHostPort(address)
		if err != nil {
			return "", nil, err
		}
		port, err := strconv.ParseUint(service, 10, 16)
		if err != nil || port == 0 {
			return "", nil, fmt.Errorf("port %q is not between 1 and 65535", service)
		}
		if host == "" {
			host = "localhost"
		}
		return "direct-tcpip", ssh.Marshal(struct {
			Host       string
			Port       uint32
			Origin     string
			OriginPort uint32
		}{host, uint32(port), "127.0.0.1", 65535}), nil
	case "unix":
		return "direct-streamlocal@openssh.com", ssh.Marshal(struct {
			Path, Reserved string
			ReservedPort   uint32
		}{Path: address}), nil
	}
	return "", nil, fmt.Errorf("network %q cannot be tunneled: use tcp or unix", network)
}

// A tunnel is a channel as a [net.Conn].
type tunnel struct {
	conn             *conn
	ch               *channel
	remote           addr
	reading, writing deadline
	aborted          atomic.Pointer[error]
}

func (t *tunnel) Read(p []byte) (int, error) {
	n, err := t.ch.stdout.read(p, t.reading.expired())
	return n, t.explain("read", err)
}

func (t *tunnel) Write(p []byte) (int, error) {
	n, err := t.ch.stdin.write(p, t.writing.expired())
	return n, t.explain("write", err)
}

// CloseWrite ends one direction, as on a TCP connection.
func (t *tunnel) CloseWrite() error {
	return t.explain("close", t.ch.stdin.closeWrite(t.writing.expired()))
}

func (t *tunnel) Close() error {
	t.reading.set(time.Time{})
	t.writing.set(time.Time{})
	return t.ch.Close()
}

func (t *tunnel) abort(cause error) {
	t.aborted.Store(&cause)
	_ = t.Close()
}

// explain tells a dead link from the end of the stream, which x/crypto does not.
func (t *tunnel) explain(op string, err error) error {
	if err == nil {
		return nil
	}
	if cause := t.aborted.Load(); cause != nil {
		err = *cause
	} else if errors.Is(err, io.EOF) || errors.Is(err, io.ErrClosedPipe) {
		if t.conn.wire.down() {
			err = &transport.Error{Kind: transport.ErrLost, Err: cmp.Or(t.conn.deathCause(), err)}
		} else if op == "read" {
			return io.EOF
		}
	}
	return &net.OpError{Op: op, Net: t.remote.network, Addr: t.remote, Err: err}
}

func (t *tunnel) LocalAddr() net.Addr  { return addr{t.remote.network, t.conn.host.Name} }
func (t *tunnel) RemoteAddr() net.Addr { return t.remote }

func (t *tunnel) SetDeadline(at time.Time) error {
	if err := t.SetReadDeadline(at); err != nil {
		return err
	}
	return t.SetWriteDeadline(at)
}

func (t *tunnel) SetReadDeadline(at time.Time) error  { return t.setDeadline(&t.reading, at) }
func (t *tunnel) SetWriteDeadline(at time.Time) error { return t.setDeadline(&t.writing, at) }

func (t *tunnel) setDeadline(d *deadline, at time.Time) error {
	if isClosed(t.ch.closed) {
		return t.explain("set", net.ErrClosed)
	}
	d.set(at)
	return nil
}

type addr struct{ network, address string }

func (a addr) Network() string { return a.network }
func (a addr) String() string  { return a.address }

// A deadline is a channel that closes at a time that can be moved.
type deadline struct {
	mu    sync.Mutex
	c     chan struct{}
	timer *time.Timer
}

func (d *deadline) expired() <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.c == nil {
		d.c = make(chan struct{})
	}
	return d.c
}

func (d *deadline) set(at time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.timer != nil {
		d.timer.Stop()
		d.timer = nil
	}
	if d.c == nil || isClosed(d.c) {
		d.c = make(chan struct{})
	}
	switch left := time.Until(at); {
	case at.IsZero():
	case left <= 0:
		close(d.c)
	default:
		var timer *time.Timer
		timer = time.AfterFunc(left, func() {
			d.mu.Lock()
			defer d.mu.Unlock()
			if d.timer == timer { // not replaced while waiting for the lock
				close(d.c)
			}
		})
		d.timer = timer
	}
}
