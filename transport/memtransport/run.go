package memtransport

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/inhaul/inhaul/internal/remote/become"
	"github.com/inhaul/inhaul/transport"
)

// A run is the client's side of one command.
type run struct {
	conn   *conn
	cmd    transport.Command
	limits transport.Limits
	record *record
	link   context.Context // ends when the client gives the link up, and says why
	job    *job            // if the command is one
}

func (c *conn) Run(ctx context.Context, cmd transport.Command) (status int, err error) {
	r := &run{conn: c, cmd: cmd, limits: cmd.Limits.Or(transport.Limits{}), record: c.fleet.beginRecord(c.host, cmd)}
	defer func() { c.fleet.endRecord(r.record, status, err) }()
	defer c.fleet.log(c.host, "run", cmd.String())(&err)
	if err := cmd.Validate(); err != nil {
		return 0, notStarted(transport.ErrConfig, "", err)
	}
	defer r.watchLink()()

	transport.Enter(ctx, transport.PhaseSession, "")
	if err := r.openSession(); err != nil {
		return 0, err
	}
	defer r.closeSession()
	p, err := r.start(ctx)
	if err != nil {
		return 0, err
	}
	defer close(p.detached)
	if !cmd.Raw {
		transport.Running(ctx, p.look)
	}
	if cmd.OnStart != nil {
		cmd.OnStart(r.control(p))
	}
	return r.attend(ctx, p)
}

// watchLink sets r.link, and returns the function that releases it.
func (r *run) watchLink() (stop func()) {
	link, giveUp := context.WithCancelCause(r.conn.dead)
	r.link = link
	unwatch := context.AfterFunc(r.conn.silent, func() {
		select {
		case <-after(r.limits.LostAfter):
			giveUp(silenceError(r.limits.LostAfter))
		case <-link.Done():
		}
	})
	return func() {
		unwatch()
		giveUp(nil)
	}
}

// lost returns the error for a link that has been given up.
func (r *run) lost(phase transport.Phase, effect transport.Effect) *transport.Error {
	e := &transport.Error{Kind: transport.ErrLost, Phase: phase, Effect: effect, Err: context.Cause(r.link)}
	if silence, ok := errors.AsType[silenceError](e.Err); ok {
		e.Limit = time.Duration(silence)
	}
	r.conn.fleet.mu.Lock()
	defer r.conn.fleet.mu.Unlock()
	r.conn.retire(e.Err)
	return e
}

func (r *run) openSession() error {
	c := r.conn
	c.fleet.mu.Lock()
	defer c.fleet.mu.Unlock()
	if c.err != nil {
		return notStarted(transport.ErrLost, transport.PhaseSession, errors.Unwrap(c.err))
	}
	if limit, ok := c.fleet.maxSessions.latest(c.host.Name); ok && c.sessions >= limit && c.carries() {
		return notStarted(transport.ErrUnreachable, transport.PhaseSession,
			fmt.Errorf("%w of %d sessions", transport.ErrBusy, limit))
	}
	c.sessions++
	return nil
}

func (r *run) closeSession() {
	r.conn.fleet.mu.Lock()
	defer r.conn.fleet.mu.Unlock()
	r.conn.sessions--
}

// start goes from the session phase, which has been entered, to a running script.
func (r *run) start(ctx context.Context) (*process, error) {
	if err := r.approach(ctx, transport.PhaseCommand); err != nil {
		return nil, err
	}
	p, err := r.launch()
	if p == nil && err == nil {
		err = r.unanswered(ctx, transport.PhaseCommand)
	}
	return p, err
}

