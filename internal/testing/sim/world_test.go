package sim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
	"github.com/inhaul/inhaul/watchdog"
)

// A promise is one of the five in docs/guarantees.md.
type promise int

const (
	everyCallReturns promise = iota + 1
	nothingLeft
	errorSaysWhy
	ownSlotOnly
	nothingTwice
)

const (
	// slack is what a call may take beyond its grace.
	slack = 2 * time.Second
	// never is the time of what has not happened.
	never = watchdog.Never

	countOperations = "operations"
)

type breach struct {
	promise promise
	at      time.Duration
	what    string
}

// A world is one episode. Its times count from the beginning.
type world struct {
	dice
	fleet  *memtransport.Fleet
	client *runner.Client
	runner runner.Runner
	limits runner.Limits
	policy runner.Multiplex
	hosts  []inventory.Host // those that faults befall
	length time.Duration    // within which everything begins
	began  time.Time
	over   context.Context // ends after the checks, and frees what is stuck
	finish context.CancelFunc

	vices       map[string]hostVices
	descriptors int // how many connections can be open; zero for any number
	callers     sync.WaitGroup
	lastWords   []func() // checks for when the hosts have had time to end everything
	serial      int
	calls       []*call

	mu                   sync.Mutex // for the rest, and for what calls and commands observe
	breaches             []breach
	counts               map[string]int
	inside               int           // goroutines in the caller's streams, hooks and driver
	lastLeft             time.Duration // when one last came out
	conns                int           // that the driver has made and not been told to close
	open                 map[*call]struct{}
	hookPanicked         bool
	closeBegin, closeEnd time.Duration
}

func newWorld(t *testing.T, seed uint64, wrap func(runner.Runner) runner.Runner) *world {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	w := &world{
		dice: d, fleet: memtransport.New(), limits: d.limits(oneOf(d, 0, 30, 60)), began: time.Now(),
		length: oneOf(d, time.Second, 30*time.Second, 10*time.Minute), descriptors: rarely(d, 10, 1, 3, 8),
		vices: map[string]hostVices{}, counts: map[string]int{}, open: map[*call]struct{}{}, closeBegin: never,
		policy: runner.Multiplex{
			NoReuse: d.percent(15), SessionsPerConn: rarely(d, 50, 1, 2, 3), ConnsPerHost: rarely(d, 50, 1, 2),
			KeepIdle: rarely(d, 50, d.span()), MaxIdle: rarely(d, 30, 1, 3), MaxConns: oneOf(d, 1000, 1000, 1000, 1000, 1, 4),
		},
	}
	w.over, w.finish = context.WithCancel(context.Background())
	w.fleet.StopRecording()
	for i := range 1 + d.IntN(12) {
		w.addHost(fmt.Sprint("web", i))
	}
	l := w.limits
	options := []runner.Option{
		runner.WithTransport(witness{w}), runner.WithMultiplex(w.policy), runner.WithQuietAfter(rarely(d, 30, time.Minute)),
		runner.WithQueueTimeout(l.Queue), runner.WithConnectTimeout(l.Connect), runner.WithWaitForHost(l.WaitForHost),
		runner.WithStartTimeout(l.Start), runner.WithCommandTimeout(l.Command), runner.WithIdleTimeout(l.Idle),
		runner.WithStallTimeout(l.Stall), runner.WithLostAfter(l.LostAfter), runner.WithGrace(l.Grace), runner.WithCaptureLimit(l.Capture),
	}
	for range d.IntN(3) {
		options = append(options, runner.WithHooks(w.newHooks()))
	}
	var err error
	if w.client, err = runner.New(options...); err != nil {
		t.Fatal(err)
	}
	w.runner = wrap(w.client)
	return w
}

func (w *world) addHost(name string) {
	w.hosts = append(w.hosts, inventory.Host{Name: name, Become: inventory.Become{Enabled: w.percent(20)}})
	w.vices[name] = hostVices{dial: rarely(w.dice, 15, deaf, stuck, panics, plain), close: rarely(w.dice, 10, deaf, stuck, panics), delay: w.span()}
	if w.percent(60) {
		w.fleet.Inject(name, memtransport.DelayAt(oneOf(w.dice, transport.PhaseAuth, transport.PhaseSession), w.span()/10))
	}
	if w.percent(25) {
		w.fleet.LimitSessions(name, oneOf(w.dice, 1, 2, 10))
	}
	if w.percent(30) {
		w.fleet.SetEndpoint(name, "shared")
		w.fleet.LimitHandshakes(name, oneOf(w.dice, 1, 2, 10))
	}
}

