package sshtransport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

func TestDialAFaultyServer(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		script        lab.Script
		outcome, says string
		busy          bool
	}{
		"closes at once":    {lab.Script{Fault: lab.Hangup}, "unreachable/banner", "closed before the SSH banner", false},
		"says why":          {lab.Script{Fault: lab.Hangup, Text: "Go \x1b[2Jaway\r\n"}, "unreachable/banner", `the server said: Go \x1b[2Jaway`, false},
		"is an older sshd":  {lab.Script{Fault: lab.Hangup, Text: "Exceeded MaxStartups\r\n"}, "unreachable/banner", "MaxStartups", true},
		"is a newer sshd":   {lab.Script{Fault: lab.Hangup, Text: "Not allowed at this time\r\n"}, "unreachable/banner", "Not allowed", true},
		"sends no banner":   {lab.Script{Fault: lab.Mute, Text: "220 mail ESMTP\r\n"}, "timeout/banner", "220 mail ESMTP", false},
		"sends nonsense":    {lab.Script{Fault: lab.Mute, Text: strings.Repeat("x", 5000)}, "protocol/banner", "does not speak SSH", false},
		"stalls in the kex": {lab.Script{Fault: lab.StallHandshake}, "timeout/handshake", "", false},
		"ignores the login": {lab.Script{Fault: lab.StallAuth}, "timeout/auth", "", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := lab.StartScripted(t, tt.script)
			limit := patience
			if strings.HasPrefix(tt.outcome, "timeout") {
				limit = 2 * brief
			}
			err := dialErr(t, trusting(t, &s.Endpoint), s.Host("web"), limit)
			wantError(t, err, tt.outcome+"/not-started", tt.says)
			if errors.Is(err, transport.ErrBusy) != tt.busy || s.Connections() != 1 {
				t.Errorf("after %d connections, busy is not %v", s.Connections(), tt.busy)
			}
		})
	}
}

func TestDialAClosedPort(t *testing.T) {
	s := lab.StartScripted(t, lab.Script{})
	s.Close()
	wantError(t, dialErr(t, newTransport(t), keyless(s.Host("web")), patience), "unreachable/dial/not-started", "refused", s.Addr())
}

func TestMaxStartupsIsBusy(t *testing.T) {
	lab.EachKind(t, lab.Options{Config: []string{"MaxStartups 1"}}, func(t *testing.T, s *lab.Server) {
		// A login that waits for its signer holds the only place.
		signing, resume, done := make(chan struct{}), make(chan struct{}), make(chan error)
		slow := newTransport(t, WithKnownHosts(s.KnownHosts(t)), WithSigners(hookedSigner{s.Signer, func() { close(signing); <-resume }}))
		go func() { done <- dialErr(t, slow, keyless(s.Host("web")), patience) }()
		<-signing
		err := dialErr(t, trusting(t, &s.Endpoint), s.Host("web"), patience)
		close(resume)
		check(t, <-done)
		if wantError(t, err, "unreachable/banner/not-started"); !errors.Is(err, transport.ErrBusy) {
			t.Error("not ErrBusy")
		}
	})
}

type hookedSigner struct {
	ssh.Signer
	hook func()
}

func (s hookedSigner) Sign(random io.Reader, data []byte) (*ssh.Signature, error) {
	s.hook()
	return s.Signer.Sign(random, data)
}

func TestDialerErrors(t *testing.T) {
	const local, unreachable = "local/dial/not-started", "unreachable/dial/not-started"
	socket := func(errno syscall.Errno) error {
		return &net.OpError{Op: "dial", Err: os.NewSyscallError("socket", errno)}
	}
	for cause, want := range map[error]string{
		&net.DNSError{Err: "no such host", Name: "web", IsNotFound: true}: unreachable,
		&net.DNSError{Err: socket(syscall.EMFILE).Error(), Name: "web"}:   local,

		socket(syscall.EHOSTUNREACH):  unreachable,
		socket(syscall.EMFILE):        local,
		socket(syscall.ENFILE):        local,
		socket(syscall.ENOBUFS):       local,
		socket(syscall.ENOMEM):        local,
		socket(syscall.EADDRNOTAVAIL): local,
	} {
		tr := newTransport(t, WithDialer(func(context.Context, string, string) (net.Conn, error) { return nil, cause }))
		err := dialErr(t, tr, inventory.Host{Name: "web"}, patience)
		if wantError(t, err, want); !errors.Is(err, cause) {
			t.Errorf("%v is not its cause", err)
		}
	}
}

