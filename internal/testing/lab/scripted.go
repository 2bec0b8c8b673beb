package lab

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"
)

// A Fault is a way in which a [Scripted] server misbehaves.
type Fault int

// The faults, in the order of the protocol.
const (
	NoFault         Fault = iota
	Mute                  // accepts, and says nothing but Script.Text
	Hangup                // says Script.Text and closes
	StallHandshake        // sends its banner and no more
	StallAuth             // never answers the login
	StallOpen             // never answers a channel open
	StallExec             // never answers an exec or shell request
	CloseChannel          // after the handler, closes the channel with no exit status
	CloseConnection       // after the handler, closes the connection with no exit status
)

// NoExit is what a Script.Handler returns to send no exit status and leave the
// channel open, as some devices do.
const NoExit = -1

// A Script says how a [Scripted] server behaves. With the zero value every
// command succeeds and prints nothing. Keepalives are answered after a login.
type Script struct {
	Fault Fault
	// Text is sent first, before any banner.
	Text string
	// Handler plays a command, which is empty for a shell, and returns its
	// exit status or NoExit. Requests for a terminal are accepted. It has to
	// return once reading or writing the channel fails.
	Handler func(command string, channel ssh.Channel) int
	// Password allows password and keyboard-interactive logins too.
	Password string
	// HostKeys is as in Options.
	HostKeys []string
	// Algorithms limits the key exchanges, ciphers and MACs.
	Algorithms ssh.Config
	// HostKeyAlgorithms limits the signatures, for example to ssh.KeyAlgoRSA.
	HostKeyAlgorithms []string
}

// A Scripted is an SSH server inside this process that runs no real commands.
type Scripted struct {
	Endpoint

	script   Script
	config   *ssh.ServerConfig
	dir      string
	listener *net.TCPListener
	ctx      context.Context
	cancel   context.CancelFunc
	wg       sync.WaitGroup

	mu          sync.Mutex
	connections int
	commands    []string
}

// StartScripted starts a scripted server that lasts as long as the test.
func StartScripted(t testing.TB, script Script) *Scripted {
	t.Helper()
	s, err := NewScripted(script)
	Check(t, err)
	t.Cleanup(s.Close)
	return s
}

// NewScripted starts a scripted server on a loopback port.
func NewScripted(script Script) (*Scripted, error) {
	dir, err := os.MkdirTemp("", "inhaul-lab-")
	if err != nil {
		return nil, err
	}
	s := &Scripted{script: script, dir: dir}
	if err = s.configure(); err == nil {
		s.listener, err = listenLoopback()
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	s.Address, s.Port = "127.0.0.1", s.listener.Addr().(*net.TCPAddr).Port
	s.ctx, s.cancel = context.WithCancel(context.Background())
	acceptAll(&s.wg, s.listener, func(conn *net.TCPConn) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.connections++
		s.wg.Go(func() { s.serve(conn) })
	})
	return s, nil
}

// Close closes the port and every connection, and waits for the handlers.
func (s *Scripted) Close() {
	s.cancel()
	s.listener.Close()
	s.wg.Wait()
	os.RemoveAll(s.dir)
}

// Connections returns how many connections the server has accepted.
func (s *Scripted) Connections() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.connections
}

// Commands returns the commands asked for so far, answered or not.
func (s *Scripted) Commands() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.commands)
}

func (s *Scripted) configure() error {
	hostKeys, err := s.makeKeys(s.dir, s.script.HostKeys)
	if err != nil {
		return err
	}
	s.config = &ssh.ServerConfig{Config: s.script.Algorithms}
	for _, k := range hostKeys {
		signer := k.Signer
		if len(s.script.HostKeyAlgorithms) > 0 {
			if signer, err = ssh.NewSignerWithAlgorithms(signer.(ssh.AlgorithmSigner), s.script.HostKeyAlgorithms); err != nil {
				return err
			}
		}
		s.config.AddHostKey(signer)
	}
	authorized := s.Signer.PublicKey().Marshal()
	s.config.PublicKeyCallback = func(_ ssh.ConnMetadata, k ssh.PublicKey) (*ssh.Permissions, error) {
		return nil, s.admit(bytes.Equal(k.Marshal(), authorized))
	}
	if s.script.Password == "" {
		return nil
	}
	s.config.PasswordCallback = func(_ ssh.ConnMetadata, password []byte) (*ssh.Permissions, error) {
		return nil, s.admit(string(password) == s.script.Password)
	}
	s.config.KeyboardInteractiveCallback = func(_ ssh.ConnMetadata, ask ssh.KeyboardInteractiveChallenge) (*ssh.Permissions, error) {
		answers, err := ask("", "", []string{"Password: "}, []bool{false})
		return nil, s.admit(err == nil && slices.Equal(answers, []string{s.script.Password}))
	}
	return nil
}

func (s *Scripted) admit(ok bool) error {
	if s.script.Fault == StallAuth {
		<-s.ctx.Done()
		return s.ctx.Err()
	}
	if !ok {
		return errors.New("login refused")
	}
	return nil
}

// serve and session ignore the errors of writes: the next read sees them.

func (s *Scripted) serve(conn *net.TCPConn) {
	defer conn.Close()
	defer context.AfterFunc(s.ctx, func() { conn.Close() })()

	_, _ = io.WriteString(conn, s.script.Text)
	switch s.script.Fault {
	case Hangup:
		_ = conn.CloseWrite() // Close could send an RST that overtakes the text.
	case StallHandshake:
		_, _ = io.WriteString(conn, "SSH-2.0-lab\r\n")
	case Mute:
	default:
		s.speak(conn)
		return
	}
	_, _ = io.Copy(io.Discard, conn)
}

func (s *Scripted) speak(conn *net.TCPConn) {
	_, channels, requests, err := ssh.NewServerConn(conn, s.config)
	if err != nil {
		return
	}
	s.wg.Go(func() { ssh.DiscardRequests(requests) })
	for open := range channels {
		switch {
		case s.script.Fault == StallOpen:
		case open.ChannelType() != "session":
			_ = open.Reject(ssh.UnknownChannelType, "only sessions")
		default:
			if channel, requests, err := open.Accept(); err == nil {
				s.wg.Go(func() { s.session(conn, channel, requests) })
			}
		}
	}
}

func (s *Scripted) session(conn *net.TCPConn, channel ssh.Channel, requests <-chan *ssh.Request) {
	for request := range requests {
		if request.Type != "exec" && request.Type != "shell" {
			_ = request.Reply(request.Type == "pty-req", nil)
			continue
		}
		var exec struct{ Command string }
		_ = ssh.Unmarshal(request.Payload, &exec) // A shell has no payload.
		s.mu.Lock()
		s.commands = append(s.commands, exec.Command)
		s.mu.Unlock()
		if s.script.Fault != StallExec {
			_ = request.Reply(true, nil)
			s.wg.Go(func() { s.play(conn, channel, exec.Command) })
		}
	}
}

func (s *Scripted) play(conn *net.TCPConn, channel ssh.Channel, command string) {
	status := 0
	if s.script.Handler != nil {
		status = s.script.Handler(command, channel)
	}
	switch {
	case s.script.Fault == CloseConnection:
		_ = conn.CloseWrite()
	case s.script.Fault == CloseChannel:
		channel.Close()
	case status != NoExit:
		_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(status)}))
		channel.Close()
	}
}
