package lab

import (
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

func needRoot() error {
	if os.Geteuid() != 0 {
		return fmt.Errorf("%w: a test host needs root", ErrUnavailable)
	}
	return nil
}

// onOwnThread runs f on a thread that ends with it, so f may change namespaces.
func onOwnThread(f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			done <- f()
			return
		}
		// The main thread cannot end, and /proc/self describes it. Holding it
		// sends the next goroutine to another.
		defer runtime.UnlockOSThread()
		done <- onOwnThread(f)
	}()
	return <-done
}

// join moves the calling thread, which must be disposable, into the namespaces
// of a process.
func join(pid int) error {
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return fmt.Errorf("unshare: %w", err)
	}
	unix.Umask(0o022)
	// The mount namespace is last, because it changes what /proc is.
	for _, kind := range []string{"net", "uts", "ipc", "pid", "cgroup", "mnt"} {
		ns, err := os.Open(fmt.Sprintf("/proc/%d/ns/%s", pid, kind))
		if err != nil {
			return err
		}
		err = setNamespace(ns)
		ns.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

func setNamespace(ns *os.File) error {
	if err := unix.Setns(int(ns.Fd()), 0); err != nil {
		return fmt.Errorf("join %s: %w", ns.Name(), err)
	}
	return nil
}

// unshareNetwork moves the calling thread into a new network namespace.
func unshareNetwork() (*os.File, error) {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return nil, fmt.Errorf("%w: cannot create a network namespace: %w", ErrUnavailable, err)
	}
	return os.Open("/proc/thread-self/ns/net")
}

// initAttr makes a child process 1 of a new PID namespace. It is killed when
// the thread that started it ends, so that thread has to wait for it.
func initAttr() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID, Pdeathsig: unix.SIGKILL, Setsid: true}
}

// rootlessInitAttr is initAttr for a caller who is not root.
func rootlessInitAttr() *syscall.SysProcAttr {
	attr := initAttr()
	attr.Cloneflags |= unix.CLONE_NEWUSER | unix.CLONE_NEWNS
	attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	return attr
}

// inCgroup has a child start in cgroup, unless that is nil. A process 1 sees it as the root.
func inCgroup(attr *syscall.SysProcAttr, cgroup *os.File) *syscall.SysProcAttr {
	if cgroup != nil {
		attr.UseCgroupFD, attr.CgroupFD = true, int(cgroup.Fd())
		if attr.Cloneflags&unix.CLONE_NEWPID != 0 {
			attr.Cloneflags |= unix.CLONE_NEWCGROUP
		}
	}
	return attr
}

// sessionAttr keeps a child out of the caller's process group, which a signal
// from inside the host could otherwise reach.
func sessionAttr() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// signalProcess signals the process that a /proc/PID directory stands for.
func signalProcess(dir string, sig syscall.Signal) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return unix.PidfdSendSignal(int(f.Fd()), sig, nil, 0)
}

// reservePort binds a loopback port without listening. Until the socket is
// closed the port refuses connections and the kernel gives it to no one else,
// yet a server that sets SO_REUSEADDR can listen on it.
func reservePort() (*os.File, int, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, 0, fmt.Errorf("reserve a port: %w", err)
	}
	socket := os.NewFile(uintptr(fd), "reserved port")
	var addr unix.Sockaddr
	if err = unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err == nil {
		err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	}
	if err == nil {
		addr, err = unix.Getsockname(fd)
	}
	if err != nil {
		socket.Close()
		return nil, 0, fmt.Errorf("reserve a port: %w", err)
	}
	return socket, addr.(*unix.SockaddrInet4).Port, nil
}
