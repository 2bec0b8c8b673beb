//go:build unix

package sshtransport

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/inhaul/inhaul/internal/openssh/sshconfig"
	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
)

func withOptions(host inventory.Host, options ...string) inventory.Host {
	for _, option := range options {
		host.SSHArgs += " " + sshconfig.JoinArgs([]string{"-o", option})
	}
	return host
}

func TestProxyUseFdpass(t *testing.T) {
	lab.Need(t, "nc.openbsd", "bash")
	if !lab.Isolate(t, lab.Isolation{}) {
		return
	}
	s := lab.StartScripted(t, lab.Script{})
	link := lab.StartProxy(t, s.Addr())
	tr := trusting(t, &s.Endpoint, link.Addr())
	passing := func(script string) inventory.Host {
		return withOptions(proxied(t, s.HostAt("web", link.Addr()), script), "ProxyUseFdpass=yes")
	}

	c := connect(t, tr, passing("exec nc.openbsd -F $1 $2"))
	lab.Local(t).WaitNoProcesses(t)
	output(t, c, "true")
	link.Freeze()
	check(t, c.Close()) // which has to interrupt a Read of the descriptor

	wantError(t, dialErr(t, tr, passing("sleep 100 & echo no such machine >&2; exit 7"), patience),
		"unreachable/dial/not-started", "passed no descriptor", "status 7 and said: no such machine")
	wantError(t, dialErr(t, tr, passing(relay), patience), "unreachable/dial/not-started", "passed no descriptor (ProxyUseFdpass)")
	wantError(t, dialErr(t, tr, passing("echo booting >&2; sleep 100"), 2*brief), "timeout/dial/not-started", "still running and said: booting")
	if left := must(lab.Local(t).Processes()); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestKnownHostsCommand(t *testing.T) {
	lab.Need(t, "ssh")
	if !lab.Isolate(t, lab.Isolation{}) {
		return
	}
	s := lab.StartScripted(t, lab.Script{})
	tr := newTransport(t)
	asking := func(script string) inventory.Host {
		return withOptions(s.Host("web"), "KnownHostsCommand=/bin/sh "+writeFile(t, "script", script)+" %I %H '%t %f' %K %h:%p")
	}
	printing := func(lines string) string { return "cat <<'END'\n" + lines + "END\n" }

	t.Run("is given what ssh gives it", func(t *testing.T) {
		// For ORDER, some releases of ssh leave the port out of %H.
		log := filepath.Join(t.TempDir(), "log")
		host := asking(`[ $1 = HOSTNAME ] || set -- $1 "$3" $4 $5; printf '<%s>' "$@" >>` + log + "; echo >>" + log + "\n" + printing(s.KnownHostsLines()))
		connect(t, tr, host)
		ours := string(must(os.ReadFile(log)))
		check(t, os.Remove(log))
		args := append(must(sshconfig.SplitArgs(host.SSHArgs)), "-F", "none", "-o", "BatchMode=yes", "-o", "UserKnownHostsFile=/dev/null",
			"-o", "GlobalKnownHostsFile=/dev/null", "-i", s.KeyFile, "ssh://"+s.User+"@"+s.Addr(), "true")
		said, err := exec.CommandContext(t.Context(), "ssh", args...).CombinedOutput()
		if theirs := string(must(os.ReadFile(log))); err != nil || ours != theirs || strings.Count(ours, "\n") != 2 {
			t.Errorf("we ran\n%sand ssh ran\n%s%v %s", ours, theirs, err, said)
		}
	})
	t.Run("orders the key types", func(t *testing.T) {
		connect(t, tr, asking(printing("["+s.Address+"]:"+strconv.Itoa(s.Port)+" "+publicLine(s.HostKeys[1]))))
	})
	t.Run("adds to the files", func(t *testing.T) {
		known := trusting(t, &s.Endpoint)
		connect(t, known, asking("true"))
		revoked := "@revoked * " + publicLine(s.HostKeys[0])
		wantError(t, dialErr(t, known, asking(printing(revoked)), patience), distrusted, "revoked", "KnownHostsCommand:1")
		wantError(t, dialErr(t, tr, asking("true"), patience), distrusted, "not known", "searched KnownHostsCommand")
	})
	t.Run("must succeed", func(t *testing.T) {
		lax := withOptions(asking("[ $1 = ORDER ] || { echo no database >&2; exit 3; }"), "StrictHostKeyChecking=no")
		wantError(t, dialErr(t, tr, lax, patience), distrusted, "exit status 3", "no database")
		wantError(t, dialErr(t, tr, asking("exit 3"), patience), "config//not-started", "KnownHostsCommand: exit status 3")
	})
	t.Run("is under the connect limit", func(t *testing.T) {
		wantError(t, dialErr(t, tr, asking("sleep 100"), brief), "timeout/dial/not-started", "KnownHostsCommand")
		wantError(t, dialErr(t, tr, asking("[ $1 = ORDER ] || sleep 100"), 4*brief), "timeout/handshake/not-started", "the check of the host key")
		lab.Local(t).WaitNoProcesses(t)
	})
	t.Run("is a local program", func(t *testing.T) {
		ran := filepath.Join(t.TempDir(), "ran")
		wantError(t, dialErr(t, newTransport(t, WithoutLocalPrograms()), asking("touch "+ran), patience), "config//not-started", "WithoutLocalPrograms")
		if _, err := os.Stat(ran); err == nil {
			t.Error("it ran")
		}
	})
}

func TestAKeyRevocationList(t *testing.T) {
	s := lab.StartScripted(t, lab.Script{})
	tr, krl := trusting(t, &s.Endpoint), filepath.Join(t.TempDir(), "krl")
	host := withOptions(s.Host("web"), "RevokedHostKeys="+krl)
	runTool(t, "ssh-keygen", "-k", "-f", krl, writeFile(t, "other.pub", publicLine(newKey().PublicKey())))
	connect(t, tr, host)
	runTool(t, "ssh-keygen", "-k", "-u", "-f", krl, writeFile(t, "host.pub", publicLine(s.HostKeys[0])))
	wantError(t, dialErr(t, tr, host, patience), distrusted, "revoked", krl)
}
