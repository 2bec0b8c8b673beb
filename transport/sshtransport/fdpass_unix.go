//go:build unix

package sshtransport

import (
	"cmp"
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/inhaul/inhaul/internal/proctree"
)

// startWithSocket starts cmd with one Unix socket as its stdin and stdout, as
// ProxyUseFdpass requires. The other end is both of those in the result.
func startWithSocket(cmd *exec.Cmd, opts ...proctree.Option) (*proctree.Tree, proctree.Pipes, error) {
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, proctree.Pipes{}, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := interruptibleFile(fds[0]), os.NewFile(uintptr(fds[1]), "ProxyCommand")
	defer func() { _ = theirs.Close() }()
	stderr, theirStderr, err := os.Pipe()
	if err != nil {
		_ = ours.Close()
		return nil, proctree.Pipes{}, err
	}
	defer func() { _ = theirStderr.Close() }()
	pipes := proctree.Pipes{Stdin: ours, Stdout: ours, Stderr: stderr}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirs, theirs, theirStderr
	tree, err := proctree.Start(cmd, opts...)
	if err != nil {
		pipes.Close()
	}
	return tree, pipes, err
}

// interruptibleFile returns fd as a file whose Close interrupts a Read or Write. It is
// not a net.Conn, as package net refuses some sockets, such as systemd's AF_VSOCK.
func interruptibleFile(fd int) *os.File {
	_ = syscall.SetNonblock(fd, true) // it fails only for a descriptor that is not open
	return os.NewFile(uintptr(fd), "ProxyCommand")
}

// receiveFile waits for a descriptor on socket. It returns io.EOF if none is sent.
func receiveFile(socket *os.File) (*os.File, error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, err
	}
	var fds []int
	var failure error
	err = raw.Read(func(fd uintptr) (done bool) {
		fds, failure = receiveDescriptors(int(fd))
		return !errors.Is(failure, syscall.EAGAIN) && !errors.Is(failure, syscall.EINTR)
	})
	if len(fds) == 0 {
		return nil, cmp.Or(err, failure, io.EOF)
	}
	for _, extra := range fds[1:] {
		_ = syscall.Close(extra)
	}
	return interruptibleFile(fds[0]), nil
}

func receiveDescriptors(socket int) ([]int, error) {
	syscall.ForkLock.RLock() // no child may start before the descriptors are close-on-exec
	defer syscall.ForkLock.RUnlock()
	control := make([]byte, syscall.CmsgSpace(4))
	_, n, _, _, err := syscall.Recvmsg(socket, make([]byte, 1), control, 0)
	if err != nil {
		return nil, err
	}
	messages, err := syscall.ParseSocketControlMessage(control[:n])
	if err != nil || len(messages) == 0 {
		return nil, err
	}
	fds, err := syscall.ParseUnixRights(&messages[0])
	for _, fd := range fds {
		syscall.CloseOnExec(fd)
	}
	return fds, err
}
