package call

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/inhaul/inhaul/internal/streams"
	"github.com/inhaul/inhaul/internal/tasks"
	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

// diagnoseWithin bounds [Group.Diagnose].
const diagnoseWithin = 10 * time.Second

// An Activity is a runner.Activity.
type Activity struct {
	ID                uint64
	Host, Op, Command string
	Phase             transport.Phase
	Via               string
	Age, Quiet        time.Duration
	LastLine          string
	Attempt           int
	LastError         error
	Abandoned         bool
}

// Snapshot lists the calls in flight, the holds and the abandoned tasks, oldest first.
func (g *Group) Snapshot() []Activity {
	g.mu.Lock()
	calls, now := slices.Collect(maps.Values(g.calls)), time.Now()
	all := make([]Activity, 0, len(calls)+len(g.holds))
	for h := range g.holds {
		if g.calls[h.source.ID] == nil {
			all = append(all, h.activity(now))
		}
	}
	g.mu.Unlock()

	for _, c := range calls {
		c.mu.Lock()
		if !c.over {
			all = append(all, c.activity(now))
		}
		c.mu.Unlock()
	}
	for _, task := range g.Tasks.Abandoned() {
		age := now.Sub(task.Start)
		all = append(all, Activity{Host: hosttext.Line(task.Host), Op: task.Op, Age: age, Quiet: age, Abandoned: true})
	}
	slices.SortFunc(all, func(a, b Activity) int { return cmp.Or(cmp.Compare(b.Age, a.Age), cmp.Compare(a.ID, b.ID)) })
	return all
}

func (c *Call) activity(now time.Time) Activity {
	a := Activity{
		ID: c.id, Host: hosttext.Line(c.host.Name), Op: c.op, Command: hosttext.Line(c.Address),
		Phase: cmp.Or(c.clock.current(), transport.PhaseQueue), Via: hosttext.Line(c.clock.via),
		Age: now.Sub(c.start), Quiet: c.quiet(now), LastLine: c.lastLine(),
		Attempt: c.attempt.number, LastError: c.named(c.attempt.previousErr),
	}
	if c.Command != nil {
		a.Command = c.secrets().Command(*c.Command)
	}
	return a
}

func (c *Call) quiet(now time.Time) time.Duration {
	return max(0, now.Sub(c.start)-time.Duration(c.lastActive.Load()))
}

func (c *Call) secrets() streams.Redactor { return streams.Secrets(c.host, c.Command) }

func (c *Call) lastLine() string {
	if c.Output == nil {
		return ""
	}
	return c.Output.LastLine(c.secrets())
}

// Diagnose is runner.Client.Diagnose.
func (g *Group) Diagnose(ctx context.Context, id uint64) (*transport.Diagnosis, error) {
	g.mu.Lock()
	c := g.calls[id]
	g.mu.Unlock()
	if c == nil {
		return nil, &transport.Error{Op: "diagnose", Kind: transport.ErrConflict, Err: fmt.Errorf("operation %d is not in flight", id)}
	}
	c.mu.Lock()
	look, phase := c.attempt.look, cmp.Or(c.clock.current(), transport.PhaseQueue)
	c.mu.Unlock()

	e := &transport.Error{Host: c.host.Name, Op: "diagnose", Kind: transport.ErrConflict, Phase: phase}
	switch {
	case phase != transport.PhaseCommand:
		e.Err = fmt.Errorf("there is no command to look at in the %s phase of this %s", phase, c.op)
		return nil, e
	case look == nil:
		e.Err = fmt.Errorf("the driver cannot look at this %s", c.op)
		return nil, e
	}
	d, err := c.diagnose(ctx, look)
	switch {
	case err == nil:
		return d, nil
	case ctx.Err() != nil:
		interrupted := transport.Interrupted(ctx, phase, transport.Unknown)
		e.Kind, e.Err = interrupted.Kind, interrupted.Err
	case errors.Is(err, context.DeadlineExceeded):
		e.Kind, e.Limit, e.Err = transport.ErrTimeout, diagnoseWithin, fmt.Errorf("no answer within %v", diagnoseWithin)
	default:
		e.Err = err
	}
	return nil, e
}

// diagnose calls look, which is the driver's code, under a watchdog.
func (c *Call) diagnose(ctx context.Context, look transport.Look) (*transport.Diagnosis, error) {
	found := make(chan *transport.Diagnosis, 1)
	limits := watchdog.Limits{Total: diagnoseWithin, Grace: transport.Settle}
	err := c.group.Tasks.Guard(ctx, tasks.Name{Host: c.host.Name, Op: "diagnose"}, limits, func(ctx context.Context, _ watchdog.Progress) error {
		d, err := look(ctx)
		found <- d
		return err
	})
	if err != nil {
		return nil, err
	}
	d := cmp.Or(<-found, &transport.Diagnosis{Kind: transport.BlockedOnOther, Detail: "the host did not say"})
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.over {
		return nil, errors.New("the command has ended")
	}
	return CleanDiagnosis(d, c.secrets(), c.lastLine()), nil
}

// CleanDiagnosis returns a copy of a driver's diagnosis without secrets. If the command
// waits for input, it adds the last line printed, which is likely to be the prompt.
func CleanDiagnosis(found *transport.Diagnosis, secrets streams.Redactor, lastLine string) *transport.Diagnosis {
	if found == nil {
		return nil
	}
	clean := func(text string) string { return hosttext.Line(secrets.Hide(text)) }
	d := *found
	d.Detail, d.Target, d.Processes = clean(d.Detail), clean(d.Target), slices.Clone(d.Processes)
	for i, p := range d.Processes {
		d.Processes[i].Name, d.Processes[i].File = clean(p.Name), clean(p.File)
	}
	if d.Kind == transport.BlockedOnInput && lastLine != "" {
		d.Detail += `, after printing "` + lastLine + `"`
	}
	return &d
}
