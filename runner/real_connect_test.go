package runner_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport/sshtransport"
)

func TestAServerThatMisbehaves(t *testing.T) {
	t.Parallel()
	const limit = 2 * time.Second
	for name, tc := range map[string]struct {
		script  lab.Script
		outcome string
		says    []string
	}{
		"closes at once":           {lab.Script{Fault: lab.Hangup, Text: "You are not welcome\r\n"}, "unreachable/banner/not-started", []string{"You are not welcome"}},
		"sends no banner":          {lab.Script{Fault: lab.Mute}, "timeout/banner/not-started", []string{"no SSH banner within 2s (WithConnectTimeout)", "command not started"}},
		"stalls in key exchange":   {lab.Script{Fault: lab.StallHandshake}, "timeout/handshake/not-started", []string{"WithConnectTimeout"}},
		"never answers the login":  {lab.Script{Fault: lab.StallAuth}, "timeout/auth/not-started", []string{"WithConnectTimeout"}},
		"never opens the channel":  {lab.Script{Fault: lab.StallOpen}, "timeout/session/not-started", []string{"WithStartTimeout"}},
		"never answers the exec":   {lab.Script{Fault: lab.StallExec}, "timeout/session/not-started", []string{"WithStartTimeout"}},
		"has no sh and says so":    {lab.Script{Handler: saying("% Invalid input", 1)}, "protocol/shell/not-started", []string{"% Invalid input", "Raw"}},
		"has no sh, and exits 0":   {lab.Script{}, "protocol/shell/not-started", []string{"Raw"}},
		"closes with no exit code": {lab.Script{Fault: lab.CloseConnection}, "lost/shell/not-started", nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := lab.StartScripted(t, tc.script)
			c := site{host: s.Host("db3"), Client: sshClient(t, s.KnownHosts(t), runner.WithConnectTimeout(limit), runner.WithStartTimeout(limit))}
			err := c.start(t, runner.Shell("true")).wait(t, 2*limit)
			wantError(t, err, tc.outcome, append(tc.says, "db3: ")...)
			if timeout := strings.HasPrefix(tc.outcome, "timeout"); errors.Is(err, context.DeadlineExceeded) != timeout {
				t.Errorf("%v matches DeadlineExceeded: %v", err, !timeout)
			}
			if strings.HasPrefix(tc.outcome, "timeout/session") {
				wantError(t, c.start(t, runner.Shell("true")).wait(t, 2*limit), tc.outcome)
				if n := s.Connections(); n != 2 {
					t.Errorf("%d connections for two calls: the first was not to be used again", n)
				}
			}
		})
	}
}

func saying(text string, status int) func(string, ssh.Channel) int {
	return func(_ string, ch ssh.Channel) int {
		_, _ = fmt.Fprintln(ch, text)
		return status
	}
}

func TestAHostThatCannotBeDialed(t *testing.T) {
	t.Parallel()
	s := lab.StartScripted(t, lab.Script{})
	closed := lab.StartProxy(t, s.Addr())
	closed.Close()
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		switch host, _, _ := net.SplitHostPort(address); host {
		case "typo.invalid":
			return nil, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
		case "hole.invalid":
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return new(net.Dialer).DialContext(ctx, network, closed.Addr())
	}
	tr := sshTransport(t, s.KnownHosts(t), sshtransport.WithDialer(dial))
	for address, want := range map[string]struct {
		limit         time.Duration
		outcome, says string
	}{
		s.Address:      {time.Hour, "unreachable/dial/not-started", "refused"},
		"typo.invalid": {time.Hour, "unreachable/dial/not-started", "no such host"},
		"hole.invalid": {time.Second, "timeout/dial/not-started", "WithConnectTimeout"},
	} {
		c := site{host: s.Host("db"), Client: newClient(t, runner.WithTransport(tr), runner.WithConnectTimeout(want.limit))}
		c.host.Address = address
		wantError(t, c.start(t, runner.Shell("true")).wait(t, time.Second), want.outcome, want.says)
	}
}

