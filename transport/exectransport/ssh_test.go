//go:build unix

package exectransport_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport/exectransport"
)

// sshFlags keeps ssh from the files and the agent of whoever runs the tests.
func sshFlags(knownHosts string, more ...string) []string {
	return slices.Concat(more, []string{
		"-F", "/dev/null", "-o", "UserKnownHostsFile=" + knownHosts, "-o", "GlobalKnownHostsFile=/dev/null",
		"-o", "IdentitiesOnly=yes", "-o", "IdentityAgent=none", "-o", "IdentityFile=none",
		"-o", "KexAlgorithms=curve25519-sha256", // the quickest
	})
}

func sshClient(t *testing.T, flags []string, opts ...runner.Option) *runner.Client {
	return newClient(t, append(opts, runner.WithTransport(exectransport.New(exectransport.SSH("", flags...))))...)
}

func TestTheSystemsSSHConforms(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{})
	conforms(t, exectransport.SSH("", sshFlags(s.KnownHosts(t))...), s.Host("web"))
	s.WaitNoProcesses(t)
}

func TestTheSystemsSSH(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{Password: "secret", Sudo: lab.SudoPassword})
	link := lab.StartProxy(t, s.Addr())
	flags, host, pt := sshFlags(s.KnownHosts(t, link.Addr())), s.HostAt("web", link.Addr()), table{s.ProcessTable}
	r := sshClient(t, flags)

	t.Run("failures keep their kinds, and nothing prompts", func(t *testing.T) {
		change := func(fn func(*inventory.Host)) inventory.Host { h := host; fn(&h); return h }
		for words, tc := range map[string]struct {
			host    inventory.Host
			outcome string
		}{
			"Permission denied":        {change(func(h *inventory.Host) { h.KeyFile = "" }), "auth"},
			"verification failed":      {change(func(h *inventory.Host) { h.SSHArgs = "-o HostKeyAlias=stranger" }), "host-key"},
			"Connection refused":       {change(func(h *inventory.Host) { h.Address = "127.0.0.2" }), "unreachable"},
			"Bad configuration option": {change(func(h *inventory.Host) { h.SSHArgs = "-o Nonsense=1" }), "config"},
			"given a password":         {change(func(h *inventory.Host) { h.Password = inventory.NewSecret("secret") }), "config"},
			"read as an option":        {change(func(h *inventory.Host) { h.Address = "-oProxyCommand=id" }), "config"},
		} {
			_, err := r.Run(t.Context(), tc.host, runner.Command{Shell: "true", PTY: tc.outcome == "auth"})
			wantError(t, err, tc.outcome+"/not-started", words)
		}
	})
	t.Run("many commands at once stay under MaxStartups", func(t *testing.T) {
		var running sync.WaitGroup
		for range 32 {
			running.Go(func() { wantOutput(t, r, host, runner.Shell("echo hi"), "hi\n") })
		}
		running.Wait()
	})
	t.Run("become, and exit 255", func(t *testing.T) {
		root := host
		root.Become = inventory.Become{Enabled: true, Password: inventory.NewSecret("secret")}
		wantOutput(t, r, root, runner.Shell("id -un"), "root\n")
		_, err := r.Run(t.Context(), host, runner.Shell("exit 255"))
		wantError(t, err, "exit/exited", "exit status 255")
	})
	t.Run("a ControlMaster outlives it, and no identity uses one", func(t *testing.T) {
		socket := filepath.Join(os.TempDir(), fmt.Sprint("inhaul-master-", os.Getpid()))
		sharing := sshClient(t, append([]string{"-o", "ControlMaster=auto", "-o", "ControlPersist=30", "-o", "ControlPath=" + socket}, flags...))
		wantOutput(t, sharing, host, runner.Shell("true"), "")
		sharing.Reset()
		keyless := host
		keyless.KeyFile = ""
		wantOutput(t, sharing, keyless, runner.Shell("echo shared"), "shared\n")
		keyless.Identity = "tenant"
		_, err := sharing.Run(t.Context(), keyless, runner.Shell("true"))
		wantError(t, err, "auth/not-started")
	})
	t.Run("the controller is killed", func(t *testing.T) { pt.killController(t, controller{host, flags}) })
	for _, fault := range []string{"cut", "silent"} {
		t.Run("the link is "+fault, func(t *testing.T) {
			p := pt.start(t, sshClient(t, flags, runner.WithLostAfter(4*time.Second)), host)
			map[string]func(){"cut": link.Cut, "silent": link.Freeze}[fault]() // the cut also ends the ControlMaster
			_, err := p.Wait()
			wantError(t, err, "lost/unknown")
			pt.await(t, 0)
		})
	}
}

