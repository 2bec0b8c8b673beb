package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

// diagnoseWithin bounds [Client.Diagnose].
const diagnoseWithin = 10 * time.Second

var errNoCommand = errors.New("the command has ended")

// Diagnose looks at the command of the [Activity] with this ID, without disturbing
// it, and says what it is waiting for. It gives the host 10 seconds to answer.
//
// The error is of kind [transport.ErrConflict] if there is no command to look at:
// it has not started, has ended or is Raw, or the driver cannot look.
func (c *Client) Diagnose(ctx context.Context, id uint64) (*transport.Diagnosis, error) {
	op := c.operation(id)
	if op == nil {
		return nil, &transport.Error{Op: "diagnose", Kind: transport.ErrConflict, Err: fmt.Errorf("operation %d is not in flight", id)}
	}
	op.mu.Lock()
	look, phase := op.look, cmp.Or(op.shownPhase(), transport.PhaseQueue)
	op.mu.Unlock()

	e := &transport.Error{Host: op.host.Name, Op: "diagnose", Kind: transport.ErrConflict, Phase: phase}
	switch {
	case phase != transport.PhaseCommand:
		e.Err = fmt.Errorf("there is no command to look at in the %s phase of this %s", phase, op.name)
		return nil, e
	case look == nil:
		e.Err = fmt.Errorf("the driver cannot look at this %s", op.name)
		return nil, e
	}
	d, err := op.diagnose(ctx, look)
	switch {
	case err == nil:
		return d, nil
	case ctx.Err() != nil:
		stopped := transport.Interrupted(ctx, phase, transport.Unknown)
		e.Kind, e.Err = stopped.Kind, stopped.Err
	case errors.Is(err, context.DeadlineExceeded):
		e.Kind, e.Limit, e.Err = transport.ErrTimeout, diagnoseWithin, fmt.Errorf("no answer within %v", diagnoseWithin)
	default:
		e.Err = err
	}
	return nil, e
}

func (c *Client) operation(id uint64) *operation {
	c.mu.Lock()
	defer c.mu.Unlock()
	for op := range c.operations {
		if op.id == id {
			return op
		}
	}
	return nil
}

// diagnose calls look, which is the driver's code, under a watchdog.
func (op *operation) diagnose(ctx context.Context, look transport.Look) (*transport.Diagnosis, error) {
	work := op.client.work
	found := make(chan *transport.Diagnosis, 1)
	limits := watchdog.Limits{Total: diagnoseWithin, Grace: transport.Settle}
	err := work.do(ctx, work.chores, task{host: op.host.Name, name: "diagnose"}, limits, func(ctx context.Context, _ watchdog.Progress) error {
		d, err := look(ctx)
		found <- d
		return err
	})
	if err != nil {
		return nil, err
	}
	d := cmp.Or(<-found, &transport.Diagnosis{Kind: transport.BlockedOnOther, Detail: "the host did not say"})
	op.mu.Lock()
	defer op.mu.Unlock()
	if op.over {
		return nil, errNoCommand
	}
	return op.finishDiagnosis(d), nil
}

// finishDiagnosis adds what only this side knows: the prompt that a command waits
// at, and which words are secret.
func (op *operation) finishDiagnosis(found *transport.Diagnosis) *transport.Diagnosis {
	if found == nil {
		return nil
	}
	d, secrets := *found, op.redactor()
	clean := func(texts ...*string) {
		for _, text := range texts {
			*text = hosttext.Line(secrets.hide(*text))
		}
	}
	clean(&d.Detail, &d.Target)
	d.Processes = slices.Clone(d.Processes)
	for i := range d.Processes {
		p := &d.Processes[i]
		clean(&p.Name, &p.File)
	}
	if line := op.lastLine(); d.Kind == transport.BlockedOnInput && line != "" {
		d.Detail += `, after printing "` + line + `"`
	}
	return &d
}