func TestConnectionAttemptsAndRetriesShareOneBudget(t *testing.T) {
	for _, tc := range []struct {
		attempts    int
		waitForHost time.Duration
		took        time.Duration
	}{
		{3, 0, 2 * time.Second},
		{100, 0, 4500 * time.Millisecond},
		{3, 20 * time.Second, 20 * time.Second},
		{100, 20 * time.Second, 20 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			var dials atomic.Int32
			refuse := sshtransport.WithDialer(func(context.Context, string, string) (net.Conn, error) {
				dials.Add(1)
				return nil, syscall.ECONNREFUSED
			})
			c := newClient(t, runner.WithTransport(sshTransport(t, os.DevNull, refuse)),
				runner.WithConnectTimeout(4500*time.Millisecond), runner.WithWaitForHost(tc.waitForHost))
			began := time.Now()
			_, err := runner.Ping(t.Context(), c, inventory.Host{Name: "web", SSHArgs: fmt.Sprint("-o ConnectionAttempts=", tc.attempts)})
			if took := time.Since(began); err == nil || !strings.Contains(err.Error(), "refused") || took < tc.took || took > tc.took+time.Second {
				t.Errorf("%+v: after %v: %v", tc, took, err)
			}
			if n := int(dials.Load()); tc.waitForHost == 0 && n != min(tc.attempts, 5) {
				t.Errorf("%+v: %d dials", tc, n)
			}
		})
	}
}

func TestAHungProxyCommandIsQuotedAndEnded(t *testing.T) {
	t.Parallel()
	if !lab.Isolate(t, lab.Isolation{}) {
		return
	}
	c := sshClient(t, os.DevNull, runner.WithConnectTimeout(2*time.Second))
	host := inventory.Host{Name: "web", SSHArgs: `-o 'ProxyCommand=sh -c "echo need a token >&2; sleep 100"'`}
	_, err := runner.Ping(t.Context(), c, host)
	wantError(t, err, "timeout/banner/not-started", "web: connect: no SSH banner within 2s (WithConnectTimeout); ", "said: need a token")

	// One who waits for the host hears the same of each attempt.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	retried := runner.Hooks{Retry: func(runner.Event) { cancel() }}
	c = sshClient(t, os.DevNull, runner.WithConnectTimeout(2*time.Second), runner.WithWaitForHost(patience), runner.WithHooks(retried))
	_, err = runner.Ping(ctx, c, host)
	if err == nil || !strings.Contains(err.Error(), "last attempt: no SSH banner within 2s; the ProxyCommand was still running and said: need a token") {
		t.Errorf("got %v", err)
	}
	lab.Local(t).WaitNoProcesses(t)
}