// ssh passes on an exit status that has reached it, even if the output then breaks off.
func TestARawCommandsOutputIsOpenIfItsLinkIsCutAfterTheStatus(t *testing.T) {
	t.Parallel()
	const linkIsCut, moreWords = "cut", "-oLogLevel=VERBOSE"
	s := lab.StartScripted(t, lab.Script{Handler: func(line string, ch ssh.Channel) int {
		_, _ = ch.SendRequest("exit-status", false, []byte{0, 0, 0, 0})
		_, _ = ch.Write([]byte("half"))
		if line != linkIsCut {
			_ = ch.Close()
		}
		return lab.NoExit
	}})
	link := lab.StartProxy(t, s.Addr())
	r, host := sshClient(t, sshFlags(s.KnownHosts(t, link.Addr()), moreWords)), s.HostAt("web", link.Addr())
	for _, line := range []string{"whole", linkIsCut} {
		cmd := runner.Command{Shell: line, Raw: true}
		if line == linkIsCut {
			cmd.Stdout = writerFunc(func(p []byte) (int, error) { link.Cut(); return len(p), nil })
		}
		if res, err := r.Run(t.Context(), host, cmd); err != nil || res.OutputOpen != (line == linkIsCut) {
			t.Errorf("%s: got %q and %q, open %v, error %v", line, res.Stdout, res.Stderr, res.OutputOpen, err)
		}
	}
}

// The command's call uses up most of the time that Close has, and ssh does not exit by itself.
func TestCloseEndsAnSSHWhoseLinkIsSilent(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{})
	var err error
	for range 5 { // a busy machine can use up the rest
		link := lab.StartProxy(t, s.Addr())
		r, failure := runner.New(runner.WithGrace(100*time.Millisecond), runner.WithTransport(exectransport.New(exectransport.SSH("", sshFlags(s.KnownHosts(t, link.Addr()))...))))
		lab.Check(t, failure)
		_, failure = runner.Start(t.Context(), r, s.HostAt("web", link.Addr()), runner.Shell("sleep 100"))
		lab.Check(t, failure)
		link.Freeze()
		if err = r.Close(); err == nil {
			return
		}
	}
	t.Error(err)
}

func TestAHungProxyCommandIsEndedWithItsSSH(t *testing.T) {
	t.Parallel()
	if !lab.Isolate(t, lab.Isolation{Unprivileged: true}) {
		return
	}
	r := sshClient(t, sshFlags("/dev/null", "-o", "ProxyCommand=sleep 1000"), runner.WithStartTimeout(time.Second))
	_, err := r.Run(t.Context(), inventory.Host{Name: "web"}, runner.Shell("true"))
	wantError(t, err, "timeout/not-started", "WithStartTimeout")
	lab.Check(t, r.Close())
	lab.Local(t).WaitNoProcesses(t)
}

// realm sets up a KDC on the port PORT, and leaves the user's tickets in /tmp/tickets.
const realm = `set -e
mkdir -p /tmp/kdc && cd /tmp/kdc
cat >/etc/krb5.conf <<EOF
[libdefaults]
default_realm = LAB
dns_canonicalize_hostname = false
dns_lookup_kdc = false
rdns = false
[realms]
LAB = {
	kdc = 127.0.0.1:PORT
	kdc_listen = 127.0.0.1:PORT
	kdc_tcp_listen = 127.0.0.1:PORT
	database_name = /tmp/kdc/principal
	key_stash_file = /tmp/kdc/stash
}
EOF
export KRB5_KDC_PROFILE=/etc/krb5.conf KRB5CCNAME=/tmp/tickets
kdb5_util create -s -P master
kadmin.local addprinc -pw ticket lab
kadmin.local addprinc -randkey host/127.0.0.1
kadmin.local ktadd host/127.0.0.1
krb5kdc </dev/null >/dev/null 2>&1
echo ticket | kinit lab
`

func TestAKerberosLogin(t *testing.T) {
	t.Parallel()
	lab.Need(t, "kdb5_util", "kadmin.local", "kinit")
	s := lab.Start(t, lab.Options{Config: []string{"GSSAPIAuthentication yes", "GSSAPIStrictAcceptorCheck no", "PubkeyAuthentication no"}})
	free, err := net.Listen("tcp", "127.0.0.1:0")
	lab.Check(t, err)
	lab.Check(t, free.Close())
	s.MustRun(t, strings.ReplaceAll(realm, "PORT", fmt.Sprint(free.Addr().(*net.TCPAddr).Port)))

	// A vendor's own ssh is such a wrapper too.
	host, dir := s.Host("web"), t.TempDir()
	host.KeyFile, host.Exec.Program = "", filepath.Join(dir, "ssh")
	for name, content := range map[string]string{
		"ssh":       fmt.Sprintf("#!/bin/sh\nKRB5_CONFIG=%s/krb5.conf KRB5CCNAME=%[1]s/tickets exec ssh \"$@\"\n", dir),
		"krb5.conf": s.MustRun(t, "cat /etc/krb5.conf"),
	} {
		lab.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o700))
	}
	r := sshClient(t, sshFlags(s.KnownHosts(t), "-o", "GSSAPIAuthentication=yes"))
	_, err = r.Run(t.Context(), host, runner.Shell("true"))
	wantError(t, err, "auth/not-started", "gssapi")

	lab.Check(t, os.WriteFile(filepath.Join(dir, "tickets"), []byte(s.MustRun(t, "cat /tmp/tickets")), 0o600))
	wantOutput(t, r, host, runner.Shell("id -un"), "lab\n")
	if log := s.Log(); !strings.Contains(log, "Accepted gssapi-with-mic for lab") {
		t.Errorf("the server's log is\n%s", log)
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
