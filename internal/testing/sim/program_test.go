package sim

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/inhaul/inhaul/transport/memtransport"
)

// A program is a command on a host, and what it has seen there. The world's mu
// guards that.
type program struct {
	acts   []act
	status int
	output [2]string // all that it prints, if it gets to its end
	length time.Duration

	starts     int
	running    bool
	finished   bool
	born, died time.Duration
	input      *string // once it has seen the end of it
}

// An act is a pause, followed by printing or by reading all input.
type act struct {
	pause  time.Duration
	stream int
	text   string // empty to read
}

// newProgram scripts the command name on the call's host. A tame one ends by itself
// with success, and leaves its link alone.
func (c *call) newProgram(tame bool) *program {
	p := &program{}
	for i := range c.IntN(5) {
		a := act{pause: rarely(c.dice, 60, c.span()), stream: c.IntN(2), text: fmt.Sprintf("%s line %d %s\n", c.name, i, secret)}
		p.acts, p.output[a.stream], p.length = append(p.acts, a), p.output[a.stream]+a.text, p.length+a.pause
	}
	var before, after memtransport.Step
	if !tame {
		p.status = rarely(c.dice, 15, 1, 255)
		p.acts = append(p.acts, act{pause: rarely(c.dice, 15, never)})
		before = rarely(c.dice, 25, memtransport.IgnoreTerm(), memtransport.IgnoreTerm(), memtransport.LeaveSurvivors(812), memtransport.GoSilent())
		after = rarely(c.dice, 5, memtransport.DropLink(), memtransport.GoSilent(), memtransport.GoDown(c.span()))
	}
	start := memtransport.Func(func(context.Context, *memtransport.Process) (int, error) {
		c.locked(func() {
			p.starts++
			c.expect(p.starts == 1, nothingTwice, "started %d times", p.starts)
		})
		return 0, nil
	})
	body := memtransport.Func(func(ctx context.Context, proc *memtransport.Process) (int, error) {
		c.locked(func() { p.running, p.born = true, c.now() })
		finished := c.execute(ctx, p, proc)
		c.locked(func() { p.running, p.finished, p.died = false, finished, c.now() })
		return 0, nil
	})
	c.fleet.On(c.host.Name, c.name, start, before, body, after, memtransport.Exit(p.status))
	return p
}

// execute reports whether p got to its end.
func (w *world) execute(ctx context.Context, p *program, proc *memtransport.Process) bool {
	for _, a := range p.acts {
		var woken <-chan time.Time
		if a.pause != never {
			woken = time.After(a.pause)
		}
		select {
		case <-woken:
		case <-ctx.Done():
			return false
		}
		var err error
		if a.text != "" {
			_, err = io.WriteString([...]io.Writer{proc.Stdout, proc.Stderr}[a.stream], a.text)
		} else if input, failed := io.ReadAll(proc.Stdin); failed == nil {
			w.locked(func() { p.input = new(string(input)) })
		} else {
			err = failed
		}
		if err != nil {
			return false
		}
	}
	return true
}
