package memtransport

import (
	"time"

	"github.com/inhaul/inhaul/internal/transfer"
	"github.com/inhaul/inhaul/transport"
)

// Can implements [transport.Declarer].
func (*conn) Can(ability transport.Ability) bool {
	switch ability {
	case transport.CanDrain, transport.CanMergeStderr, transport.CanCgroup, transport.CanTerminal, transport.CanControl:
		return true
	}
	return transfer.Can(ability)
}

// ExitLeavingChild is [Exit], but the later steps go on, as a child that holds the
// command's output until its last step. The command's [transport.Drain] decides how
// much of that output arrives. If the child outlasts the drain, the result has
// OutputOpen and the child's remaining steps are dropped.
//
//	fleet.On("*", "start-daemon", memtransport.ExitLeavingChild(0), memtransport.Hang())
func ExitLeavingChild(status int) Step {
	_ = Exit(status) // checks the range
	return change(func(p *process) { p.beginDrain(status) })
}

// A drain is the time between a command's exit and the end of its output.
type drain struct {
	status int
	quiet  *time.Timer // nil unless silence ends the drain
}

// beginDrain records the exit status, and schedules the end of the wait for the
// child. The caller holds the fleet's mu.
func (p *process) beginDrain(status int) {
	if p.drain != nil || p.why != nil {
		return
	}
	p.drain, p.ignoresTerm = &drain{status: status}, false
	giveUp := func() { p.kill(nil) }
	switch p.record.command.Drain {
	case transport.DrainNone:
		if len(p.steps) > 0 {
			giveUp()
		}
	case transport.DrainBriefly:
		p.schedule(transport.DrainLimit, giveUp)
		p.drain.quiet = p.schedule(transport.DrainQuiet, giveUp)
	case transport.DrainFully: // only a limit or a cancel ends it
	}
}

// noteOutput restarts the drain's wait for silence. Only the script calls it.
func (p *process) noteOutput() {
	if p.drain != nil && p.drain.quiet != nil {
		p.drain.quiet.Reset(transport.DrainQuiet)
	}
}

// draining reports whether the command has exited, leaving a child.
func (p *process) draining() bool {
	p.conn.fleet.mu.Lock()
	defer p.conn.fleet.mu.Unlock()
	return p.drain != nil
}
