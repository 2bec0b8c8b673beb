package proctree

import (
	"errors"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

func setDeathSignal(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

// wait leaves the child a zombie until the tree is released. That reserves its
// pid, so the session and group of that number cannot become somebody else's.
func (t *Tree) wait() {
	if !t.listed {
		t.waitAndReap()
		return
	}
	var info unix.Siginfo
	err := error(unix.EINTR)
	for errors.Is(err, unix.EINTR) {
		err = unix.Waitid(unix.P_PID, t.pid, &info, unix.WEXITED|unix.WNOWAIT, nil)
	}
	if err != nil {
		t.waitAndReap()
		return
	}
	t.exitCode, t.signaled = siginfoStatus(&info)
	close(t.exited)
	<-t.released
	_ = t.cmd.Wait() // the status is known already
}

func siginfoStatus(info *unix.Siginfo) (code int, signaled bool) {
	// The SIGCHLD arm of the union, which unix.Siginfo leaves opaque.
	type childInfo struct {
		_      [3]int32
		_      [0]uintptr
		_      [2]int32 // pid and uid
		status int32
	}
	const cldExited = 1
	status := int((*childInfo)(unsafe.Pointer(info)).status)
	if info.Code == cldExited {
		return status, false
	}
	return 128 + status, true
}

func (t *Tree) kill(grace time.Duration) []int {
	if !t.listed {
		return t.killGroup(grace)
	}
	graceEnd := time.Now().Add(grace)
	f := t.family()
	defer t.reaper.remember(f)
	if t.terminate(f, graceEnd) {
		return nil
	}
	return t.destroy(f, graceEnd.Add(killWait))
}

// terminate sends TERM and reports whether the tree was gone by the deadline.
func (t *Tree) terminate(f *family, deadline time.Time) bool {
	// List first: once parents die, their children can no longer be traced.
	members := f.living()
	t.signal(members, syscall.SIGTERM)
	t.signal(members, syscall.SIGCONT)
	return pollUntil(deadline, func() bool {
		for _, p := range members {
			if p.stillRuns() {
				return false
			}
		}
		// Whatever turns up now was started after the listing.
		members = f.living()
		t.signal(members, syscall.SIGTERM)
		return len(members) == 0 && t.hasExited()
	})
}

// destroy stops the tree, so that nothing forks or is orphaned between the
// listing and the signal, and then kills it. It returns those that outlast the deadline.
func (t *Tree) destroy(f *family, deadline time.Time) (survivors []int) {
	const maxFreezes, lastLook = 8, 50 * time.Millisecond
	gone := pollUntil(deadline, func() bool {
		members := f.living()
		for range maxFreezes {
			t.signal(members, syscall.SIGSTOP)
			stopped := len(members)
			if members = f.living(); len(members) <= stopped || time.Now().After(deadline) {
				break
			}
		}
		t.signal(members, syscall.SIGKILL)
		return len(members) == 0 && t.hasExited()
	})
	if gone {
		return nil
	}
	// If the deadline has passed on a busy machine, the KILL has only just been sent.
	pollUntil(time.Now().Add(lastLook), func() bool {
		survivors = nil
		for _, p := range f.living() {
			survivors = append(survivors, p.pid)
		}
		return survivors == nil && t.hasExited()
	})
	return survivors
}

// signal sends sig once to each member: to the group as a whole, which no fork
// can outrun, and one by one to those outside it.
func (t *Tree) signal(members []process, sig syscall.Signal) {
	t.signalGroup(sig)
	for _, p := range members {
		if p.group != t.pid {
			p.signal(sig)
		}
	}
}