func TestDialLeavesCodeThatIgnoresItsContext(t *testing.T) {
	t.Parallel()
	s := lab.StartScripted(t, lab.Script{Password: "secret"})
	for name, tt := range map[string]struct {
		option func(misbehave func()) Option
		phase  string
	}{
		"dialer": {func(misbehave func()) Option {
			return WithDialer(func(context.Context, string, string) (net.Conn, error) { misbehave(); return net.Dial("tcp", s.Addr()) })
		}, "dial"},
		"credentials": {func(misbehave func()) Option {
			return WithCredentials(func(context.Context, inventory.Host) (Credentials, error) { misbehave(); return Credentials{}, nil })
		}, "auth"},
		"signer": {func(misbehave func()) Option { return WithSigners(hookedSigner{s.Signer, misbehave}) }, "auth"},
		"keyboard-interactive": {func(misbehave func()) Option {
			return WithKeyboardInteractive(func(context.Context, inventory.Host, Challenge) ([]inventory.Secret, error) {
				misbehave()
				return nil, nil
			})
		}, "auth"},
	} {
		t.Run(name+" blocks", func(t *testing.T) {
			t.Parallel()
			free := make(chan struct{})
			defer close(free)
			tr := newTransport(t, WithKnownHosts(s.KnownHosts(t)), tt.option(func() { <-free }))
			wantError(t, dialErr(t, tr, keyless(s.Host("web")), 2*brief), "timeout/"+tt.phase+"/not-started")
		})
		t.Run(name+" panics", func(t *testing.T) {
			tr := newTransport(t, WithKnownHosts(s.KnownHosts(t)), tt.option(func() { panic("oops") }))
			wantError(t, dialErr(t, tr, keyless(s.Host("web")), patience), "local/"+tt.phase+"/not-started", "panic: oops")
		})
	}
}

func TestCloseEndsDialsAndReportsAStuckOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		free, done := make(chan struct{}), make(chan error)
		tr := newTransport(t, WithDialer(func(context.Context, string, string) (net.Conn, error) { <-free; return nil, io.EOF }))
		go func() { done <- dialErr(t, tr, inventory.Host{Name: "web"}, time.Hour) }()
		synctest.Wait()
		began := time.Now()
		if err := tr.Close(); !errors.Is(err, transport.ErrLocal) || time.Since(began) > 2*time.Second {
			t.Errorf("Close gave %v after %v", err, time.Since(began))
		}
		wantError(t, <-done, "canceled/dial/not-started", "the transport is closed")
		close(free)
		wantError(t, dialErr(t, tr, inventory.Host{Name: "web"}, time.Hour), "canceled/dial/not-started", "the transport is closed")
	})
}

func TestAttemptsShareOneBudget(t *testing.T) {
	refuse := func(context.Context) error { return syscall.ECONNREFUSED }
	hang := func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
	for _, tt := range []struct {
		args          string
		dial          func(context.Context) error
		dials         int32
		took          time.Duration
		outcome, says string
	}{
		{"", hang, 1, 4500 * time.Millisecond, "timeout", ""},
		{"-o ConnectionAttempts=3", refuse, 3, 2 * time.Second, "unreachable", "refused"},
		{"-o ConnectionAttempts=100", refuse, 5, 4500 * time.Millisecond, "timeout", "refused"},
		{"-o ConnectTimeout=60", hang, 1, 4500 * time.Millisecond, "timeout", "deadline"},
		{"-o ConnectTimeout=1 -o ConnectionAttempts=2", hang, 2, 3 * time.Second, "timeout", "ConnectTimeout of 1s"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var dials atomic.Int32
			tr := newTransport(t, WithDialer(func(ctx context.Context, _, _ string) (net.Conn, error) { dials.Add(1); return nil, tt.dial(ctx) }))
			began := time.Now()
			err := dialErr(t, tr, inventory.Host{Name: "web", SSHArgs: tt.args}, 4500*time.Millisecond)
			wantError(t, err, tt.outcome+"/dial/not-started", tt.says)
			if dials.Load() != tt.dials || time.Since(began) != tt.took {
				t.Errorf("%q: %d dials in %v, want %d in %v", tt.args, dials.Load(), time.Since(began), tt.dials, tt.took)
			}
		})
	}
}

