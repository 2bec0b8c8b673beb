package sshtransport

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/inhaul/inhaul/internal/openssh/sshconfig"
	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
)

// proxied returns host behind a ProxyCommand that runs a bash script, with the
// address and port as its arguments.
func proxied(t *testing.T, host inventory.Host, script string) inventory.Host {
	host.SSHArgs = sshconfig.JoinArgs([]string{"-o", "ProxyCommand=bash " + writeFile(t, "proxy", script) + " %h %p"})
	return host
}

const relay = "exec 3<>/dev/tcp/$1/$2; cat <&3 & exec cat >&3"

func TestProxyCommand(t *testing.T) {
	lab.Need(t, "bash")
	if !lab.Isolate(t, lab.Isolation{}) {
		return
	}
	s := lab.StartScripted(t, lab.Script{})
	tr := trusting(t, &s.Endpoint)
	wantNoProcesses := func(t *testing.T) {
		if left := must(lab.Local(t).Processes()); len(left) > 0 {
			t.Errorf("left %v", left)
		}
	}
	const stubborn = "trap '' TERM HUP; setsid sleep 100 </dev/null >/dev/null &\n"

	t.Run("works", func(t *testing.T) {
		c := connect(t, tr, proxied(t, s.Host("web"), stubborn+relay))
		output(t, c, "true")
		check(t, c.Close())
		wantNoProcesses(t)
	})
	t.Run("hangs", func(t *testing.T) {
		host := proxied(t, s.Host("web"), stubborn+"echo waiting for a token >&2; sleep 101")
		wantError(t, dialErr(t, tr, host, 2*brief), "timeout/banner/not-started", "still running and said: waiting for a token")
		wantNoProcesses(t)
	})
	t.Run("dies", func(t *testing.T) {
		host := proxied(t, s.Host("web"), stubborn+"echo no route >&2; exit 7")
		wantError(t, dialErr(t, tr, host, patience), "unreachable/banner/not-started", "status 7 and said: no route")
		wantNoProcesses(t)
	})
	t.Run("dies while a child holds its output", func(t *testing.T) {
		host := proxied(t, s.Host("web"), "sleep 100 & echo no route >&2; exit 7")
		wantError(t, dialErr(t, tr, host, patience), "unreachable/banner/not-started", "status 7 and said: no route")
		wantNoProcesses(t)
	})
	t.Run("is one host's alone", func(t *testing.T) {
		other := lab.StartScripted(t, lab.Script{})
		// Both are at one address, where the proxy leads to another server with other keys.
		direct, hidden := s.Host("direct"), other.HostAt("hidden", s.Addr())
		hidden = proxied(t, hidden, fmt.Sprintf("set -- %s %d; %s", other.Address, other.Port, relay))
		tr := newTransport(t, WithPinnedKeys("direct", s.HostKeys...), WithPinnedKeys("hidden", other.HostKeys...))
		for _, host := range []inventory.Host{hidden, direct, hidden, direct} {
			output(t, connect(t, tr, host), host.Name)
		}
		if got := fmt.Sprint(other.Commands()); got != "[hidden hidden]" {
			t.Errorf("the hidden server ran %s", got)
		}
		if a, b := must(tr.Endpoint(t.Context(), direct)), must(tr.Endpoint(t.Context(), hidden)); a == b {
			t.Errorf("both endpoints are %s", a)
		}
	})
	t.Run("Match exec hangs", func(t *testing.T) {
		tr := newTransport(t, withConfig(t, "Match exec \"sleep 100\"\nPort 1"))
		wantError(t, dialErr(t, tr, s.Host("web"), brief), "timeout/dial/not-started", "config")
		wantNoProcesses(t)
	})
	t.Run("is refused", func(t *testing.T) {
		mark := filepath.Join(t.TempDir(), "ran")
		for _, config := range []string{"ProxyCommand touch %s", "Match exec \"touch %s\"\nPort 1"} {
			tr := newTransport(t, withConfig(t, config, mark), WithoutLocalPrograms())
			wantError(t, dialErr(t, tr, s.Host("web"), patience), "config//not-started", "WithoutLocalPrograms")
		}
		host := s.Host("web")
		host.User = "$(touch " + mark + ")"
		wantError(t, dialErr(t, newTransport(t, withConfig(t, "ProxyCommand echo %%r")), host, patience), "config//not-started")
		if _, err := os.Stat(mark); err == nil {
			t.Error("a program ran")
		}
	})
}