// approach goes from the session phase into that of the work.
func (r *run) approach(ctx context.Context, work transport.Phase) error {
	as, err := become.Resolve(r.conn.host.Become, transport.Command{BecomeUser: r.cmd.BecomeUser})
	if err != nil {
		return notStarted(transport.ErrConfig, "", err)
	}
	phases := []transport.Phase{transport.PhaseSession}
	if !r.cmd.Raw {
		phases = append(phases, transport.PhaseShell)
		if as.Enabled {
			phases = append(phases, transport.PhaseBecome)
		}
	}
	phases = append(phases, work)

	either, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.link, cancel)()
	for i, phase := range phases {
		if i > 0 {
			transport.Enter(ctx, phase, "")
		}
		var err error
		if r.conn.carries() {
			err = r.conn.fleet.pass(either, r.conn.host.Name, phase)
		}
		if !r.conn.carries() {
			return r.unanswered(ctx, phase)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// unanswered waits for a host that will never answer.
func (r *run) unanswered(ctx context.Context, phase transport.Phase) error {
	select {
	case <-ctx.Done():
		return transport.Interrupted(ctx, phase, transport.NotStarted)
	case <-r.link.Done():
		return r.lost(phase, transport.NotStarted)
	}
}

// launch starts the command's script. It returns neither that nor an error if
// the link has just gone.
func (r *run) launch() (*process, error) {
	f := r.conn.fleet
	f.mu.Lock()
	defer f.mu.Unlock()
	if !r.conn.carries() {
		return nil, nil
	}
	rule, err := f.script(r.conn.host.Name, r.cmd)
	if err != nil {
		return nil, err
	}
	r.record.started = true
	return spawn(r, rule.steps), nil
}

// script spends one use of the rule for cmd on host. The caller holds mu.
func (f *Fleet) script(host string, cmd transport.Command) (*Rule, error) {
	text := cmd.String()
	rule, ok := f.scripts.find(host, func(rule *Rule) bool { return match(rule.command, text) && rule.use(host) })
	if !ok {
		return nil, notStarted(transport.ErrConfig, transport.PhaseCommand,
			fmt.Errorf("memtransport: the command is not scripted; add fleet.On(%q, %q, …)", host, text))
	}
	return rule, nil
}

// attend delivers p's output until its end is known, or cannot be. All writes
// happen here, so that they neither overlap nor follow Run's return.
func (r *run) attend(ctx context.Context, p *process) (int, error) {
	var (
		why      *transport.Error // set once the client has asked for the end
		patience <-chan time.Time
		canceled = ctx.Done()
		killed   = p.ctx.Done()
	)
	for {
		var reason *transport.Error
		select {
		case c := <-p.output:
			if err := r.deliver(c); err != nil && ctx.Err() != nil {
				reason = transport.Interrupted(ctx, transport.PhaseCommand, transport.Unknown)
			} else if err != nil {
				reason = localError(err)
			}
		case <-canceled:
			canceled, reason = nil, transport.Interrupted(ctx, transport.PhaseCommand, transport.Unknown)
		case <-killed:
			// The host ended it. Only a Func that ignores its context can outlast this.
			if killed = nil; patience == nil && r.conn.carries() {
				patience = time.After(transport.Settle)
			}
		case <-p.reported:
			return r.outcome(ctx, p, why)
		case <-patience:
			if why == nil {
				why = p.cause()
			}
			return 0, why
		case <-r.link.Done():
			p.settle()
			if isClosed(p.reported) {
				return r.outcome(ctx, p, why)
			}
			if why != nil {
				return 0, why
			}
			return 0, r.lost(transport.PhaseCommand, transport.Unknown)
		}
		if reason != nil && why == nil {
			if why = reason; r.cmd.Raw && !p.draining() {
				return 0, why
			}
			if why.Kind == transport.ErrTimeout {
				why.Diagnosis = p.diagnose()
			}
			patience = time.After(r.limits.Grace + transport.Settle)
			p.signal(why)
		}
	}
}

// deliver writes c to the caller's stream. A stream that fails gets no more.
func (r *run) deliver(c chunk) error {
	defer close(c.done)
	w, name := &r.cmd.Stdout, "stdout"
	if c.stderr && !r.cmd.PTY && !r.cmd.MergeStderr {
		w, name = &r.cmd.Stderr, "stderr"
	}
	if err := writeAll(*w, c.data); err != nil {
		*w = nil
		return fmt.Errorf("writing %s: %w", name, err)
	}
	return nil
}

// outcome returns what Run does for a script that has ended.
func (r *run) outcome(ctx context.Context, p *process, why *transport.Error) (int, error) {
	if p.drain != nil && p.err == nil && (why == nil || why.Kind != transport.ErrLocal) {
		if p.wasEnded {
			transport.OutputOpen(ctx)
		}
		return p.drain.status, nil
	}
	if why == nil && p.wasEnded {
		// Callers free a blocked Stdin when ctx ends; its error is then no news.
		if why = p.cause(); ctx.Err() != nil {
			why = transport.Interrupted(ctx, transport.PhaseCommand, transport.Unknown)
		}
	}
	if why != nil {
		e := *why
		switch {
		case r.cmd.Raw:
		case p.wasEnded && len(p.survivors) > 0:
			e.Effect, e.Survivors = transport.Survivors, slices.Clone(p.survivors)
		default:
			e.Effect = transport.Stopped
		}
		return 0, &e
	}
	if p.err == nil {
		if p.fatalSignal != 0 {
			transport.Signaled(ctx)
		}
		return p.status, nil
	}
	if scripted, ok := p.err.(*transport.Error); ok { //nolint:errorlint // a wrapped one is the Func's own failure
		e := *scripted // the runner fills it in, and a Func may return it for many hosts
		return 0, &e
	}
	return 0, localError(p.err)
}

func localError(cause error) *transport.Error {
	return &transport.Error{Kind: transport.ErrLocal, Phase: transport.PhaseCommand, Err: cause}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
