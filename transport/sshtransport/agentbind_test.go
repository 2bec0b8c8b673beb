package sshtransport

import (
	"bytes"
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

// realAgent starts OpenSSH's agent, and returns its socket.
func realAgent(t *testing.T) string {
	lab.Need(t, "ssh-agent", "ssh-add")
	dir := must(os.MkdirTemp("", "a")) // t.TempDir can be too long for a socket
	socket := filepath.Join(dir, "socket")
	cmd := exec.CommandContext(context.WithoutCancel(t.Context()), "ssh-agent", "-D", "-a", socket)
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		_ = os.RemoveAll(dir)
	})
	lab.Eventually(t, "the agent listens", func() bool {
		c, err := net.Dial("unix", socket)
		return err == nil && c.Close() == nil
	})
	return socket
}

// addKey adds key to the agent, for the destinations alone if there are any.
func addKey(t *testing.T, socket string, key testKey, knownHosts string, destinations ...string) {
	t.Helper()
	args := []string{"-H", knownHosts}
	for _, destination := range destinations {
		args = append(args, "-h", destination)
	}
	cmd := exec.CommandContext(t.Context(), "ssh-add", append(args, writeFile(t, "key", key.pem()))...)
	cmd.Env = append(os.Environ(), "SSH_AUTH_SOCK="+socket)
	if said, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("ssh-add: %v: %s", err, said)
	}
}

func knownAs(name string, e *lab.Endpoint) (lines string) {
	for _, key := range e.HostKeys {
		lines += name + " " + publicLine(key)
	}
	return lines
}

func TestAnAgentsDestinationLimitsHold(t *testing.T) {
	a := lab.Start(t, lab.Options{})
	b := lab.Start(t, lab.Options{Kind: lab.OpenSSHNew})
	names := writeFile(t, "names", knownAs("a", &a.Endpoint)+knownAs("b", &b.Endpoint))
	known := WithKnownHosts(a.KnownHosts(t), b.KnownHosts(t))
	socket, unlimited, forB := realAgent(t), newKey(), keyOf(&b.Endpoint)
	addKey(t, socket, unlimited, names)
	addKey(t, socket, forB, names, "b")

	t.Run("the key logs in where it may", func(t *testing.T) {
		tr := newTransport(t, known, WithAgent(socket))
		for _, kex := range []string{"mlkem768x25519-sha256", "curve25519-sha256", "ecdh-sha2-nistp256"} {
			host := keyless(b.Host("b"))
			host.SSHArgs = "-o KexAlgorithms=" + kex
			connect(t, tr, host)
		}
	})
	t.Run("and nowhere else", func(t *testing.T) {
		a.MustRun(t, "echo "+strings.TrimSpace(publicLine(forB.PublicKey()))+" >>/home/lab/.ssh/authorized_keys")
		wantError(t, dialErr(t, newTransport(t, known, WithAgent(socket)), keyless(a.Host("a")), patience), refused)
	})
	t.Run("each hop has its own key", func(t *testing.T) {
		socket := realAgent(t)
		addKey(t, socket, keyOf(&a.Endpoint), names, "a")
		addKey(t, socket, forB, names, "b")
		config := withConfig(t, "Host %s\nKexAlgorithms diffie-hellman-group-exchange-sha256\n", a.Address)
		host := keyless(b.Host("b"))
		host.SSHArgs = "-o KexAlgorithms=curve25519-sha256 -J " + lab.User + "@" + a.Addr()
		connect(t, newTransport(t, known, config, WithAgent(socket)), host)
	})

	listed := func(c *conn) (unlimitedKey, limitedKey bool) {
		keys := output(t, c, "ssh-add -l; true")
		return strings.Contains(keys, fingerprint(unlimited.PublicKey())), strings.Contains(keys, fingerprint(forB.PublicKey()))
	}
	forwardedToA := func(t *testing.T, socket string) *conn {
		return connect(t, newTransport(t, known, WithAgent(socket), WithAgentForwarding()), a.Host("a"))
	}
	check(t, os.WriteFile(filepath.Join(a.Home(), "known"), []byte(b.KnownHostsLines()), 0o644))
	onward := "ssh -F none -o BatchMode=yes -o UserKnownHostsFile=known ssh://" + b.Addr() + " echo reached; true"
	t.Run("a host that it is forwarded to cannot use it", func(t *testing.T) {
		c := forwardedToA(t, socket)
		if unlimitedKey, limitedKey := listed(c); !unlimitedKey || limitedKey {
			t.Errorf("lists the unlimited key: %v, and the limited one: %v", unlimitedKey, limitedKey)
		}
		if got := output(t, c, onward); !strings.Contains(got, "Permission denied") {
			t.Errorf("ssh on the host said %q", got)
		}
	})
	t.Run("unless that path is allowed", func(t *testing.T) {
		socket := realAgent(t)
		addKey(t, socket, forB, names, "a", "a>b")
		if got := output(t, forwardedToA(t, socket), onward); got != "reached" {
			t.Errorf("ssh on the host said %q", got)
		}
	})
	t.Run("nor if the agent rejects the host's key", func(t *testing.T) {
		if unlimitedKey, limitedKey := listed(forwardedToA(t, rejecting(t, socket, a.HostKeys))); !unlimitedKey || limitedKey {
			t.Errorf("lists the unlimited key: %v, and the limited one: %v", unlimitedKey, limitedKey)
		}
	})
	t.Run("a locked agent that rejects a binding is out of reach", func(t *testing.T) {
		local := must(net.Dial("unix", socket))
		defer local.Close()
		check(t, agent.NewClient(local).Lock([]byte("secret")))
		// The host could hold an unbound connection until the agent is unlocked.
		if got := output(t, forwardedToA(t, rejecting(t, socket, a.HostKeys)), "ssh-add -l; true"); strings.Contains(got, "no identities") {
			t.Errorf("the agent answered: %s", got)
		}
	})
}

// rejecting returns the socket of an agent like the one at socket, but which cannot
// verify a binding to any of hostKeys, as if it did not know their type.
func rejecting(t *testing.T, socket string, hostKeys []ssh.PublicKey) string {
	return serve(t, "unix", func(c net.Conn) {
		upstream := must(net.Dial("unix", socket))
		defer upstream.Close()
		_ = agent.ServeAgent(rejectingAgent{agent.NewClient(upstream), hostKeys}, c)
	})
}

type rejectingAgent struct {
	agent.ExtendedAgent
	hostKeys []ssh.PublicKey
}

func (a rejectingAgent) Extension(name string, contents []byte) ([]byte, error) {
	for _, key := range a.hostKeys {
		if bytes.Contains(contents, key.Marshal()) {
			return nil, agent.ErrExtensionUnsupported
		}
	}
	return a.ExtendedAgent.Extension(name, contents)
}
