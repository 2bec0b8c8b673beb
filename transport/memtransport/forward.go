package memtransport

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/inhaul/inhaul/internal/text/errtext"
	"github.com/inhaul/inhaul/transport"
)

// firstPort is the first that a host chooses for a listener at port 0.
const firstPort = 32768

// A socket is an address as one host sees it. It is a [net.Addr].
type socket struct{ host, network, address string }

func (s socket) Network() string { return s.network }
func (s socket) String() string  { return s.address }

func newSocket(host, network, address string) socket {
	if network != "unix" {
		network = "tcp" // as well as tcp4 and tcp6
	}
	return socket{host, network, address}
}

// A service is what [Fleet.Serve] has put at an address.
type service struct {
	at    socket // without a host
	serve func(net.Conn)
}

// Serve lets the matching hosts reach address, on network "tcp" or "unix". Each tunnel to
// it is handed to serve, in a goroutine of its own, and closed when serve returns. A tunnel
// to any other address is refused, unless a listener is there. Addresses are compared as text.
func (f *Fleet) Serve(hosts, network, address string, serve func(net.Conn)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.services.add(hosts, service{newSocket("", network, address), serve})
}

// Connect connects to address as a process on the named host would: to a listener that the
// code under test has opened there, or to what [Fleet.Serve] has put there.
func (f *Fleet) Connect(host, network, address string) (net.Conn, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	at := newSocket(host, network, address)
	near, far := net.Pipe()
	if l := f.listeners[at]; l != nil && len(l.arrivals) < cap(l.arrivals) {
		l.arrivals <- far
		return near, nil
	}
	if s, ok := f.services.find(host, func(s service) bool { return s.at == newSocket("", network, address) }); ok {
		go func() {
			defer far.Close()
			s.serve(far)
		}()
		return near, nil
	}
	return nil, forwardRefused(fmt.Sprintf("nothing listens at %s: add fleet.Serve(%q, %q, %[1]q, …)", address, host, network))
}

func forwardRefused(text string) error {
	return notStarted(transport.ErrUnreachable, transport.PhaseSession, errtext.New("memtransport: "+text, transport.ErrForward))
}

// Tunnel implements [transport.Tunneler].
func (c *conn) Tunnel(ctx context.Context, network, address string) (_ net.Conn, err error) {
	defer c.fleet.log(c.host, "tunnel", address)(&err)
	link, err := c.beginForward(ctx)
	if err != nil {
		return nil, err
	}
	nc, err := c.fleet.Connect(c.host.Name, network, address)
	if err != nil {
		link.stop()
		return nil, err
	}
	return link.carry(nc), nil
}

// A forwardLink watches the link for one tunnel or listener.
type forwardLink struct {
	*run
	stop func()
}

func (c *conn) watchForward(limits transport.Limits) forwardLink {
	r := &run{conn: c, limits: limits}
	return forwardLink{r, r.watchLink()}
}

func (c *conn) beginForward(ctx context.Context) (link forwardLink, err error) {
	link = c.watchForward(transport.Limits{LostAfter: transport.LostAfter(ctx)})
	transport.Enter(ctx, transport.PhaseSession, "")
	if err = c.Err(); err == nil && c.carries() {
		err = c.fleet.pass(ctx, c.host.Name, transport.PhaseSession)
	}
	if err == nil && !c.carries() {
		err = link.unanswered(ctx, transport.PhaseSession)
	}
	if err != nil {
		link.stop()
	}
	return link, err
}

// carry returns nc as a connection that passes over the link.
func (l forwardLink) carry(nc net.Conn) net.Conn {
	unwatch := context.AfterFunc(l.link, func() { _ = nc.Close() })
	return &tunnel{Conn: nc, link: l, unwatch: unwatch}
}

type tunnel struct {
	net.Conn
	link    forwardLink
	unwatch func() bool
	closed  atomic.Bool
}

func (t *tunnel) Read(p []byte) (int, error) {
	for {
		n, err := t.Conn.Read(p)
		if err != nil || t.link.conn.carries() {
			return n, t.explain(err)
		}
	}
}

func (t *tunnel) Write(p []byte) (int, error) {
	if t.link.link.Err() == nil && !t.link.conn.carries() {
		return len(p), nil
	}
	n, err := t.Conn.Write(p)
	return n, t.explain(err)
}

func (t *tunnel) explain(err error) error {
	if err != nil && !t.closed.Load() && t.link.link.Err() != nil {
		return t.link.lost(transport.PhaseOpen, transport.Unknown)
	}
	return err
}

func (t *tunnel) Close() error {
	t.closed.Store(true)
	t.unwatch()
	t.link.stop()
	return t.Conn.Close()
}

// Listen implements [transport.Listener].
func (c *conn) Listen(ctx context.Context, network, address string) (_ net.Listener, err error) {
	f := c.fleet
	defer f.log(c.host, "listen", address)(&err)
	link, err := c.beginForward(ctx)
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	l := &listener{link: link, at: newSocket(c.host.Name, network, address), arrivals: make(chan net.Conn, 128), closed: make(chan struct{})}
	if name, port, _ := net.SplitHostPort(address); port == "0" && network != "unix" {
		l.at.address = net.JoinHostPort(name, strconv.Itoa(firstPort+f.portsChosen))
		f.portsChosen++
	}
	if f.listeners[l.at] != nil {
		link.stop()
		return nil, forwardRefused(address + " is in use")
	}
	f.listeners[l.at] = l
	context.AfterFunc(link.link, l.unlist)
	return l, nil
}

type listener struct {
	link     forwardLink
	at       socket
	arrivals chan net.Conn
	closing  sync.Once
	closed   chan struct{}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case nc := <-l.arrivals:
		return l.link.conn.watchForward(l.link.limits).carry(nc), nil
	case <-l.link.link.Done():
	}
	if isClosed(l.closed) {
		return nil, net.ErrClosed
	}
	return nil, l.link.lost(transport.PhaseOpen, transport.Unknown)
}

func (l *listener) Addr() net.Addr { return l.at }

func (l *listener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	l.link.stop()
	l.unlist()
	return nil
}

func (l *listener) unlist() {
	f := l.link.conn.fleet
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.listeners[l.at] == l {
		delete(f.listeners, l.at)
	}
	for {
		select {
		case nc := <-l.arrivals:
			_ = nc.Close()
		default:
			return
		}
	}
}
