package main

import (
	"bufio"
	"encoding/gob"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"
)

// hungAfter is far beyond the bound of any call.
const hungAfter = time.Minute

// A child is the judge's end of one controller process.
type child struct {
	cmd     *exec.Cmd
	stdin   io.Closer
	done    chan struct{} // closed once it has exited
	exit    error         // set by then
	closing chan report   // its report on Close

	mu      sync.Mutex
	orders  *gob.Encoder
	serial  int
	waiting sync.Map // serial to chan report
}

// programDescriptor is where a controller's own executable is open as it starts.
const programDescriptor = 3

// startChild starts a controller inside the first host, where it has no privilege and
// can signal no process of this machine.
func (w *world) startChild() (*child, error) {
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return nil, err
	}
	defer self.Close()
	c := &child{cmd: exec.Command(fmt.Sprint("/proc/self/fd/", programDescriptor)), done: make(chan struct{}), closing: make(chan report, 1)}
	// The race detector otherwise sleeps for a second at exit.
	c.cmd.Env = append([]string{controllerVariable + "=1", "GORACE=atexit_sleep_ms=0 halt_on_error=1"}, w.env...)
	c.cmd.ExtraFiles = []*os.File{self}
	c.cmd.Stderr = os.Stderr
	stdin, err := c.cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := c.cmd.StdoutPipe()
	if err != nil {
		stdin.Close()
		return nil, err
	}
	if err := w.hosts[0].StartAsUser(c.cmd); err != nil {
		return nil, err
	}
	c.stdin, c.orders = stdin, gob.NewEncoder(stdin)
	c.waiting.Store(closeSerial, c.closing)
	go c.listen(stdout)
	return c, nil
}

func (c *child) listen(stdout io.Reader) {
	defer close(c.done)
	for reports := bufio.NewReader(stdout); ; {
		var r report
		if gob.NewDecoder(reports).Decode(&r) != nil {
			c.exit = c.cmd.Wait()
			return
		}
		if answer, ok := c.waiting.LoadAndDelete(r.Serial); ok {
			answer.(chan report) <- r
		}
	}
}

// ask sends o, and waits for its report.
func (c *child) ask(o order) report {
	answer := make(chan report, 1)
	c.mu.Lock()
	c.serial++
	o.Serial = c.serial
	c.waiting.Store(o.Serial, answer)
	_ = c.orders.Encode(o) // It fails if the child is on its way out.
	c.mu.Unlock()
	return c.await(answer)
}

// await makes up a report if the child dies or hangs before it answers.
func (c *child) await(answer chan report) report {
	lost := report{Began: time.Now(), Err: "the controller died", unanswered: true}
	select {
	case r := <-answer:
		return r
	case <-c.done:
	case <-time.After(hungAfter):
		lost.Err = "the call has not returned"
	}
	if len(answer) > 0 {
		return <-answer
	}
	lost.Took = time.Since(lost.Began)
	return lost
}

// close has the child close its Client, with whatever is under way, and exit.
func (c *child) close() (report, error) {
	c.stdin.Close()
	r := c.await(c.closing)
	select {
	case <-c.done:
	case <-time.After(hungAfter):
		_ = c.kill() // Its calls have been counted as late.
	}
	if c.exit != nil {
		return r, fmt.Errorf("a controller did not exit well: %w", c.exit)
	}
	return r, nil
}

// kill returns an error if the child had already exited by itself.
func (c *child) kill() error {
	_ = c.cmd.Process.Kill() // The state below says if it was too late.
	if <-c.done; c.cmd.ProcessState.Exited() && c.exit != nil {
		return fmt.Errorf("a controller crashed: %w", c.exit)
	}
	return nil
}
