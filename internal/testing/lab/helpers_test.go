package lab_test

import (
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

const (
	patience = 30 * time.Second
	// moment is how long a test watches for something that must not happen.
	moment = 100 * time.Millisecond
)

func TestMain(m *testing.M) { lab.Main(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %#v, want %#v", what, got, want)
	}
}

func contains(t testing.TB, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%q does not contain %q", got, want)
	}
}

func dial(t testing.TB, addr string, config *ssh.ClientConfig) *ssh.Client {
	t.Helper()
	client, err := ssh.Dial("tcp", addr, config)
	must(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

func login(t testing.TB, s *lab.Server) *ssh.Client {
	t.Helper()
	return dial(t, s.Addr(), s.ClientConfig())
}

func refused(t testing.TB, addr string, config *ssh.ClientConfig, want string) {
	t.Helper()
	client, err := ssh.Dial("tcp", addr, config)
	if err == nil {
		client.Close()
		t.Fatalf("the login worked, want %q", want)
	}
	contains(t, err.Error(), want)
}

func session(t testing.TB, client *ssh.Client) *ssh.Session {
	t.Helper()
	s, err := client.NewSession()
	must(t, err)
	return s
}

// run returns the stdout and stderr of a command that has to succeed.
func run(t testing.TB, client *ssh.Client, command string) string {
	t.Helper()
	out, err := session(t, client).CombinedOutput(command)
	if err != nil {
		t.Fatalf("%s: %v: %s", command, err, out)
	}
	return string(out)
}
