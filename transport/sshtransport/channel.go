package sshtransport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/transport"
)

// A channel is one SSH channel. It implements [shelltransport.Channel].
type channel struct {
	conn   *conn
	ssh    ssh.Channel
	stdin  writer
	stdout reader // like Stdout, but Close interrupts its Reads

	closing sync.Once
	closed  chan struct{} // Close was called
	gone    chan struct{} // the server closed it, or the connection ended
	release func()        // if set, called by Close; must not block

	// loggingIn holds from the request for a supervisor until the first Write.
	// Until then no command can be running, only the login shell and its scripts.
	loggingIn atomic.Bool

	signaled atomic.Bool // the exit status stands for a signal

	exiting sync.Once
	exited  chan struct{}
	status  int
	err     error
}

func newChannel(c *conn, ch ssh.Channel, requests <-chan *ssh.Request, session bool) *channel {
	s := &channel{conn: c, ssh: ch, closed: make(chan struct{}), gone: make(chan struct{}), exited: make(chan struct{})}
	call := asyncCall{tasks: &c.tasks, closed: s.closed}
	s.stdin.to, s.stdout.from = ch, ch
	s.stdin.call, s.stdout.call = call, call
	ended := func() {}
	if session {
		c.hadSession.Store(true)
		c.sessions.Add(1)
		ended = sync.OnceFunc(func() { c.sessions.Add(-1) })
	}
	c.tasks.spawn(func() { s.serve(requests, ended) })
	return s
}

// serve answers the channel's requests. Unanswered, they would stall the whole connection.
func (s *channel) serve(requests <-chan *ssh.Request, ended func()) {
	for req := range requests {
		if req.Type == "exit-status" || req.Type == "exit-signal" {
			ended()
			s.signaled.Store(req.Type == "exit-signal")
			status, err := parseExit(req.Type, req.Payload)
			s.exit(status, err)
		}
		_ = req.Reply(false, nil)
	}
	ended()
	close(s.gone)
	if !isClosed(s.exited) {
		cause := s.conn.deathCause()
		if cause == nil {
			cause = s.conn.noExitStatus()
		}
		s.exit(0, &transport.Error{Kind: transport.ErrLost, Err: cause})
	}
}

func (s *channel) exit(status int, err error) {
	s.exiting.Do(func() {
		s.status, s.err = status, err
		close(s.exited)
	})
}

func (s *channel) Write(p []byte) (int, error) {
	s.loggingIn.Store(false)
	return s.stdin.write(p, nil)
}

func (s *channel) CloseWrite() error { return s.stdin.closeWrite(nil) }
func (s *channel) Stdout() io.Reader { return s.ssh }
func (s *channel) Stderr() io.Reader { return s.ssh.Stderr() }

func (s *channel) Wait(ctx context.Context) (int, error) {
	select {
	case <-s.exited:
		return s.status, s.err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (s *channel) Close() error {
	s.closing.Do(func() {
		stuck := s.loggingIn.Load() && !isClosed(s.exited)
		close(s.closed)
		s.exit(0, &transport.Error{Kind: transport.ErrLost, Err: errors.New("the session was closed before its exit status")})
		switch {
		case isClosed(s.gone):
		case stuck:
			s.endLogin()
		default:
			s.conn.tasks.spawn(func() { _ = s.ssh.Close() })
		}
		if s.release != nil {
			s.release()
		}
	})
	return nil
}

// endLogin closes a session whose login script may be hung. Closing ends no
// process, and there is no supervisor yet, so the server is asked to do it.
func (s *channel) endLogin() {
	s.conn.pendingSignals.add()
	s.conn.tasks.spawn(func() {
		s.sendSignal(ssh.SIGTERM)
		s.conn.pendingSignals.done()
		_ = s.ssh.Close()
	})
}

// signal asks the server to signal the program, without waiting for anything.
func (s *channel) signal(name transport.Signal) {
	s.conn.tasks.spawn(func() { s.sendSignal(ssh.Signal(name)) })
}

// resize tells the server the terminal's new size. It can block until the connection closes.
func (s *channel) resize(size transport.Size) {
	_, _ = s.ssh.SendRequest("window-change", false, ssh.Marshal(struct{ Columns, Rows, Width, Height uint32 }{
		Columns: uint32(size.Columns), Rows: uint32(size.Rows),
	}))
}

func (s *channel) sendSignal(name ssh.Signal) {
	_, _ = s.ssh.SendRequest("signal", false, ssh.Marshal(struct{ Name string }{string(name)}))
}

// parseExit reads the payload of an exit-status or exit-signal request.
func parseExit(kind string, payload []byte) (int, error) {
	var code struct {
		Status uint32
		Rest   []byte `ssh:"rest"`
	}
	var signal struct {
		Name string
		Rest []byte `ssh:"rest"`
	}
	switch {
	case kind == "exit-status" && ssh.Unmarshal(payload, &code) == nil:
		return int(int32(code.Status)), nil
	case kind == "exit-signal" && ssh.Unmarshal(payload, &signal) == nil:
		return 128 + signalNumber(signal.Name), nil
	}
	return 0, &transport.Error{
		Kind: transport.ErrProtocol,
		Err:  fmt.Errorf("the server sent a malformed %s: %s", kind, hosttext.Excerpt(string(payload), 40)),
	}
}

// signalNumber numbers the signals of RFC 4254 as Linux does. Servers name no
// others, so those get 127, for a status of 255 as from ssh.
func signalNumber(name string) int {
	for n, known := range [...]string{
		1: "HUP", 2: "INT", 3: "QUIT", 4: "ILL", 6: "ABRT", 8: "FPE", 9: "KILL",
		10: "USR1", 11: "SEGV", 12: "USR2", 13: "PIPE", 14: "ALRM", 15: "TERM",
	} {
		if name == known && name != "" {
			return n
		}
	}
	return 127
}
