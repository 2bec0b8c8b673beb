//go:build unix

package proctree

import (
	"errors"
	"os"
	"syscall"
	"time"
)

func (t *Tree) isolate() {
	var attr syscall.SysProcAttr
	if t.cmd.SysProcAttr != nil {
		attr = *t.cmd.SysProcAttr
	}
	attr.Setsid, attr.Setpgid = true, false
	if t.dieWithCaller {
		setDeathSignal(&attr)
	}
	t.cmd.SysProcAttr = &attr
}

func exitStatus(state *os.ProcessState) (code int, signaled bool) {
	if state == nil {
		return -1, false
	}
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), true
	}
	return state.ExitCode(), false
}

// signalGroup signals the child's process group and reports whether it exists.
func (t *Tree) signalGroup(sig syscall.Signal) bool {
	pid := t.Pid()
	if pid <= 1 {
		return false
	}
	select {
	case <-t.reaped:
		// A pid is not given out while a group bears it. If a process has it
		// again, the group of that number is somebody else's.
		if !errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
			return false
		}
	default:
	}
	return !errors.Is(syscall.Kill(-pid, sig), syscall.ESRCH)
}

// killGroup is kill without a process listing. The group's id stands for its survivors.
func (t *Tree) killGroup(grace time.Duration) []int {
	gone := func() bool { return t.hasExited() && !t.signalGroup(0) }
	t.signalGroup(syscall.SIGTERM)
	t.signalGroup(syscall.SIGCONT)
	if pollUntil(time.Now().Add(grace), gone) {
		return nil
	}
	t.signalGroup(syscall.SIGKILL)
	if pollUntil(time.Now().Add(killWait), gone) {
		return nil
	}
	return []int{t.Pid()}
}

// killChild kills the direct child, and perhaps its process group.
func (t *Tree) killChild(group bool) {
	if group {
		t.signalGroup(syscall.SIGKILL)
	}
	_ = t.cmd.Process.Kill() // it may have exited
}
