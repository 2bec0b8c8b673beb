package proctree

import (
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"time"
)

const (
	markerPrefix = "INHAUL_TREE_"

	// killWait is how long processes get to disappear after the grace period.
	killWait = 800 * time.Millisecond
)

// An Option changes how a tree is started.
type Option func(*Tree)

// DieWithCaller has the kernel kill the direct child when the calling program
// dies. It has an effect on Linux only.
func DieWithCaller() Option {
	return func(t *Tree) { t.dieWithCaller = true }
}

// WithReaper hands r the orphans that outlive the tree. Without it they are
// forgotten, and only those already dead at Kill or Release are reaped.
func WithReaper(r *Reaper) Option {
	return func(t *Tree) {
		if r != nil {
			t.reaper = r
		}
	}
}

// A Tree is a child process and all that it starts. Every Tree must be ended by
// Kill or Release. Its methods are safe for concurrent use.
type Tree struct {
	adopted sync.Once // the first Adopt

	cmd           *exec.Cmd
	pid           int
	listed        bool   // /proc shows the child
	birth         uint64 // the child's start time in /proc
	marker        string // NAME=value; the name is unique, so that nested trees keep both markers
	dieWithCaller bool
	reaper        *Reaper

	exited   chan struct{}
	exitCode int           // set before exited is closed
	signaled bool          // likewise
	released chan struct{} // lets the child be reaped
	reaped   chan struct{}

	end       sync.Once
	survivors []int
}

// Start starts cmd in a session of its own, with no controlling terminal.
// Its Stdin, Stdout and Stderr must each be nil or an *os.File, and the caller
// must not call cmd.Wait.
func Start(cmd *exec.Cmd, opts ...Option) (*Tree, error) {
	for _, stream := range []any{cmd.Stdin, cmd.Stdout, cmd.Stderr} {
		if _, isFile := stream.(*os.File); stream != nil && !isFile {
			return nil, errors.New("proctree: standard streams must be files or nil")
		}
	}
	t := &Tree{
		cmd:      cmd,
		marker:   markerPrefix + rand.Text() + "=1",
		reaper:   new(Reaper),
		exited:   make(chan struct{}),
		released: make(chan struct{}),
		reaped:   make(chan struct{}),
	}
	for _, opt := range opts {
		opt(t)
	}
	cmd.Env = append(cmd.Environ(), t.marker)
	t.isolate()

	started := make(chan error)
	go t.run(started)
	if err := <-started; err != nil {
		return nil, err
	}
	return t, nil
}

func (t *Tree) run(started chan<- error) {
	defer close(t.reaped)
	if t.dieWithCaller {
		// The kernel sends the signal when the thread that forked ends, not the
		// program. Holding the thread keeps other goroutines from ending it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
	}
	if err := t.cmd.Start(); err != nil {
		started <- err
		return
	}
	t.pid = t.cmd.Process.Pid
	t.birth, t.listed = birthOf(t.pid)
	started <- nil
	t.wait()
}

// waitAndReap is wait for systems that cannot see an exit without reaping it.
func (t *Tree) waitAndReap() {
	_ = t.cmd.Wait() // the status is in ProcessState
	t.exitCode, t.signaled = exitStatus(t.cmd.ProcessState)
	close(t.exited)
}

// Pid returns the direct child's process id, which is also its session's.
func (t *Tree) Pid() int { return t.pid }

// Exited is closed when the direct child has exited. Others may still run.
func (t *Tree) Exited() <-chan struct{} { return t.exited }

// ExitCode returns the direct child's exit code, or 128+n if signal n ended it.
// It is -1 while the child runs, or if other code took its status.
func (t *Tree) ExitCode() int {
	if !t.hasExited() {
		return -1
	}
	return t.exitCode
}

// Signaled reports whether the direct child has been ended by a signal.
func (t *Tree) Signaled() bool { return t.hasExited() && t.signaled }

func (t *Tree) hasExited() bool {
	select {
	case <-t.exited:
		return true
	default:
		return false
	}
}

// Kill ends the tree: TERM, up to grace for it to go, then STOP and KILL until
// none is left. It returns within grace + 1 s, with the pids that still live,
// and releases the tree. Later calls give the same answer; after Release it
// does nothing.
func (t *Tree) Kill(grace time.Duration) (survivors []int) {
	t.end.Do(func() {
		t.survivors = t.kill(max(grace, 0))
		t.letGo()
	})
	return t.survivors
}

// Release lets go of the tree and leaves alive whatever still runs. A direct
// child that has not exited yet keeps one goroutine until it does.
// After Kill it does nothing.
func (t *Tree) Release() {
	t.end.Do(func() {
		t.rememberOrphans()
		t.letGo()
	})
}

func (t *Tree) letGo() {
	close(t.released)
	if t.hasExited() {
		<-t.reaped
	}
	t.reaper.Sweep()
}

// pollUntil reports whether done became true by the deadline. It asks at least once.
func pollUntil(deadline time.Time, done func() bool) bool {
	for pause := time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		left := time.Until(deadline)
		if left <= 0 {
			return false
		}
		time.Sleep(min(pause, left))
	}
	return true
}
