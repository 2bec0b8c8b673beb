//go:build unix

package proctree

import (
	"os"
	"sync"
	"syscall"
	"time"
)

func stopReading(pipes Pipes, readers *sync.WaitGroup) {
	_ = pipes.Stdout.SetReadDeadline(time.Now())
	_ = pipes.Stderr.SetReadDeadline(time.Now())
	readers.Wait()
}

// drain takes what is in the pipe without waiting for more. It reads no more
// than a pipe can hold, since a background child may write for ever.
func drain(c *capture, pipe *os.File) {
	const maxPipeSize = 1 << 20
	raw, err := pipe.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		buf := make([]byte, 32<<10)
		for total := 0; total < maxPipeSize; {
			n, _ := syscall.Read(int(fd), buf)
			if n <= 0 {
				return
			}
			_, _ = c.Write(buf[:n])
			total += n
		}
	})
}
