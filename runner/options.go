package runner

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/inhaul/inhaul/internal/events"
	"github.com/inhaul/inhaul/internal/pool"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/sshtransport"
	"github.com/inhaul/inhaul/watchdog"
)

// An Option configures a [Client]. For each limit, zero means the default and
// [watchdog.Never] no limit; a command overrides it in its own [Limits].
type Option func(*settings)

type settings struct {
	limits      Limits
	multiplex   Multiplex
	transport   transport.Transport
	watchdog    watchdog.Watchdog
	ssh         []sshtransport.Option
	detectLocal bool
	hooks       []events.Hooks
	quietAfter  time.Duration
}

func (s *settings) validate() error {
	if s.transport != nil && (len(s.ssh) > 0 || s.detectLocal) {
		return errors.New("WithSSH and WithLocalDetection configure the default transport, which WithTransport replaces")
	}
	if s.quietAfter < 0 {
		return fmt.Errorf("the time given to WithQuietAfter is negative (%v)", s.quietAfter)
	}
	return errors.Join(s.limits.Validate(), s.multiplex.validate())
}

// WithQueueTimeout limits the wait for a session, a connection or a handshake
// slot. The default is the command timeout. It gives [transport.ErrTimeout].
func WithQueueTimeout(d time.Duration) Option { return func(s *settings) { s.limits.Queue = d } }

// WithConnectTimeout limits name lookup, TCP, banner, key exchange and login,
// over all hops and retries. The default is 15 seconds. It gives [transport.ErrTimeout].
func WithConnectTimeout(d time.Duration) Option { return func(s *settings) { s.limits.Connect = d } }

// WithWaitForHost keeps trying a host that is unreachable or does not answer, for
// up to d, with jittered backoff; the connect timeout then bounds each attempt.
// The default is not to wait. It gives [transport.ErrTimeout], with the last
// attempt's error.
func WithWaitForHost(d time.Duration) Option { return func(s *settings) { s.limits.WaitForHost = d } }

// WithStartTimeout limits opening a session, the login shell and become. The
// default is 30 seconds. It gives [transport.ErrTimeout].
func WithStartTimeout(d time.Duration) Option { return func(s *settings) { s.limits.Start = d } }

// WithCommandTimeout limits a command from its start. The host enforces it too,
// by itself. The default is 30 minutes. It gives [transport.ErrTimeout].
func WithCommandTimeout(d time.Duration) Option { return func(s *settings) { s.limits.Command = d } }

// WithIdleTimeout limits how long a command may print nothing. The default is no
// limit. It gives [transport.ErrIdle].
func WithIdleTimeout(d time.Duration) Option { return func(s *settings) { s.limits.Idle = d } }

// WithStallTimeout limits how long a transfer may move no bytes. The default is 1
// minute. It gives [transport.ErrIdle].
func WithStallTimeout(d time.Duration) Option { return func(s *settings) { s.limits.Stall = d } }

// WithLostAfter limits how long the link may be silent during a command. After
// it the client gives up, and the host ends the command. The default is 3
// minutes, to ride out a blip. It gives [transport.ErrLost].
func WithLostAfter(d time.Duration) Option { return func(s *settings) { s.limits.LostAfter = d } }

// WithGrace sets the time from TERM to KILL. The default is 5 seconds.
func WithGrace(d time.Duration) Option { return func(s *settings) { s.limits.Grace = d } }

// WithCaptureLimit sets how many bytes of each output stream a [Result] keeps.
// The default is 1 MiB. A command's own writers get everything regardless.
func WithCaptureLimit(bytes int) Option { return func(s *settings) { s.limits.Capture = bytes } }

// WithMultiplex sets how connections are shared.
func WithMultiplex(m Multiplex) Option { return func(s *settings) { s.multiplex = m } }

// WithTransport reaches every host through t, which the caller closes. The
// default is a [Router], whose SSH is as the user's own ssh would do it.
func WithTransport(t transport.Transport) Option { return func(s *settings) { s.transport = t } }

