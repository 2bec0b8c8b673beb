package sshtransport

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/abort"
	"github.com/inhaul/inhaul/internal/text/errtext"
	"github.com/inhaul/inhaul/transport"
)

// backlog is how many connections may wait for Accept. Further ones are refused.
const backlog = 128

// A bind is where a server listens: a host and a port, or with no port a socket's path.
type bind struct {
	name string
	port uint32
	unix bool
}

func parseBind(network, address string) (bind, error) {
	if network == "unix" {
		return bind{name: address, unix: true}, nil
	}
	host, service, err := net.SplitHostPort(address)
	if err != nil {
		return bind{}, err
	}
	port, err := strconv.ParseUint(service, 10, 16)
	if err != nil {
		return bind{}, fmt.Errorf("port %q is not between 0 and 65535", service)
	}
	return bind{name: host, port: uint32(port)}, nil
}

// request returns the global request that asks for b. With "cancel-" before it, it ends that.
func (b bind) request() (name string, payload []byte) {
	if b.unix {
		return "streamlocal-forward@openssh.com", ssh.Marshal(struct{ Path string }{b.name})
	}
	return "tcpip-forward", ssh.Marshal(struct {
		Host string
		Port uint32
	}{b.name, b.port})
}

func (b bind) addr() addr {
	if b.unix {
		return addr{"unix", b.name}
	}
	return addr{"tcp", net.JoinHostPort(b.name, fmt.Sprint(b.port))}
}

// An arrival is a connection that a server has accepted for us.
type arrival struct {
	request ssh.NewChannel
	to      bind
	from    addr
}

func parseArrival(request ssh.NewChannel) (a arrival, ok bool) {
	var tcp struct {
		Host       string
		Port       uint32
		Origin     string
		OriginPort uint32
	}
	var unix struct{ Path, Reserved string }
	switch kind, data := request.ChannelType(), request.ExtraData(); {
	case kind == "forwarded-tcpip" && ssh.Unmarshal(data, &tcp) == nil:
		return arrival{request, bind{name: tcp.Host, port: tcp.Port}, bind{name: excerpt(tcp.Origin), port: tcp.OriginPort}.addr()}, true
	case kind == "forwarded-streamlocal@openssh.com" && ssh.Unmarshal(data, &unix) == nil:
		return arrival{request, bind{name: unix.Path, unix: true}, addr{"unix", ""}}, true
	}
	return a, false
}

// A listener is a [net.Listener] on the host.
type listener struct {
	conn     *conn
	ctx      context.Context // for its lost-after limit
	bind     bind
	arrivals chan arrival
	unwatch  func()

	ending sync.Once
	ended  chan struct{}
	cause  error
}

// listeners holds those of one connection.
type listeners struct {
	mu   sync.Mutex
	open []*listener
}

// deliver queues a channel that the server wants to open, if it is for a listener with room.
func (ls *listeners) deliver(request ssh.NewChannel) bool {
	a, ok := parseArrival(request)
	ls.mu.Lock()
	defer ls.mu.Unlock()
	i := slices.IndexFunc(ls.open, func(l *listener) bool { return ok && l.bind == a.to })
	if i < 0 {
		return false
	}
	select {
	case ls.open[i].arrivals <- a:
		return true
	default:
		return false
	}
}

func (ls *listeners) change(fn func([]*listener) []*listener) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.open = fn(ls.open)
}

// Listen implements [transport.Listener].
func (c *conn) Listen(ctx context.Context, network, address string) (net.Listener, error) {
	const phase = transport.PhaseSession
	b, err := parseBind(network, address)
	if err != nil {
		return nil, configError(err)
	}
	transport.Enter(ctx, phase, "")
	if err := c.unavailable(); err != nil {
		return nil, err
	}
	l := &listener{
		conn: c, ctx: transport.WithLostAfter(context.Background(), transport.LostAfter(ctx)), bind: b,
		arrivals: make(chan arrival, backlog), ended: make(chan struct{}),
	}
	answer := make(chan error)
	c.tasks.spawn(func() {
		err := l.open()
		select {
		case answer <- err:
		case <-ctx.Done():
			if err == nil {
				_ = l.Close()
			}
		}
	})
	select {
	case err := <-answer:
		if err != nil {
			return nil, err
		}
		return l, nil
	case <-ctx.Done():
		return nil, abort.Error(ctx, phase, transport.NotStarted)
	}
}

func (l *listener) open() error {
	c := l.conn
	// Listed first, as a connection can arrive together with the answer.
	c.listeners.change(func(open []*listener) []*listener { return append(open, l) })
	name, payload := l.bind.request()
	granted, reply, err := c.ssh.SendRequest(name, true, payload)
	var chosen struct{ Port uint32 }
	switch {
	case err != nil:
		l.unlist()
		return notStarted(transport.ErrLost, transport.PhaseSession, cmp.Or(c.deathCause(), err))
	case !granted:
		l.unlist()
		text := fmt.Sprintf("the server would not listen at %s: it is in use or denied, or forwarding is off", l.bind.addr())
		return notStarted(transport.ErrUnreachable, transport.PhaseSession, errtext.New(text, transport.ErrForward))
	case !l.bind.unix && l.bind.port == 0 && ssh.Unmarshal(reply, &chosen) == nil:
		c.listeners.change(func(open []*listener) []*listener { l.bind.port = chosen.Port; return open })
	}
	watched := make(chan struct{})
	l.unwatch = c.watch(transport.LostAfter(l.ctx), func(reason *transport.Error) { <-watched; l.end(reason) })
	close(watched)
	return nil
}

func (l *listener) unlist() {
	l.conn.listeners.change(func(open []*listener) []*listener {
		return slices.DeleteFunc(open, func(other *listener) bool { return other == l })
	})
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		var cause error
		select {
		case a := <-l.arrivals:
			if t := l.accept(a); t != nil {
				return t, nil
			}
			continue
		case <-l.ended:
			cause = l.cause
		case <-l.conn.dead:
			cause = &transport.Error{Kind: transport.ErrLost, Err: l.conn.knownCause()}
		}
		return nil, &net.OpError{Op: "accept", Net: l.Addr().Network(), Addr: l.Addr(), Err: cause}
	}
}

// accept confirms an arrival, which is a write that a dead link can block.
func (l *listener) accept(a arrival) *tunnel {
	accepted := make(chan *tunnel)
	l.conn.tasks.spawn(func() {
		defer close(accepted)
		ch, requests, err := a.request.Accept()
		if err != nil {
			return
		}
		t := &tunnel{conn: l.conn, ch: newChannel(l.conn, ch, requests, false), remote: a.from}
		t.watch(l.ctx)
		select {
		case accepted <- t:
		case <-l.ended:
			_ = t.Close()
		}
	})
	select {
	case t := <-accepted:
		return t
	case <-l.ended:
		return nil
	}
}

func (l *listener) Addr() net.Addr { return l.bind.addr() }

func (l *listener) Close() error {
	l.end(net.ErrClosed)
	return nil
}

func (l *listener) end(cause error) {
	l.ending.Do(func() {
		l.cause = cause
		close(l.ended)
		l.unlist()
		l.conn.tasks.spawn(func() {
			l.unwatch()
			name, payload := l.bind.request()
			_, _, _ = l.conn.ssh.SendRequest("cancel-"+name, false, payload)
			for {
				select {
				case a := <-l.arrivals:
					_ = a.request.Reject(ssh.ConnectionFailed, "closed")
				default:
					return
				}
			}
		})
	})
}
