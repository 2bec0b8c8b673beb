package transporttest

import (
	"context"
	"slices"
	"strconv"
	"sync"

	"github.com/inhaul/inhaul/transport"
)

func connCases() []testCase {
	return []testCase{
		{"DialPhases", dialPhases},
		{"RunPhases", runPhases},
		{"DialWithEndedContext", dialWithEndedContext},
		{"ConnOutlivesDialContext", connOutlivesDialContext},
		{"Endpoint", endpoint},
		{"Sharer", sharer},
		{"ConcurrentRuns", concurrentRuns},
		{"Close", closeTwice},
		{"CloseDuringRun", closeDuringRun},
		{"CloseWithLeaveRunning", closeWithLeaveRunning},
	}
}

// A tracer keeps the phases that concern the host itself, and not a jump host.
type tracer struct {
	mu     sync.Mutex
	phases []transport.Phase
}

func (tr *tracer) attach(ctx context.Context) context.Context {
	return transport.WithTrace(ctx, &transport.Trace{Phase: func(phase transport.Phase, via string) {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		if via == "" || phase == transport.PhaseCommand {
			tr.phases = append(tr.phases, phase)
		}
	}})
}

func (tr *tracer) seen() []transport.Phase {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return slices.Clone(tr.phases)
}

// inOrder checks got against order, from which a driver leaves out the phases
// that it does not have.
func (c *check) inOrder(what string, got []transport.Phase, order ...transport.Phase) {
	rest := order
	for _, phase := range got {
		i := slices.Index(rest, phase)
		if i < 0 {
			c.errorf("%s entered the phases %v, want them from %v and in that order", what, got, order)
			return
		}
		rest = rest[i:]
	}
}

func dialPhases(c *check) {
	var tr tracer
	c.dialWith(tr.attach(c.ctx))
	c.inOrder("Dial", tr.seen(),
		transport.PhaseQueue, transport.PhaseDial, transport.PhaseBanner, transport.PhaseHandshake, transport.PhaseAuth)
}

func runPhases(c *check) {
	conn := c.dial()
	// The second command may find a session ready.
	for range 2 {
		var tr tracer
		cmd := probe("both")
		cmd.KeepSession = caseLimit
		cmd.Stdout = writerFunc(func(p []byte) (int, error) {
			if seen := tr.seen(); !slices.Contains(seen, transport.PhaseCommand) {
				c.errorf("output arrived after the phases %v, without the command phase", seen)
			}
			return len(p), nil
		})
		c.start(tr.attach(c.ctx), conn, cmd).wait().exited(0).printed("out\n", "err\n")
		c.inOrder("Run", tr.seen(),
			transport.PhaseQueue, transport.PhaseSession, transport.PhaseShell, transport.PhaseBecome, transport.PhaseCommand)
	}
}

func dialWithEndedContext(c *check) {
	for _, end := range endings() {
		conn, err := c.tr.Dial(end.ended(c), c.host)
		if err == nil {
			_ = conn.Close()
			c.fatalf("Dial succeeded after its context's %s", end.name)
		}
		c.failure("Dial after its context's "+end.name, err, end.kind)
	}
}

func connOutlivesDialContext(c *check) {
	ctx, cancel := context.WithCancel(c.ctx)
	conn := c.dialWith(ctx)
	cancel()
	for range 2 {
		c.run(conn, probe("both")).exited(0).printed("out\n", "err\n")
		if err := conn.Err(); err != nil {
			c.fatalf("Err on a sound connection: %v", err)
		}
	}
}

// sharer checks that a Sharer's calls leave alone what they do not name.
func sharer(c *check) {
	s, ok := c.tr.(transport.Sharer)
	if !ok {
		return
	}
	earlier := c.dial()
	s.Reset(c.host)
	s.DropIdentity(c.host.Identity + " and more")
	for _, conn := range []transport.Conn{earlier, c.dial(), c.dialWith(transport.WithoutSharing(c.ctx))} {
		c.run(conn, probe("both")).exited(0).printed("out\n", "err\n")
	}
}

func endpoint(c *check) {
	resolver, ok := c.tr.(transport.Resolver)
	if !ok {
		return
	}
	first, err := resolver.Endpoint(c.ctx, c.host)
	if err != nil || first == "" {
		c.fatalf("Endpoint returned %q, %v; want a name", first, err)
	}
	if again, err := resolver.Endpoint(c.ctx, c.host); err != nil || again != first {
		c.errorf("Endpoint returned %q, and then %q, %v", first, again, err)
	}
}

func concurrentRuns(c *check) {
	conn := c.dial()
	var calls []*call
	var finish []func()
	for i := range 4 {
		stdin, w := c.pipe()
		cmd := probe("converse")
		cmd.Stdin = stdin
		k := c.start(c.ctx, conn, cmd)
		calls = append(calls, k)
		finish = append(finish, func() {
			k.feed(w, strconv.Itoa(i)+"\n")
			_ = w.Close()
			k.wait().exited(0).printed("ready\ngot "+strconv.Itoa(i)+"\n", "")
		})
	}
	// None can end before all four have started.
	for _, k := range calls {
		k.lines(1)
	}
	for _, fn := range slices.Backward(finish) {
		fn()
	}
}

func closeTwice(c *check) {
	conn, id := c.dial(), newMark()
	c.run(conn, probe("exit", "0")).exited(0)
	for i := range 2 {
		if err := conn.Close(); err != nil {
			c.errorf("Close %d: %v", i+1, err)
		}
		if conn.Err() == nil {
			c.errorf("Err is nil after Close %d", i+1)
		}
	}
	c.start(c.ctx, conn, probe("mark", id)).returnsWithin(slack).failed("", transport.NotStarted)
	if c.marked(c.dial(), id) {
		c.errorf("a command ran on a closed connection")
	}
}

func closeDuringRun(c *check) {
	conn := c.dial()
	k := c.start(c.ctx, conn, probe("stubborn"))
	pids := k.pids()
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		_ = conn.Close()
	}()
	if !closedWithin(closed, endsBy) {
		c.fatalf("Close has not returned after %v", endsBy)
	}
	if k.returnsWithin(endsBy).failed("", transport.Unknown, transport.Stopped).details().Effect == transport.Stopped {
		c.gone(c.dial(), pids)
	} else {
		c.soonGone(c.dial(), pids)
	}
}

func closeWithLeaveRunning(c *check) {
	conn, other, id := c.dial(), c.dial(), newMark()
	cmd := probe("later", id)
	cmd.LeaveRunning = true
	k := c.start(c.ctx, conn, cmd)
	pids := k.pids()
	_ = conn.Close()
	k.returnsWithin(endsBy)
	c.soonGone(other, pids)
	if !c.marked(other, id) {
		c.errorf("a LeaveRunning command did not outlive its connection: %v", k.err)
	}
}
