package transporttest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing/iotest"

	"github.com/inhaul/inhaul/transport"
)

var errStream = errors.New("transporttest: the stream broke")

func streamCases() []testCase {
	return []testCase{
		{"BinaryOutput", binaryOutput},
		{"LargeOutput", largeOutput},
		{"NilStreams", nilStreams},
		{"SameWriter", sameWriter},
		{"Conversation", conversation},
		{"LargeStdin", func(c *check) { largeStdin(c, false) }},
		{"RawStdin", func(c *check) { largeStdin(c, true) }},
		{"UnreadStdin", unreadStdin},
		{"FailingStdin", failingStdin},
		{"CancelIsNotEndOfInput", cancelIsNotEndOfInput},
		{"CloseIsNotEndOfInput", closeIsNotEndOfInput},
		{"FailingStdout", func(c *check) { failingWriter(c, 1) }},
		{"FailingStderr", func(c *check) { failingWriter(c, 2) }},
	}
}

func binaryOutput(c *check) {
	up := make([]byte, 256)
	for i := range up {
		up[i] = byte(i)
	}
	down := slices.Clone(up)
	slices.Reverse(down)
	c.run(c.dial(), probe("bytes")).exited(0).printed(string(up), string(down))
}

func largeOutput(c *check) {
	const size = 10 << 20
	lines := func(line string) string { return strings.Repeat(line, size/len(line)+1)[:size] }
	c.run(c.dial(), probe("flood", strconv.Itoa(size))).exited(0).printed(lines("stdout\n"), lines("stderr\n"))
}

func nilStreams(c *check) {
	conn := c.dial()
	c.run(conn, probe("converse")).exited(0).printed("ready\n", "")
	// More than a pipe or an SSH window holds, so it has to be drained.
	if status, err := runPatiently(c.ctx, conn, probe("flood", strconv.Itoa(3<<20))); status != 0 || err != nil {
		c.errorf("with nil Stdout and Stderr, Run returned %d, %v", status, err)
	}
}

func sameWriter(c *check) {
	const size = 1 << 20
	cmd, both := probe("flood", strconv.Itoa(size)), newSink(nil)
	cmd.Stdout, cmd.Stderr = both, both
	status, err := runPatiently(c.ctx, c.dial(), cmd)
	if got := len(both.String()); status != 0 || err != nil || got != 2*size {
		c.errorf("Run returned %d, %v after %d bytes; want 0, nil after %d", status, err, got, 2*size)
	}
}

// conversation cannot finish unless both directions stream.
func conversation(c *check) {
	stdin, w := c.pipe()
	cmd := probe("converse")
	cmd.Stdin = stdin
	k := c.start(c.ctx, c.dial(), cmd)
	for i, word := range []string{"one", "two", "three"} {
		k.lines(i + 1)
		k.feed(w, word+"\n")
	}
	k.lines(4)
	_ = w.Close()
	k.wait().exited(0).printed("ready\ngot one\ngot two\ngot three\n", "")
}

func noise() io.Reader { return rand.NewChaCha8([32]byte{}) }

func largeStdin(c *check, raw bool) {
	conn := c.dial()
	for _, size := range []int{0, 1, 5<<20 + 1} {
		data := make([]byte, size)
		_, _ = io.ReadFull(noise(), data) // cannot fail
		// A Reader may return its last bytes together with io.EOF.
		cmd := transport.Command{Args: []string{"cat"}, Stdin: iotest.DataErrReader(bytes.NewReader(data)), Raw: raw}
		c.run(conn, cmd).exited(0).printed(string(data), "")
	}
}

func unreadStdin(c *check) {
	conn := c.dial()
	blocked, _ := c.pipe()
	for _, stdin := range []io.Reader{noise(), blocked} {
		cmd := probe("exit", "3")
		cmd.Stdin = stdin
		c.run(conn, cmd).exited(3).printed("", "")
	}
}

// draining starts a command that sets the mark id if it sees the end of its
// input, and gives it some.
func (c *check) draining(ctx context.Context, conn transport.Conn, id string) (k *call, stdin *io.PipeWriter, pids []string) {
	cmd := probe("drain", id)
	cmd.Stdin, stdin = c.pipe()
	k = c.start(ctx, conn, cmd)
	pids = k.pids()
	k.feed(stdin, "the first half")
	return k, stdin, pids
}

func failingStdin(c *check) {
	conn := c.dial()
	for _, cause := range []error{errStream, io.ErrUnexpectedEOF} {
		id := newMark()
		k, stdin, pids := c.draining(c.ctx, conn, id)
		_ = stdin.CloseWithError(cause)
		k.returnsWithin(endsBy)
		if c.marked(conn, id) {
			c.errorf("the command took the error %q for the end of its input", cause)
		}
		k.failed("", transport.Stopped).because(cause)
		c.gone(conn, pids)
	}
}

func cancelIsNotEndOfInput(c *check) {
	conn, id := c.dial(), newMark()
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	k, _, _ := c.draining(ctx, conn, id)
	cancel()
	k.returnsWithin(endsBy)
	if c.marked(conn, id) {
		c.errorf("the command took a cancel for the end of its input")
	}
	k.failed(transport.ErrCanceled, transport.Stopped)
}

func closeIsNotEndOfInput(c *check) {
	conn, other, id := c.dial(), c.dial(), newMark()
	k, _, pids := c.draining(c.ctx, conn, id)
	_ = conn.Close()
	k.returnsWithin(endsBy)
	c.soonGone(other, pids)
	if c.marked(other, id) {
		c.errorf("the command took the loss of its connection for the end of its input")
	}
}

func failingWriter(c *check, fd int) {
	var broken atomic.Bool
	w := writerFunc(func(p []byte) (int, error) {
		if broken.Load() {
			return 0, errStream
		}
		return len(p), nil
	})
	conn, cmd := c.dial(), probe("spew", strconv.Itoa(fd))
	if fd == 1 {
		cmd.Stdout = w
	} else {
		cmd.Stderr = w
	}
	k := c.start(c.ctx, conn, cmd)
	pids := k.pids()
	broken.Store(true)
	k.returnsWithin(endsBy).failed("", transport.Stopped).because(errStream)
	c.gone(conn, pids)
}