func TestConnectTimeoutEndsAtTheBanner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link, host := new(fakeLink), inventory.Host{Name: "web", SSHArgs: "-o ConnectTimeout=1"}
		thaw := link.freeze()
		wantError(t, dialErr(t, link.transport(t), host, time.Hour), "timeout/banner/not-started", "ConnectTimeout")
		thaw()
		slow := transport.WithTrace(t.Context(), &transport.Trace{Phase: func(phase transport.Phase, _ string) {
			if phase == transport.PhaseHandshake {
				time.AfterFunc(time.Minute, link.freeze())
			}
		}})
		c, err := link.transport(t).Dial(slow, host)
		check(t, err)
		check(t, c.Close())
	})
}

// phases returns a context that records its phases, and a function that lists them.
func phases(ctx context.Context) (context.Context, func() string) {
	var mu sync.Mutex
	var seen []string
	return transport.WithTrace(ctx, &transport.Trace{Phase: func(phase transport.Phase, via string) {
			mu.Lock()
			defer mu.Unlock()
			seen = append(seen, strings.TrimSuffix(fmt.Sprintf("%s@%s", phase, via), "@"))
		}}), func() string {
			mu.Lock()
			defer mu.Unlock()
			return strings.Join(slices.Compact(slices.Clone(seen)), " ")
		}
}

func TestPhasesComeInOrder(t *testing.T) {
	s := lab.StartScripted(t, lab.Script{})
	ctx, cancel := context.WithCancel(t.Context())
	ctx, seen := phases(ctx)
	c, err := trusting(t, &s.Endpoint).Dial(ctx, s.Host("web"))
	check(t, err)
	defer c.Close()
	cancel() // has no bearing on c
	_, err = c.Run(context.WithoutCancel(ctx), rawCommand("true"))
	if want := "dial banner handshake auth session command"; err != nil || seen() != want {
		t.Errorf("got %q, %v; want %q", seen(), err, want)
	}
}

func TestLegacyDevice(t *testing.T) {
	for name, tt := range map[string]struct{ config, old, ours, args string }{
		"key exchange": {"KexAlgorithms", "diffie-hellman-group14-sha1", "curve25519-sha256", "-o KexAlgorithms=+diffie-hellman-group14-sha1"},
		"host key":     {"HostKeyAlgorithms", "ssh-rsa", "ssh-ed25519", "-o HostKeyAlgorithms=+ssh-rsa"},
		"cipher":       {"Ciphers", "aes128-cbc", "aes128-ctr", "-c aes128-cbc"},
	} {
		t.Run(name, func(t *testing.T) {
			s := lab.Start(t, lab.Options{Config: []string{tt.config + " " + tt.old}, HostKeys: []string{ssh.KeyAlgoRSA}})
			host, modern := s.Host("switch"), trusting(t, &s.Endpoint)
			wantError(t, dialErr(t, modern, host, patience), "protocol/handshake/not-started",
				"the server offers "+tt.old+";", tt.ours, "WithLegacyAlgorithms allows "+tt.old)
			connect(t, newTransport(t, WithKnownHosts(s.KnownHosts(t)), WithLegacyAlgorithms()), host)
			host.SSHArgs = tt.args
			connect(t, modern, host)
		})
	}
}
