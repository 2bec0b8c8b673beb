// Package child runs a helper program that does not outlive this one.
package child

import (
	"os/exec"
	"runtime"
)

// A Process is a running program.
type Process struct {
	*exec.Cmd
	// Exited is closed once it has ended and been waited for.
	Exited chan struct{}
}

// Start starts cmd. On Linux it is killed if this program dies.
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{Cmd: cmd, Exited: make(chan struct{})}
	tie(cmd)
	started := make(chan error)
	go func() {
		defer close(p.Exited)
		// The tie is to the thread that starts it, so that has to last.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			_ = cmd.Wait()
		}
	}()
	return p, <-started
}

// Kill ends the process at once, and waits for it. It may be called again.
func (p *Process) Kill() {
	_ = p.Process.Kill()
	<-p.Exited
}
