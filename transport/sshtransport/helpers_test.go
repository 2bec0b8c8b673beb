package sshtransport

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

func TestMain(m *testing.M) {
	// No test may see the user's own files or agent.
	for name, value := range map[string]string{"HOME": "/nonexistent", "USERPROFILE": "/nonexistent", "SSH_AUTH_SOCK": "", "SHELL": "/bin/sh"} {
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
	lab.Main(m)
}

const (
	patience = 30 * time.Second        // for what should happen at once
	brief    = 1500 * time.Millisecond // a limit that a test means to hit
)

func withSystemDir(dir string) Option { return set(func(o *options) { o.systemDir = dir }) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func within(t testing.TB, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

func newTransport(t testing.TB, opts ...Option) *Transport {
	t.Helper()
	tr, err := New(append([]Option{withSystemDir("")}, opts...)...)
	check(t, err)
	t.Cleanup(func() {
		if err := tr.Close(); err != nil {
			t.Error(err)
		}
	})
	return tr
}

// trusting returns a transport that knows e's host keys, also at addrs.
func trusting(t testing.TB, e *lab.Endpoint, addrs ...string) *Transport {
	return newTransport(t, WithKnownHosts(e.KnownHosts(t, addrs...)))
}

func connect(t testing.TB, tr *Transport, host inventory.Host) *conn {
	t.Helper()
	c, err := tr.Dial(within(t, patience), host)
	check(t, err)
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
	return c.(*conn)
}

// dialErr returns the error of a dial that is given limit.
func dialErr(t testing.TB, tr *Transport, host inventory.Host, limit time.Duration) error {
	c, err := tr.Dial(within(t, limit), host)
	if err == nil {
		return c.Close()
	}
	return err
}

func output(t testing.TB, c transport.Conn, line string) string {
	t.Helper()
	var out bytes.Buffer
	status, err := c.Run(within(t, patience), transport.Command{Shell: line, Raw: true, Stdout: &out, Stderr: &out})
	if err != nil || status != 0 {
		t.Fatalf("%s: status %d, error %v, output %q", line, status, err, &out)
	}
	return strings.TrimSpace(out.String())
}

// wantError checks "kind/phase/effect", and that the message has each of words.
func wantError(t testing.TB, err error, outcome string, words ...string) transport.Error {
	t.Helper()
	e, ok := errors.AsType[*transport.Error](err)
	if !ok {
		t.Fatalf("got %v, want %s", err, outcome)
	}
	if got := fmt.Sprintf("%s/%s/%s", e.Kind, e.Phase, e.Effect); got != outcome {
		t.Errorf("got %s, want %s: %v", got, outcome, err)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q does not say %q", err, word)
		}
	}
	return *e
}

func writeFile(t testing.TB, path, text string) string {
	t.Helper()
	if !filepath.IsAbs(path) {
		path = filepath.Join(t.TempDir(), path)
	}
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func withConfig(t testing.TB, format string, args ...any) Option {
	return WithConfigFile(writeFile(t, "config", fmt.Sprintf(format, args...)))
}

type testKey struct {
	ssh.Signer
	private ed25519.PrivateKey
}

func newKey() testKey {
	_, private, _ := ed25519.GenerateKey(nil)
	return testKey{must(ssh.NewSignerFromKey(private)), private}
}

func keyOf(e *lab.Endpoint) testKey {
	return testKey{e.Signer, *must(ssh.ParseRawPrivateKey(must(os.ReadFile(e.KeyFile)))).(*ed25519.PrivateKey)}
}

func (k testKey) pem() string {
	return string(pem.EncodeToMemory(must(ssh.MarshalPrivateKey(k.private, ""))))
}

func publicLine(key ssh.PublicKey) string { return string(ssh.MarshalAuthorizedKey(key)) }

func (k testKey) certify(t testing.TB, key ssh.PublicKey, kind uint32, principal string) *ssh.Certificate {
	cert := &ssh.Certificate{Key: key, CertType: kind, ValidPrincipals: []string{principal}, ValidBefore: ssh.CertTimeInfinity}
	check(t, cert.SignCert(rand.Reader, k))
	return cert
}

// serve handles each connection to a new listener until the test ends.
func serve(t testing.TB, network string, handle func(net.Conn)) string {
	t.Helper()
	address := "127.0.0.1:0"
	if network == "unix" {
		dir := must(os.MkdirTemp("", "s")) // t.TempDir can be too long for a socket
		t.Cleanup(func() { _ = os.RemoveAll(dir) })
		address = filepath.Join(dir, "socket")
	}
	l, err := net.Listen(network, address)
	check(t, err)
	var handlers sync.WaitGroup
	handlers.Go(func() {
		for {
			c, err := l.Accept()
			if err != nil {
				return
			}
			handlers.Go(func() {
				defer c.Close()
				defer context.AfterFunc(t.Context(), func() { c.Close() })()
				handle(c)
			})
		}
	})
	t.Cleanup(func() {
		l.Close()
		handlers.Wait()
	})
	return l.Addr().String()
}

func startAgent(t testing.TB, keys ...testKey) string {
	ring := agent.NewKeyring()
	for _, key := range keys {
		check(t, ring.Add(agent.AddedKey{PrivateKey: key.private}))
	}
	return serve(t, "unix", func(c net.Conn) { _ = agent.ServeAgent(ring, c) })
}

func keyless(host inventory.Host) inventory.Host {
	host.KeyFile = ""
	return host
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

type outcome struct {
	status int
	err    error
}

// start runs cmd in the background, and returns once it has entered its command phase.
func start(ctx context.Context, t testing.TB, c transport.Conn, cmd transport.Command) <-chan outcome {
	t.Helper()
	done, started := make(chan outcome, 1), make(chan struct{})
	ctx = transport.WithTrace(ctx, &transport.Trace{Phase: func(phase transport.Phase, _ string) {
		if phase == transport.PhaseCommand {
			close(started)
		}
	}})
	go func() {
		status, err := c.Run(ctx, cmd)
		done <- outcome{status, err}
	}()
	if !closesWithin(started, patience) {
		t.Fatalf("%v did not start: %v", cmd, (<-done).err)
	}
	return done
}
