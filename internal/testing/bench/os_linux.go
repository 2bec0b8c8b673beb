package main

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func childAttr() *syscall.SysProcAttr {
	if os.Geteuid() != 0 {
		return nil
	}
	return &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Setsid: true}
}

// adoptOrphans makes daemons, such as ssh's masters, children of this process,
// so that they are counted.
func adoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// reapOrphans waits up to limit for every child to end, and reports whether all have.
func reapOrphans(limit time.Duration) bool {
	return eventually(limit, func() bool {
		for {
			if pid, err := unix.Wait4(-1, nil, unix.WNOHANG, nil); pid <= 0 {
				return errors.Is(err, unix.ECHILD)
			}
		}
	})
}

func usage(who int) (cpuSeconds, peakBytes float64) {
	var u unix.Rusage
	_ = unix.Getrusage(who, &u) // It fails only on bad arguments.
	return time.Duration(u.Utime.Nano() + u.Stime.Nano()).Seconds(), float64(u.Maxrss) * kib
}

// ownCPU leaves out the peak that getrusage gives, which starts from the parent's.
func ownCPU() float64 {
	cpuSeconds, _ := usage(unix.RUSAGE_SELF)
	return cpuSeconds
}

// childrenUsage covers the descendants that have ended. The peak is the largest one's.
func childrenUsage() (cpuSeconds, peakBytes float64) { return usage(unix.RUSAGE_CHILDREN) }

// shrinkBacklog leaves a listening socket room for one connection.
func shrinkBacklog(fd uintptr) error { return unix.Listen(int(fd), 0) }
