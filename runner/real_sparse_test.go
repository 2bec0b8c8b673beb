package runner_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// These hosts are short of something that the supervisor would use.

func TestStoppedIsSaidOnlyOfATreeThatWasSeen(t *testing.T) {
	t.Parallel()
	for processes, want := range map[lab.Processes]transport.Effect{lab.PsOnly: transport.Stopped, lab.NoProcessTable: transport.Unknown} {
		t.Run(processes.String(), func(t *testing.T) {
			t.Parallel()
			s := newSite(t, lab.Options{BinSh: lab.Bash, Processes: processes}, runner.WithGrace(2*time.Second))
			call := s.start(t, runner.Shell("timeout 900 sleep 600; true"))
			s.WaitProcess(t, "sleep 600")
			if e := wantKind(t, call.stop(t), transport.ErrCanceled); e.Effect != want {
				t.Errorf("the effect is %v, want %v", e.Effect, want)
			}
			if want == transport.Stopped {
				s.wantCount(t, 0, "timeout 900 sleep 600", "sleep 600")
			}
		})
	}
}

func TestALoginThatIsShortOfDescriptorsOrProcesses(t *testing.T) {
	t.Parallel()
	for _, sh := range []lab.Shell{lab.Dash, lab.Bash} {
		for _, limit := range []string{"-n 11", "-n 12", "-n 13", "-n 14", "-n 20", "-u 8"} {
			t.Run(fmt.Sprint(sh, limit), func(t *testing.T) {
				t.Parallel()
				s := newSite(t, lab.Options{BinSh: sh, LoginScript: "ulimit " + limit})
				call := s.start(t, runner.Shell("echo hi; : >ran"))
				err := call.wait(t, 0)
				ran := s.server.MustRun(t, "ls /home/lab") != ""
				if err == nil && string(call.res.Stdout) == "hi\n" && ran {
					return
				}
				e := wantKind(t, err, transport.ErrProtocol)
				if text := strings.ToLower(err.Error()); e.Effect != transport.NotStarted || ran || !strings.Contains(text, "open files") && !strings.Contains(text, "fork") {
					t.Errorf("got %v; the command ran: %v", err, ran)
				}
			})
		}
	}
}

func TestAnExpiredPasswordIsQuoted(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{Config: []string{"UsePAM yes"}}, runner.WithStartTimeout(3*time.Second))
	s.server.MustRun(t, "sed -i 's/:20000:/:0:/' /etc/shadow")
	for _, pty := range []bool{false, true} {
		_, err := s.run(runner.Command{Shell: "true", PTY: pty})
		if err == nil || transport.ErrorOf(err).Effect != transport.NotStarted || !strings.Contains(err.Error(), "expired") {
			t.Errorf("PTY %v: got %v", pty, err)
		}
	}
}
