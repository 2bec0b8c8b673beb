package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"

	"golang.org/x/crypto/ssh"
)

const shell = "/bin/sh"

// A server is just enough of sshd: one key logs in, and exec requests run under
// sh. Like sshd, it kills nothing when a client goes away.
type server struct {
	role
	home      string
	inherited *os.File // descriptor 9 of every process

	config   ssh.ServerConfig
	listener net.Listener
	stop     context.CancelFunc
	work     sync.WaitGroup
}

func (s *server) start(hostKey ssh.Signer, client ssh.PublicKey) (err error) {
	s.config.AddHostKey(hostKey)
	s.config.PublicKeyCallback = func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if !bytes.Equal(key.Marshal(), client.Marshal()) {
			return nil, errors.New("unknown key")
		}
		return &ssh.Permissions{}, nil
	}
	if s.listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.work.Go(func() {
		for {
			conn, err := s.listener.Accept()
			if err != nil {
				return
			}
			context.AfterFunc(ctx, func() { _ = conn.Close() })
			if !s.mute {
				s.work.Go(func() { s.serve(&link{Conn: conn, closed: ctx.Done()}) })
			}
		}
	})
	return nil
}

func (s *server) close() {
	_ = s.listener.Close()
	s.stop()
	s.work.Wait()
}

func (s *server) serve(l *link) {
	_, channels, requests, err := ssh.NewServerConn(l, &s.config)
	if err != nil {
		return
	}
	s.work.Go(func() { ssh.DiscardRequests(requests) })
	for offer := range channels {
		if offer.ChannelType() != "session" {
			_ = offer.Reject(ssh.UnknownChannelType, "sessions only")
		} else if channel, requests, err := offer.Accept(); err == nil {
			s.work.Go(func() { s.session(l, channel, requests) })
		}
	}
}

func (s *server) session(l *link, channel ssh.Channel, requests <-chan *ssh.Request) {
	for request := range requests {
		var payload struct{ Command string }
		ok := request.Type == "exec" && ssh.Unmarshal(request.Payload, &payload) == nil
		_ = request.Reply(ok, nil)
		if ok {
			s.work.Go(func() {
				status := struct{ Status uint32 }{s.execute(l, channel, payload.Command)}
				_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(status))
				_ = channel.Close()
			})
		}
	}
}

// execute runs command in a session of its own, and returns its exit status.
func (s *server) execute(l *link, channel ssh.Channel, command string) uint32 {
	const failed = 255
	cmd := exec.Command(shell, "-c", command)
	cmd.Dir, cmd.Env = s.home, []string{"HOME=" + s.home, "PATH=" + os.Getenv("PATH")}
	cmd.Stdout, cmd.Stderr = tripwire{channel, l, s.cutAfter}, channel.Stderr()
	cmd.ExtraFiles = []*os.File{9 - 3: s.inherited}
	cmd.SysProcAttr = newSession()
	stdin, err := cmd.StdinPipe()
	if err != nil || cmd.Start() != nil {
		return failed
	}
	s.work.Go(func() {
		_, _ = io.Copy(stdin, channel)
		_ = stdin.Close()
	})
	_ = cmd.Wait() // the status says it all
	if !cmd.ProcessState.Exited() {
		return failed
	}
	return uint32(cmd.ProcessState.ExitCode())
}

// A link is a connection that can go silent, as behind a firewall that has
// forgotten it: nothing passes either way, not even its end.
type link struct {
	net.Conn
	silent atomic.Bool
	closed <-chan struct{}
}

func (l *link) Read(p []byte) (int, error) {
	n, err := l.Conn.Read(p)
	if l.silent.Load() {
		<-l.closed
		return 0, net.ErrClosed
	}
	return n, err
}

func (l *link) Write(p []byte) (int, error) {
	if l.silent.Load() {
		return len(p), nil
	}
	return l.Conn.Write(p)
}

// A tripwire silences a link once some text, if there is any, has been written.
type tripwire struct {
	to   io.Writer
	link *link
	text string
}

func (t tripwire) Write(p []byte) (int, error) {
	n, err := t.to.Write(p)
	if t.text != "" && bytes.Contains(p, []byte(t.text)) {
		t.link.silent.Store(true)
	}
	return n, err
}
