package driver

import (
	"bufio"
	"encoding/gob"
	"io"
	"net"
	"os/exec"
)

// Serve is the agent's side of one connection. It runs whatever it is asked to, so
// the socket's permissions decide who may use it. When the connection ends, so does
// the program's stdin, and the program is not killed: the supervisor relies on both.
func Serve(conn net.Conn) error {
	defer conn.Close()
	input, frames := bufio.NewReader(conn), gob.NewEncoder(conn)
	var args []string
	if err := gob.NewDecoder(input).Decode(&args); err != nil || len(args) == 0 {
		return err
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr = stream{frames, 0}, stream{frames, 1}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	go func() {
		defer stdin.Close()
		_, _ = io.Copy(stdin, input) // a program may stop reading
	}()
	if err := cmd.Run(); cmd.ProcessState == nil || !cmd.ProcessState.Exited() {
		return err // no exit status, which the driver reports as "lost"
	}
	return frames.Encode(frame{Status: cmd.ProcessState.ExitCode()})
}

type stream struct {
	frames *gob.Encoder
	index  int
}

func (s stream) Write(p []byte) (int, error) {
	return len(p), s.frames.Encode(frame{Stream: s.index, Data: p})
}