func TestHostKeysOfARealServer(t *testing.T) {
	t.Parallel()
	s, stranger := lab.Start(t, lab.Options{}), lab.StartScripted(t, lab.Script{})
	run := func(lines string) (file string, err error) {
		file = t.TempDir() + "/known_hosts"
		if err := os.WriteFile(file, []byte("# hosts\n"+lines), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err = sshClient(t, file).Run(t.Context(), s.Host("web"), runner.Shell("true"))
		return file, err
	}
	fingerprint := ssh.FingerprintSHA256(s.HostKeys[0])

	file, err := run("")
	wantError(t, err, "host-key/handshake/not-started", file, "SHA256:")

	line := func(key ssh.PublicKey) string {
		return fmt.Sprintf("[%s]:%d %s", s.Address, s.Port, ssh.MarshalAuthorizedKey(key))
	}
	file, err = run(line(stranger.HostKeys[0]))
	wantError(t, err, "host-key/handshake/not-started", file+":2", fingerprint)

	if _, err = run(line(s.HostKeys[0])); err != nil || s.HostKeys[0].Type() != ssh.KeyAlgoED25519 {
		t.Errorf("a host known by its %s key alone: %v", s.HostKeys[0].Type(), err)
	}
}

func TestARefusedLoginIsNotRetried(t *testing.T) {
	t.Parallel()
	onEachServer(t, lab.Options{}, func(t *testing.T, s site) {
		s.host.KeyFile = lab.StartScripted(t, lab.Script{}).KeyFile
		_, err := s.run(runner.Shell("true"))
		wantError(t, err, "auth/auth/not-started", lab.User, s.host.KeyFile, "publickey")
		if n := s.link.Stats().Total; n != 1 {
			t.Errorf("%d connections", n)
		}
	}, runner.WithWaitForHost(time.Hour))
}

func TestManyColdConnectionsToOneEndpoint(t *testing.T) {
	t.Parallel()
	onEachServer(t, lab.Options{}, func(t *testing.T, s site) {
		s.link.SetRoundTrip(20 * time.Millisecond)
		var runs errgroup.Group
		for i := range 50 {
			host := s.host
			host.Name = fmt.Sprint("alias", i)
			runs.Go(func() error {
				_, err := runner.Ping(t.Context(), s, host)
				return err
			})
		}
		if err := runs.Wait(); err != nil {
			t.Error(err)
		}
	})
}

func TestDelegationUsesEachHostsOwnSettings(t *testing.T) {
	t.Parallel()
	lab.Need(t, "ssh")
	// Two hosts at one address: one is behind a ProxyCommand, as root, on a port of its own.
	front, hidden := lab.Start(t, lab.Options{}), lab.Start(t, lab.Options{RootLogin: true})
	front.MustRun(t, "echo front >/etc/role")
	hidden.MustRun(t, "echo hidden >/etc/role")
	dir := t.TempDir()
	knownHosts, proxied := dir+"/known_hosts", dir+"/proxied"
	proxy := fmt.Sprintf("sh -c 'echo >>%s; exec ssh -F none -i %s -o IdentityAgent=none -o UserKnownHostsFile=%s -o GlobalKnownHostsFile=/dev/null -p %d -W %%h:%%p %s@%s'",
		proxied, front.KeyFile, knownHosts, front.Port, front.User, front.Address)
	files := map[string]string{
		knownHosts: front.KnownHostsLines() + hidden.KnownHostsLines(),
		dir + "/hosts.yml": fmt.Sprintf(`
web:
  vars: {ansible_user: root, ansible_port: %d, ansible_ssh_private_key_file: %s, ansible_ssh_common_args: %q}
  hosts: {web1: {ansible_host: %s}}
balancers:
  hosts: {lb: {ansible_host: %s, ansible_port: %d, ansible_user: lab, ansible_ssh_private_key_file: %s}}
`, hidden.Port, hidden.KeyFile, `-o "ProxyCommand=`+proxy+`"`, hidden.Address, front.Address, front.Port, front.KeyFile),
	}
	for path, text := range files {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	inv, err := inventory.Load(t.Context(), []string{dir + "/hosts.yml"})
	if err != nil {
		t.Fatal(err)
	}
	selected, err := inv.Select("web")
	lb, ok := inv.Host("lb")
	if err != nil || len(selected) != 1 || !ok {
		t.Fatal(selected, ok, err)
	}
	want := map[string]string{"web1": "root hidden\n", "lb": "lab front\n"}
	for _, order := range [][]inventory.Host{{selected[0], lb, selected[0]}, {lb, selected[0], lb}} {
		c := sshClient(t, knownHosts)
		for _, host := range order {
			if got := mustRun(t, c, host, runner.Shell("echo $(id -un) $(cat /etc/role)")); got != want[host.Name] {
				t.Errorf("%s answered %q", host, got)
			}
		}
	}
	if uses, _ := os.ReadFile(proxied); len(uses) != 2 {
		t.Errorf("the ProxyCommand ran %d times, for two connections to web1", len(uses))
	}
}
