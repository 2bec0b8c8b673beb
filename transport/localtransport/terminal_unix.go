//go:build linux || darwin

package localtransport

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/inhaul/inhaul/internal/proctree"
)

func startOnTerminal(cmd *exec.Cmd, opts ...proctree.Option) (*child, error) {
	near, far, err := openTerminal()
	if err != nil {
		return nil, fmt.Errorf("opening a terminal: %w", err)
	}
	defer far.Close()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = far, far, far
	cmd.Env = append(os.Environ(), "TERM=xterm")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setctty: true}
	tree, err := proctree.Start(cmd, opts...)
	if err != nil {
		_ = near.Close()
		return nil, err
	}
	return &child{
		tree: tree, stdin: near, stdout: near, stderr: strings.NewReader(""),
		closeWrite: func() error { return nil }, // a terminal has no half to close
		closeAll:   func() { _ = near.Close() },
	}, nil
}

// openTerminal returns the two ends of a new pseudo-terminal. Closing the near
// one frees a Read of it.
func openTerminal() (near, far *os.File, err error) {
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	near = os.NewFile(uintptr(fd), "/dev/ptmx")
	name, err := unlockTerminal(fd)
	if err == nil {
		err = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 80})
	}
	if err == nil {
		far, err = os.OpenFile(name, os.O_RDWR|unix.O_NOCTTY, 0)
	}
	if err != nil {
		_ = near.Close()
		return nil, nil, err
	}
	return near, far, nil
}
