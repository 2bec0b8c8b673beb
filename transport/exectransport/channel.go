package exectransport

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/shelltransport"
)

const (
	// maxWords is how much of a program's last output its failure is told from.
	maxWords = 2 << 10
	// wordsWithin is how long after its exit that output may take to be read.
	wordsWithin = 400 * time.Millisecond
)

// A channel is a program's, and turns the program's own failure into an error.
type channel struct {
	shelltransport.Channel
	program  Program
	name     string
	raw      bool
	loggedIn func()

	// reached is set once the far end has shown itself: a supervised shell by being written
	// to, which happens only after its hello, and a Raw command by printing on stdout.
	reached atomic.Bool
	unread  atomic.Int32  // outputs that have not ended
	read    chan struct{} // closed when both have

	mu    sync.Mutex
	words []byte // the end of the output until then
}

func newChannel(ch shelltransport.Channel, program Program, path string, raw bool, loggedIn func()) *channel {
	c := &channel{Channel: ch, program: program, name: filepath.Base(path), raw: raw, loggedIn: sync.OnceFunc(loggedIn), read: make(chan struct{})}
	c.unread.Store(2)
	return c
}

func (c *channel) Write(p []byte) (int, error) {
	if !c.raw {
		c.reached.Store(true)
		c.loggedIn()
	}
	return c.Channel.Write(p)
}

func (c *channel) Close() error {
	c.loggedIn()
	return c.Channel.Close()
}

func (c *channel) Stdout() io.Reader { return &output{c, c.Channel.Stdout(), true} }
func (c *channel) Stderr() io.Reader { return &output{c, c.Channel.Stderr(), false} }

// Adopt passes on a supervisor's pids where they are this machine's.
func (c *channel) Adopt(session int, pids ...int) {
	if local, ok := c.Channel.(interface{ Adopt(int, ...int) }); ok && c.program.Direct {
		local.Adopt(session, pids...)
	}
}

type output struct {
	channel *channel
	from    io.Reader
	stdout  bool
}

func (o *output) Read(p []byte) (int, error) {
	c := o.channel
	n, err := o.from.Read(p)
	if n > 0 && o.stdout && c.raw {
		c.reached.Store(true)
	}
	if n > 0 && (!c.reached.Load() || c.raw && !o.stdout) {
		c.mu.Lock()
		c.words = append(c.words, p[max(0, n-maxWords):n]...)
		c.words = c.words[max(0, len(c.words)-maxWords):]
		c.mu.Unlock()
	}
	if err != nil && c.unread.Add(-1) == 0 {
		close(c.read)
	}
	if err != nil && c.raw && !o.stdout && c.hungUp() {
		err = io.ErrUnexpectedEOF // The command's output may have been cut short.
	}
	return n, err
}

// hungUp reports whether the program's last words say that its link was closed.
func (c *channel) hungUp() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.program.hangUp != "" && bytes.Contains(c.words, []byte(c.program.hangUp))
}

func (c *channel) Wait(ctx context.Context) (int, error) {
	status, err := c.Channel.Wait(ctx)
	if err != nil || c.raw && status == 0 {
		return status, err
	}
	select {
	case <-c.read:
	case <-time.After(wordsWithin):
	}
	c.mu.Lock()
	words := string(c.words)
	c.mu.Unlock()
	if !c.raw && c.reached.Load() {
		words = "" // they came before the shell did
	}
	kind, phase := c.failure(status, words)
	if kind == "" {
		return status, nil
	}
	said := cmp.Or(hosttext.Excerpt(words, 400), fmt.Sprint("exit status ", status))
	return 0, &transport.Error{Kind: kind, Phase: phase, Err: fmt.Errorf("%s: %s", c.name, strings.TrimPrefix(said, c.name+": "))}
}

// failure returns the kind of the program's own failure, or "" if status is that of what it started.
func (c *channel) failure(status int, words string) (kind transport.Kind, _ transport.Phase) {
	if c.program.Explain != nil {
		kind = c.program.Explain(status, words)
	}
	switch reached := c.reached.Load(); {
	case reached && kind != "":
		return transport.ErrLost, ""
	case reached, c.raw && kind == "":
		return "", ""
	case !c.raw && !c.program.login && strings.Contains(words, "/bin/sh"), c.program.login && kind == "":
		return "", "" // it reached a host that did not start sh, which the supervisor explains
	case kind == transport.ErrHostKey:
		return kind, transport.PhaseHandshake
	case kind == transport.ErrAuth:
		return kind, transport.PhaseAuth
	}
	return cmp.Or(kind, transport.ErrUnreachable), transport.PhaseDial
}
