package sshtransport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/shelltransport"
)

// closeLimit bounds the wait for goroutines that closing has freed. Only the
// caller's own code, such as a dialer's net.Conn, can use it up.
const closeLimit = time.Second

// A conn is a connection that has logged in.
type conn struct {
	transport      *Transport
	host           inventory.Host
	ssh            ssh.Conn
	wire           *wire
	shell          *shelltransport.Conn
	agent          string   // the socket to forward, if any
	binding        binding  // for that agent
	env            []string // ssh_config's SetEnv
	unshared       bool     // it was dialed under transport.WithoutSharing
	forwards       atomic.Int32
	keepalive      keepalive
	tasks          group
	files          files
	listeners      listeners
	pendingSignals group // signals that should be sent before the wire closes

	dialing    chan struct{} // set only on dropbear, where sessions cannot share a connection; see openExclusive
	sessions   atomic.Int32  // how many have a program that has not exited
	hadSession atomic.Bool

	dead chan struct{} // closed once cause is final

	mu          sync.Mutex
	cause       error            // why the connection ended
	retired     *transport.Error // why it takes no new commands
	closed      bool
	secondary   map[*conn]struct{} // further connections to the host, for one channel each
	reservation reservation
}

func newConn(t *Transport, r *route, w *wire, b binding, sc ssh.Conn, channels <-chan ssh.NewChannel, requests <-chan *ssh.Request) *conn {
	c := &conn{transport: t, host: r.host.Bare(), ssh: sc, wire: w, agent: r.forwardAgent, binding: b, unshared: r.owner != nil, env: r.settings.SetEnv, dead: make(chan struct{})}
	if bytes.Contains(sc.ServerVersion(), []byte("dropbear")) {
		c.dialing = make(chan struct{}, 1)
	}
	c.shell = shelltransport.NewConn(r.host, c.openSupervised, shelltransport.WithoutPing(), shelltransport.WithClose(c.closeWire))
	c.keepalive.start(c, r.settings.ServerAliveInterval)
	c.tasks.spawn(func() { c.serve(channels, requests) })
	return c
}

// serve answers the server until the connection ends, and records why it did.
func (c *conn) serve(channels <-chan ssh.NewChannel, requests <-chan *ssh.Request) {
	for channels != nil || requests != nil {
		select {
		case req, ok := <-requests:
			if !ok {
				requests = nil
				continue
			}
			_ = req.Reply(false, nil)
		case request, ok := <-channels:
			switch {
			case !ok:
				channels = nil
			case c.agent != "" && request.ChannelType() == "auth-agent@openssh.com":
				c.tasks.spawn(func() { c.forwardAgent(request) })
			default:
				if queued := c.listeners.deliver(request); !queued {
					_ = request.Reject(ssh.Prohibited, "not asked for")
				}
			}
		}
	}
	err := c.ssh.Wait()
	if broken := c.wire.failure(); broken != nil && !isDisconnect(err) {
		err = broken
	}
	if c.knownCause() == nil {
		c.end(fmt.Errorf("%w%s", connectionError(err), proxyStatus(c.wire.Conn)))
	}
	c.keepalive.stop()
	close(c.dead)
}

// connectionError words the error that ended a connection's stream.
func connectionError(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the server closed the connection")
	}
	return fmt.Errorf("the connection broke: %w", err)
}

func (c *conn) end(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cause == nil {
		c.cause = cause
	}
	if c.retired == nil {
		c.retired = &transport.Error{Kind: transport.ErrLost, Err: cause}
	}
}

// deathCause returns why the connection ended, or nil if it has not. It waits briefly,
// since x/crypto closes the channels before it reports the connection's error.
func (c *conn) deathCause() error {
	limit := 20 * time.Millisecond
	if c.wire.down() {
		limit = closeLimit
	}
	closesWithin(c.dead, limit)
	return c.knownCause()
}

func (c *conn) knownCause() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cause
}

// retire refuses new commands, and leaves the running ones alone.
func (c *conn) retire(why *transport.Error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.retired == nil {
		c.retired = why
	}
}

// Err implements [transport.Conn].
func (c *conn) Err() error {
	if err := c.unavailable(); err != nil {
		return err
	}
	return nil
}

// unavailable returns why c takes no new commands, or nil.
func (c *conn) unavailable() *transport.Error {
	c.mu.Lock()
	why := c.retired
	c.mu.Unlock()
	if why == nil {
		cause := c.wire.unusable()
		if cause == nil {
			return nil
		}
		why = &transport.Error{Kind: transport.ErrLost, Err: connectionError(cause)}
	}
	return at(why, transport.PhaseSession, transport.NotStarted)
}

// Run implements [transport.Conn].
func (c *conn) Run(ctx context.Context, cmd transport.Command) (int, error) {
	cmd.Limits = cmd.Limits.Or(transport.Limits{})
	ctx, cancel := abort.WithContext(ctx)
	defer cancel(nil)
	defer c.watch(cmd.Limits.LostAfter, cancel)()
	if cmd.Raw {
		return c.runRaw(ctx, cmd)
	}
	return c.shell.Run(ctx, cmd)
}

// Can implements [transport.Declarer].
func (c *conn) Can(ability transport.Ability) bool { return c.shell.Can(ability) }

// Close implements [transport.Conn].
func (c *conn) Close() error {
	c.end(errors.New("the connection was closed"))
	c.mu.Lock()
	again, secondary := c.closed, c.secondary
	c.closed, c.secondary = true, nil
	c.mu.Unlock()
	if again {
		return nil
	}
	c.keepalive.stop()
	var closing group
	for p := range secondary {
		closing.spawn(func() { _ = p.Close() })
	}
	c.tasks.spawn(func() { _ = c.shell.Close() })
	if own := c.tasks.wait(closeLimit); !closing.wait(closeLimit/2) || !own {
		return &transport.Error{
			Kind: transport.ErrLocal, Op: "close",
			Err: errors.New("a call on a command's writer or the dialer's connection has not returned"),
		}
	}
	return nil
}

// closeWire frees every Read of a channel. x/crypto closes the wire too, but only
// once a Read has failed.
func (c *conn) closeWire() error {
	c.pendingSignals.wait(closeLimit / 10)
	return c.wire.Close()
}