// WithSSH adds options to the default SSH transport, after
// [sshtransport.WithUserDefaults].
func WithSSH(opts ...sshtransport.Option) Option {
	return func(s *settings) { s.ssh = append(s.ssh, opts...) }
}

// WithLocalDetection runs commands as child processes for a host that is this
// machine: one that names no connection, port, other user or SSH arguments, and
// whose address is localhost, this machine's name or one of its IP addresses.
// By default only a host whose connection is local is run so.
func WithLocalDetection() Option { return func(s *settings) { s.detectLocal = true } }

// WithWatchdog has w enforce the limits of every call and every dial. The default
// is [watchdog.New].
func WithWatchdog(w watchdog.Watchdog) Option { return func(s *settings) { s.watchdog = w } }

// WithHooks has h told of all that the Client does. It may be given more than
// once; each set has a queue of its own.
func WithHooks(h Hooks) Option { return func(s *settings) { s.hooks = append(s.hooks, h.forBus()) } }

// WithQuietAfter calls [Hooks.Quiet] for an operation that has printed nothing,
// moved nothing and changed no phase for d, and again after each further d. It
// ends nothing. The default is not to report.
func WithQuietAfter(d time.Duration) Option { return func(s *settings) { s.quietAfter = d } }

// Multiplex is the policy for sharing connections. Zero fields mean the default.
type Multiplex struct {
	// NoReuse gives each operation a connection of its own, and its own connections
	// to jump hosts, closed when it ends.
	NoReuse bool
	// SessionsPerConn is how many operations share a connection at once. The
	// default is 8, and it is lowered for a server that refuses so many.
	SessionsPerConn int
	// ConnsPerHost is the most connections to one host. The default is 4.
	ConnsPerHost int
	// KeepIdle is how long an unused connection stays open. The default is 1 minute.
	KeepIdle time.Duration
	// MaxIdle is the most unused connections over all hosts; beyond it the oldest
	// is closed. The default is 512.
	MaxIdle int
	// MaxConns is the most connections over all hosts; beyond it operations queue.
	// The default is what the limit on file descriptors allows. A container on a via
	// host does not count, but that host's connections do.
	MaxConns int
	// FreshSessions gives each command a login shell of its own. By default a
	// command may follow another in its session, which saves two round trips but
	// does not read the login scripts, or become the user, again.
	FreshSessions bool
	// TransferChannels is the most channels that carry one large file to or from a
	// distant host, since each carries only 2 MiB a round trip. The extra ones are
	// opened only if the server has room, and closed when other work needs it. The
	// default is 6, which is also the most that helps; 1 turns them off.
	TransferChannels int
}

func (m Multiplex) validate() error {
	if min(m.SessionsPerConn, m.ConnsPerHost, m.MaxIdle, m.MaxConns, m.TransferChannels) < 0 || m.KeepIdle < 0 {
		return fmt.Errorf("the multiplexing policy has a negative value: %+v", m)
	}
	return nil
}

func (m Multiplex) withDefaults() Multiplex {
	m.SessionsPerConn = cmp.Or(m.SessionsPerConn, 8)
	m.ConnsPerHost = cmp.Or(m.ConnsPerHost, 4)
	m.KeepIdle = cmp.Or(m.KeepIdle, time.Minute)
	m.MaxIdle = cmp.Or(m.MaxIdle, 512)
	m.MaxConns = cmp.Or(m.MaxConns, pool.RoomFor(4)) // a ProxyCommand takes four descriptors
	if m.NoReuse {
		m.SessionsPerConn = 1
	}
	return m
}

func (m Multiplex) forPool() pool.Policy {
	return pool.Policy{
		NoReuse: m.NoReuse, SessionsPerConn: m.SessionsPerConn, ConnsPerHost: m.ConnsPerHost,
		KeepIdle: m.KeepIdle, MaxIdle: m.MaxIdle, MaxConns: m.MaxConns,
	}
}

// keepSession is how long a driver may hold a session between commands.
func (m Multiplex) keepSession() time.Duration {
	if m.NoReuse || m.FreshSessions {
		return 0
	}
	return min(m.KeepIdle, time.Minute)
}
