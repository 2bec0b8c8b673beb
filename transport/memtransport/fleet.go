package memtransport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/inhaul/inhaul/internal/remote/become"
	"github.com/inhaul/inhaul/internal/remote/hostjob"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

var errDown = errors.New("the host is down")

// A Fleet is a [transport.Transport] and [transport.Resolver] whose hosts follow
// a script. It is safe for concurrent use, and may be scripted further while
// commands run. It needs no closing: a command that outlives its call holds no
// goroutine, unless it is in a [Func].
type Fleet struct {
	// mu also guards the fleet's rules, connections and processes. It is never
	// held while waiting or in a user's code, which would stop fake time.
	mu sync.Mutex

	scripts, faults table[*Rule]
	outages         table[outage]
	endpoints       table[string]
	maxSessions     table[int]
	maxHandshakes   table[int]
	refused         table[string] // identities
	services        table[service]

	handshakes map[string]int // in progress, by endpoint
	conns      map[*conn]struct{}
	running    map[*process]struct{}
	dials      int
	records    []*record
	entries    []*logEntry
	unrecorded bool

	listeners   map[socket]*listener
	portsChosen int

	files fileTable // has a lock of its own
	locks map[lockKey]*claim

	jobs        map[shelf]map[string]*job // by id
	jobsStarted int
}

type outage struct {
	start  time.Time
	length time.Duration
	serial int // the boot id that follows it
}

// New returns a fleet of healthy hosts that know only the command "true", and the
// one with which the runner reboots them, which is [GoDown] for 30 seconds.
func New() *Fleet {
	f := &Fleet{handshakes: map[string]int{}, conns: map[*conn]struct{}{}, running: map[*process]struct{}{}}
	f.jobs, f.listeners = map[shelf]map[string]*job{}, map[socket]*listener{}
	f.On("*", "true")
	f.files.init()
	f.serveFilesAndLocks()
	f.On("*", hostjob.RebootCommand, GoDown(30*time.Second))
	return f
}

// Down takes the matching hosts down for d, as a reboot does: their connections
// and commands die, their running jobs are lost, and dials fail with
// [transport.ErrUnreachable] until they are back, with a new boot id. It replaces
// any earlier outage, so a zero d brings a host back at once.
func (f *Fleet) Down(hosts string, d time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.outages.add(hosts, outage{time.Now(), d, f.outages.count + 1})
	for c := range f.conns {
		if match(hosts, c.host.Name) {
			c.drop(errDown)
		}
	}
	for p := range f.running {
		if match(hosts, p.conn.host.Name) {
			if p.kill(errDown); p.job != nil {
				p.job.lose(hostjob.Rebooted)
			}
		}
	}
}

// Silence makes the open connections to the matching hosts die without a sign,
// as when a firewall forgets them. Their Err stays nil; a command on one is lost
// after its LostAfter limit, and a new one hangs in [transport.PhaseSession]
// until then. New connections work.
func (f *Fleet) Silence(hosts string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for c := range f.conns {
		if match(hosts, c.host.Name) {
			c.silence()
		}
	}
}

// LimitSessions lets each connection to the matching hosts carry n commands at
// once. One more fails, not started, with an error that wraps [transport.ErrBusy].
func (f *Fleet) LimitSessions(hosts string, n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.maxSessions.add(hosts, n)
}

// LimitHandshakes turns away a dial to a matching host, with an error that wraps
// [transport.ErrBusy], while n others to its endpoint are between banner and
// login. Handshakes overlap only if they take time: see [DelayAt].
func (f *Fleet) LimitHandshakes(hosts string, n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.maxHandshakes.add(hosts, n)
}

// RefuseIdentity has the matching hosts refuse new logins of a host with that Identity, as
// when its key is removed. Connections that are open go on working.
func (f *Fleet) RefuseIdentity(hosts, identity string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.refused.add(hosts, identity)
}

// SetEndpoint puts the matching hosts behind one server, with the given name.
func (f *Fleet) SetEndpoint(hosts, endpoint string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.endpoints.add(hosts, endpoint)
}

// Endpoint returns what [Fleet.SetEndpoint] gave host, or else its name.
func (f *Fleet) Endpoint(_ context.Context, host inventory.Host) (string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.endpoint(host.Name), nil
}

func (f *Fleet) endpoint(host string) string {
	if endpoint, ok := f.endpoints.latest(host); ok {
		return endpoint
	}
	return host
}

// Dial connects to host, through the same phases as SSH.
func (f *Fleet) Dial(ctx context.Context, host inventory.Host) (transport.Conn, error) {
	if err := validate(host); err != nil {
		return nil, notStarted(transport.ErrConfig, "", err)
	}
	f.mu.Lock()
	f.dials++
	f.mu.Unlock()

	transport.Enter(ctx, transport.PhaseDial, "")
	if err := f.pass(ctx, host.Name, transport.PhaseDial); err != nil {
		return nil, err
	}
	if err := f.handshake(ctx, host.Name); err != nil {
		return nil, err
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	if f.isDown(host.Name) {
		return nil, notStarted(transport.ErrUnreachable, transport.PhaseAuth, errDown)
	}
	if _, refused := f.refused.find(host.Name, func(identity string) bool { return identity == host.Identity }); refused {
		return nil, notStarted(transport.ErrAuth, transport.PhaseAuth, fmt.Errorf("the host refuses the identity %q", host.Identity))
	}
	c := newConn(f, host)
	f.conns[c] = struct{}{}
	return c, nil
}

// validate refuses the hosts that the library's real drivers refuse.
func validate(host inventory.Host) error {
	known := []inventory.Connection{"", inventory.SSH, inventory.Local, inventory.Docker, inventory.Podman, inventory.Kubectl, inventory.Chroot}
	if !slices.Contains(known, host.Connection) {
		return fmt.Errorf("connection type %q is not supported", host.Connection)
	}
	_, err := become.Resolve(host.Become, transport.Command{})
	return cmp.Or(host.Validate(), err)
}

func (f *Fleet) isDown(host string) bool {
	o, ok := f.outages.latest(host)
	return ok && time.Since(o.start) < o.length
}

func (f *Fleet) handshake(ctx context.Context, host string) error {
	f.mu.Lock()
	down := f.isDown(host)
	f.mu.Unlock()
	if down {
		return notStarted(transport.ErrUnreachable, transport.PhaseDial, errDown)
	}
	for _, phase := range [...]transport.Phase{transport.PhaseBanner, transport.PhaseHandshake, transport.PhaseAuth} {
		transport.Enter(ctx, phase, "")
		if phase == transport.PhaseBanner {
			endpoint, err := f.admit(host)
			if err != nil {
				return err
			}
			defer f.release(endpoint)
		}
		if err := f.pass(ctx, host, phase); err != nil {
			return err
		}
	}
	return nil
}

// admit takes a handshake slot at host's endpoint.
func (f *Fleet) admit(host string) (endpoint string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	endpoint = f.endpoint(host)
	if limit, ok := f.maxHandshakes.latest(host); ok && f.handshakes[endpoint] >= limit {
		return "", notStarted(transport.ErrUnreachable, transport.PhaseBanner,
			fmt.Errorf("%w of %d handshakes", transport.ErrBusy, limit))
	}
	f.handshakes[endpoint]++
	return endpoint, nil
}

func (f *Fleet) release(endpoint string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.handshakes[endpoint]--; f.handshakes[endpoint] == 0 {
		delete(f.handshakes, endpoint)
	}
}
