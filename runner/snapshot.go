package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/hosttext"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

// diagnoseWithin bounds [Client.Diagnose].
const diagnoseWithin = 10 * time.Second

// An Activity is something that a [Client] is doing. It holds no secret, and its
// text is safe to print.
type Activity struct {
	ID      uint64 // for [Client.Diagnose]; zero if Abandoned
	Host    string
	Op      string // "run" and so on
	Command string // the start of it, if there is one
	Phase   transport.Phase
	Via     string // the jump host that the phase concerns, if any

	Age      time.Duration
	Quiet    time.Duration // since the last output, bytes moved or change of phase
	LastLine string        // of output

	Attempt   int   // counted from 1
	LastError error // why the attempt before it failed

	// Abandoned marks a goroutine that is stuck in the caller's own reader, writer
	// or transport, after its call has returned. Op says which.
	Abandoned bool
}

// Snapshot lists everything in flight, oldest first.
func (c *Client) Snapshot() []Activity {
	c.mu.Lock()
	ops := slices.AppendSeq(make([]*operation, 0, len(c.operations)), maps.Keys(c.operations))
	c.mu.Unlock()

	now := time.Now()
	all := make([]Activity, 0, len(ops))
	for _, op := range ops {
		all = append(all, op.activity(now))
	}
	for _, k := range c.work.abandoned() {
		age := now.Sub(k.start)
		all = append(all, Activity{Host: k.host, Op: k.name, Age: age, Quiet: age, Abandoned: true})
	}
	slices.SortFunc(all, func(a, b Activity) int { return cmp.Or(cmp.Compare(b.Age, a.Age), cmp.Compare(a.ID, b.ID)) })
	return all
}

func (op *operation) activity(now time.Time) Activity {
	op.mu.Lock()
	defer op.mu.Unlock()
	a := Activity{
		ID: op.id, Host: op.host.Name, Op: op.name, Phase: cmp.Or(op.phase, transport.PhaseQueue), Via: op.via,
		Age: now.Sub(op.start), Quiet: op.quiet(now), LastLine: op.lastLine(),
		Attempt: op.attempt, LastError: op.attemptError(op.lastError),
	}
	if op.assumed {
		a.Phase = op.phaseOfWork
	}
	if op.command != nil {
		text := op.redactor().hide(op.command.String())
		if len(text) > maxLine {
			text = strings.ToValidUTF8(text[:maxLine], "") + "…"
		}
		a.Command = hosttext.Line(text)
	}
	return a
}

func (op *operation) quiet(now time.Time) time.Duration {
	return max(0, now.Sub(op.start)-time.Duration(op.moved.Load()))
}

func (op *operation) lastLine() string {
	if op.output == nil {
		return ""
	}
	return op.output.lastLine(op.redactor())
}

// Diagnose looks at the command of the [Activity] with this ID, without disturbing
// it, and says what it is waiting for. It takes at most 10 seconds.
func (c *Client) Diagnose(ctx context.Context, id uint64) (*transport.Diagnosis, error) {
	op, look := c.lookAt(id)
	if look == nil {
		return nil, &transport.Error{
			Op: "diagnose", Kind: transport.ErrConfig, Effect: transport.NotStarted,
			Err: fmt.Errorf("operation %d is not running a command that can be looked at", id),
		}
	}
	found := make(chan *transport.Diagnosis, 1)
	limits := watchdog.Limits{Total: diagnoseWithin, Grace: transport.Settle}
	err := c.work.do(ctx, c.work.chores, task{host: op.host.Name, name: "diagnose"}, limits, func(ctx context.Context, _ watchdog.Progress) error {
		d, err := look(ctx)
		found <- d
		return err
	})
	if err == nil {
		return op.finishDiagnosis(<-found), nil
	}
	e := &transport.Error{Kind: transport.ErrConflict, Err: err} // the command ended first
	if errors.Is(err, context.DeadlineExceeded) {
		e.Kind = transport.ErrTimeout
	} else if ctx.Err() != nil {
		e.Kind = transport.ErrCanceled
	}
	e.Host, e.Op, e.Phase = op.host.Name, "diagnose", transport.PhaseCommand
	return nil, e
}

func (c *Client) lookAt(id uint64) (*operation, transport.Look) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for op := range c.operations {
		if op.id == id {
			op.mu.Lock()
			defer op.mu.Unlock()
			return op, op.look
		}
	}
	return nil, nil
}

// finishDiagnosis adds what only this side knows: the prompt that a command waits
// at, and which words are secret.
func (op *operation) finishDiagnosis(found *transport.Diagnosis) *transport.Diagnosis {
	if found == nil {
		return nil
	}
	d, secrets := *found, op.redactor()
	d.Detail, d.Target = secrets.hide(d.Detail), secrets.hide(d.Target)
	d.Processes = slices.Clone(d.Processes)
	for i, p := range d.Processes {
		d.Processes[i].Name, d.Processes[i].File = secrets.hide(p.Name), secrets.hide(p.File)
	}
	if line := op.lastLine(); d.Kind == transport.BlockedOnInput && line != "" {
		d.Detail += `, after printing "` + line + `"`
	}
	return &d
}
