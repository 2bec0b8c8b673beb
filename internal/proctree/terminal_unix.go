//go:build unix

package proctree

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

func startOnTerminal(cmd *exec.Cmd, opts ...Option) (*Channel, error) {
	near, far, err := openTerminal()
	if err != nil {
		return nil, fmt.Errorf("opening a terminal: %w", err)
	}
	defer far.Close()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = far, far, far
	cmd.Env = append(os.Environ(), "TERM=xterm")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setctty: true}
	tree, err := Start(cmd, opts...)
	if err != nil {
		_ = near.Close()
		return nil, err
	}
	return &Channel{
		tree: tree, stdin: near, stdout: near, stderr: strings.NewReader(""),
		closeWrite: func() error { return nil }, // a terminal has no half to close
		closeAll:   func() { _ = near.Close() },
	}, nil
}

// openTerminal returns the two ends of a new pseudo-terminal. Closing the near
// one frees a Read of it.
func openTerminal() (near, far *os.File, err error) {
	blocking, far, err := pty.Open()
	if err != nil {
		return nil, nil, err
	}
	defer blocking.Close()
	// Package pty leaves its file in blocking mode, so Go's poller gets a copy.
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		_ = far.Close()
		return nil, nil, err
	}
	err = errors.Join(pty.Setsize(far, &pty.Winsize{Rows: 24, Cols: 80}), unix.SetNonblock(fd, true))
	near = os.NewFile(uintptr(fd), blocking.Name())
	if err != nil {
		_, _ = near.Close(), far.Close()
		return nil, nil, err
	}
	return near, far, nil
}
