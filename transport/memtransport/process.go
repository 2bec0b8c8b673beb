package memtransport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"time"

	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

// hostLag puts the host's own Command limit just behind the client's, so that in
// fake time it is never a matter of chance which of the two fires.
const hostLag = time.Millisecond

var errHungUp = errors.New("the client is gone")

// A process is the host's side of one command: a script on its way. While it
// sleeps it is only a timer, so one that outlives its call leaves no goroutine.
type process struct {
	conn   *conn
	limits transport.Limits
	record *record
	stdin  io.Reader
	job    *job // if it is one

	ctx  context.Context // ends when the script has to
	kill context.CancelCauseFunc

	signals chan transport.Signal // nil without OnStart, like sizes
	sizes   chan transport.Size

	output   chan chunk
	detached chan struct{} // closed when Run returns
	done     chan struct{} // closed when the script has ended
	reported chan struct{} // closed with done, if the link could carry the news

	// These belong to the script until done is closed.
	steps  []Step
	status int
	err    error

	// The fleet's mu guards these until done is closed.
	ignoresTerm  bool
	trapsSignals bool
	fatalSignal  int // the number of a signal that has ended it
	survivors    []int
	diagnosis    *transport.Diagnosis
	why          error // the first reason to end it
	wasEnded     bool
	drain        *drain // set once the command has exited, leaving a child
	timers       []*time.Timer
}

// spawn starts steps for r. The caller holds the fleet's mu.
func spawn(r *run, steps []Step) *process {
	p := &process{
		conn: r.conn, limits: r.limits, record: r.record, job: r.job, steps: steps,
		output: make(chan chunk), detached: make(chan struct{}),
		done: make(chan struct{}), reported: make(chan struct{}),
	}
	p.ctx, p.kill = context.WithCancelCause(context.Background())
	p.stdin = &input{p, r.cmd.Stdin}
	if r.cmd.OnStart != nil {
		p.signals, p.sizes = make(chan transport.Signal, maxUnread), make(chan transport.Size, maxUnread)
		p.trapsSignals = len(steps) > 0 && steps[0].traps
	}
	p.conn.running[p] = struct{}{}
	p.conn.fleet.running[p] = struct{}{}
	if limit := p.limits.Command; !r.cmd.Raw && limit < watchdog.Never-hostLag {
		p.schedule(limit+hostLag, func() {
			p.terminate(&transport.Error{
				Kind: transport.ErrTimeout, Phase: transport.PhaseCommand, Limit: limit,
				Err: fmt.Errorf("the host ended the command after %v", limit),
			})
		})
	}
	go p.play()
	return p
}

// play takes steps until the script ends or has to wait.
func (p *process) play() {
	returned := false
	defer func() {
		if !returned {
			p.err = &watchdog.PanicError{Value: recover(), Stack: debug.Stack()}
			p.finish()
		}
	}()
	pause := p.advance()
	returned = true
	switch pause {
	case 0:
		p.finish()
	case watchdog.Never:
		context.AfterFunc(p.ctx, p.play)
	default:
		asleep, cancel := context.WithTimeout(p.ctx, pause)
		context.AfterFunc(asleep, func() {
			cancel()
			p.play()
		})
	}
}

// advance returns the length of the next pause, or zero at the script's end.
func (p *process) advance() time.Duration {
	for len(p.steps) > 0 && p.ctx.Err() == nil {
		step := p.steps[0]
		p.steps = p.steps[1:]
		if step.pause > 0 {
			return step.pause
		}
		if step.do != nil && step.do(p) {
			break
		}
	}
	return 0
}

func (p *process) finish() {
	f := p.conn.fleet
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.running, p)
	delete(p.conn.running, p)
	for _, t := range p.timers {
		t.Stop()
	}
	p.wasEnded = p.why != nil || p.ctx.Err() != nil
	if p.fatalSignal != 0 && p.why == nil {
		p.status, p.err, p.wasEnded = 128+p.fatalSignal, nil, false
	}
	if p.conn.carries() {
		close(p.reported)
	}
	if p.job != nil {
		p.job.finish()
	}
	close(p.done)
	p.kill(p.why)
}

// schedule calls fn after d unless the script has ended. The fleet's mu is held
// by the caller, and for fn.
func (p *process) schedule(d time.Duration, fn func()) *time.Timer {
	if d == watchdog.Never {
		return nil
	}
	timer := time.AfterFunc(d, func() {
		p.conn.fleet.mu.Lock()
		defer p.conn.fleet.mu.Unlock()
		fn()
	})
	p.timers = append(p.timers, timer)
	return timer
}

// terminate sends TERM, and KILL after the grace period. The caller holds the
// fleet's mu.
func (p *process) terminate(why error) {
	if p.why != nil || isClosed(p.done) {
		return
	}
	p.why = why
	if p.ignoresTerm {
		p.schedule(p.limits.Grace, func() { p.kill(why) })
	} else {
		p.kill(why)
	}
}

// hangUp is what the host does once it knows that the client is gone. The caller
// holds the fleet's mu.
func (p *process) hangUp() {
	if !p.record.command.Raw && !p.record.command.LeaveRunning {
		p.terminate(errHungUp)
	}
}

// signal asks the host to end the command, if the link can carry the request.
func (p *process) signal(why error) {
	p.conn.fleet.mu.Lock()
	defer p.conn.fleet.mu.Unlock()
	if p.conn.carries() {
		p.terminate(why)
	}
}

// settle has the host notice that the link is gone no later than the client does,
// and waits for a script that this kills, so that Stats is exact when Run returns.
func (p *process) settle() {
	p.conn.fleet.mu.Lock()
	if p.conn.silent.Err() == nil || p.conn.dead.Err() == nil {
		p.hangUp() // unless it was a Close, which a silent link does not carry
	}
	p.conn.fleet.mu.Unlock()
	if p.ctx.Err() == nil {
		return
	}
	select {
	case <-p.done:
	case <-time.After(100 * time.Millisecond): // a Func ignores its context
	}
}

// cause returns the reason that the host ended the script.
func (p *process) cause() *transport.Error {
	<-p.ctx.Done()
	if e, ok := errors.AsType[*transport.Error](context.Cause(p.ctx)); ok {
		return e
	}
	return &transport.Error{Kind: transport.ErrLost, Phase: transport.PhaseCommand, Err: context.Cause(p.ctx)}
}