// play draws the episode, lets it happen, closes the Client and checks what is left.
func (w *world) play() {
	var events []func()
	for range w.IntN(30) {
		events = append(events, w.later(w.newFault()))
	}
	for range 20 + w.IntN(60) {
		events = append(events, w.later(w.newOperation()))
	}
	patience := oneOf(w.dice, w.moment()+w.span(), 2*time.Hour, 2*time.Hour, 2*time.Hour)
	for _, event := range events {
		w.callers.Go(event)
	}
	done := make(chan struct{})
	go func() {
		w.callers.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(patience):
	}
	w.close()
	select {
	case <-done:
	case <-time.After(24 * time.Hour):
		w.breachf(everyCallReturns, "a caller still waits, a day after Close")
	}
	time.Sleep(time.Hour)
	synctest.Wait()
	w.checkLeftovers()

	w.finish()
	w.fleet.Down("*", never)
	time.Sleep(time.Hour)
}

func (w *world) moment() time.Duration {
	return time.Duration(w.IntN(40)) * w.length / 40
}

func (w *world) later(event func()) func() {
	at := w.moment()
	return func() {
		time.Sleep(at)
		event()
	}
}

func (w *world) newFault() func() {
	host, span, times := oneOf(w.dice, w.hosts...), w.span(), 1+w.IntN(4)
	phase := oneOf[transport.Phase](w.dice, "dial", "banner", "handshake", "auth", "session", "shell", "become", "transfer")
	kind := oneOf(w.dice, transport.ErrLost, transport.ErrLost, transport.ErrUnreachable, transport.ErrAuth, transport.ErrLocal)
	fault := oneOf(w.dice,
		func() { w.fleet.Down(host.Name, span) },
		func() { w.fleet.Silence(host.Name) },
		func() { w.fleet.Inject(host.Name, memtransport.HangAt(phase)).Times(times) },
		func() { w.fleet.Inject(host.Name, memtransport.DelayAt(phase, span)).Times(times) },
		func() { w.fleet.Inject(host.Name, memtransport.FailAt(phase, kind)).Times(times) },
		func() { w.client.Reset(host) },
		func() { w.client.Reset(); w.client.Stats(); w.client.Snapshot() },
	)
	return func() {
		w.count("faults and resets")
		fault()
	}
}

func (w *world) newOperation() func() {
	switch n := w.IntN(100); {
	case n < 8:
		return w.newEach()
	case n < 20:
		return w.newBystander()
	case n < 30:
		return w.newJob()
	}
	host, newContext := oneOf(w.dice, w.hosts...), w.newContext()
	var perform func(context.Context) error
	if w.percent(30) {
		perform = w.newTransfer(host)
	} else {
		perform = w.newRun(host).perform
	}
	return func() {
		ctx, cancel := newContext()
		defer cancel()
		_ = perform(ctx)
	}
}

// newContext returns a maker of a context that may have ended, or may end soon.
func (w *world) newContext() func() (context.Context, context.CancelFunc) {
	after, n := oneOf(w.dice, 0, w.span(), w.span(), w.span()+w.span()), w.IntN(100)
	// As under errgroup, the cause may be another call's error.
	cause := rarely[error](w.dice, 30, &transport.Error{
		Host: "other", Kind: transport.ErrTimeout, Effect: transport.NotStarted, Err: &watchdog.LimitError{Op: "web0: run", Limit: watchdog.IdleLimit},
	})
	return func() (context.Context, context.CancelFunc) {
		if n < 15 {
			return context.WithTimeout(context.Background(), after)
		}
		ctx, cancel := context.WithCancelCause(context.Background())
		if n < 30 {
			time.AfterFunc(after, func() { cancel(cause) })
		}
		return ctx, func() { cancel(nil) }
	}
}

func (w *world) now() time.Duration { return time.Since(w.began) }

func (w *world) locked(fn func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	fn()
}

func (w *world) count(name string) { w.locked(func() { w.counts[name]++ }) }

func (w *world) breachf(p promise, format string, args ...any) {
	w.locked(func() { w.expect(false, p, format, args...) })
}

// expect records a breach of p unless ok. The caller holds mu.
func (w *world) expect(ok bool, p promise, format string, args ...any) {
	if !ok {
		w.breaches = append(w.breaches, breach{p, w.now(), fmt.Sprintf(format, args...)})
	}
}

// endOf returns a function that tells when ctx ended.
func (w *world) endOf(ctx context.Context) func() time.Duration {
	at := make(chan time.Duration, 1)
	context.AfterFunc(ctx, func() { at <- w.now() })
	return func() time.Duration {
		if ctx.Err() == nil {
			return never
		}
		ended := <-at
		at <- ended
		return ended
	}
}
