package memtransport

import (
	"context"
	"errors"
	"slices"

	"github.com/inhaul/inhaul/transport"
)

var errEnded = errors.New("the command has ended")

// Diagnosed makes d what a look at the command finds during the later steps, until
// the next Diagnosed. The error of a limit that ends the command carries it. Before
// the first there is none on an error, and a look finds [transport.BlockedOnOther].
func Diagnosed(d transport.Diagnosis) Step {
	d.Processes = slices.Clone(d.Processes)
	return change(func(p *process) { p.diagnosis = &d })
}

// look is a [transport.Look].
func (p *process) look(ctx context.Context) (*transport.Diagnosis, error) {
	if !p.conn.carries() {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-p.detached:
		}
	}
	if isClosed(p.done) || isClosed(p.detached) {
		return nil, errEnded
	}
	if d := p.diagnose(); d != nil {
		return d, nil
	}
	return &transport.Diagnosis{Kind: transport.BlockedOnOther, Detail: "the command's script has no Diagnosed step"}, nil
}

// diagnose returns a copy of the scripted diagnosis, if the link can carry one.
func (p *process) diagnose() *transport.Diagnosis {
	p.conn.fleet.mu.Lock()
	defer p.conn.fleet.mu.Unlock()
	if p.diagnosis == nil || !p.conn.carries() {
		return nil
	}
	d := *p.diagnosis
	d.Processes = slices.Clone(d.Processes)
	return &d
}
