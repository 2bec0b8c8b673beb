package runner_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/runner"
)

func TestASilentLinkIsLostAndTheHostEndsTheTree(t *testing.T) {
	t.Parallel()
	onEachServer(t, lab.Options{}, func(t *testing.T, s site) {
		call := s.start(t, runner.Shell("echo >>runs;"+stubborn))
		s.waitCount(t, 1, stubbornMembers()...)
		s.link.Freeze()
		wantError(t, call.wait(t, 3*time.Second), "lost/command/unknown", "link silent for 3s (WithLostAfter); outcome unknown")
		s.WaitNoProcesses(t)
		if got := s.output(t, "wc -l <runs"); got != "1" {
			t.Errorf("it ran %s times", got)
		}
	}, runner.WithLostAfter(3*time.Second))
}

func TestASilentLinkUnderAFloodStillEndsTheTree(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{}, runner.WithLostAfter(3*time.Second))
	call := s.start(t, runner.Shell("trap '' TERM PIPE; yes & yes >&2"))
	s.waitCount(t, 2, "yes")
	s.link.Freeze()
	wantError(t, call.wait(t, 3*time.Second), "lost/command/unknown")
	s.WaitNoProcesses(t)
}

func TestTheHostEnforcesTheCommandLimitAlone(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{}, runner.WithCommandTimeout(3*time.Second))
	call := s.start(t, runner.Shell(stubborn))
	s.waitCount(t, 1, "sleep 1007")
	s.link.Freeze()
	wantError(t, call.wait(t, 3*time.Second), "timeout/command/unknown", "WithCommandTimeout")
	s.WaitNoProcesses(t)
}

func TestAClosedConnectionIsNeverSuccess(t *testing.T) {
	t.Parallel()
	onEachServer(t, lab.Options{}, func(t *testing.T, s site) {
		for _, cut := range []func(){s.link.Cut, s.link.Reset} {
			call := s.start(t, runner.Shell(stubborn))
			s.waitCount(t, 1, stubbornMembers()...)
			cut()
			wantError(t, call.wait(t, 0), "lost/command/unknown")
			s.WaitNoProcesses(t)
		}
	})
}

func TestLeaveRunningOutlivesTheLink(t *testing.T) {
	t.Parallel()
	onEachServer(t, lab.Options{}, func(t *testing.T, s site) {
		call := s.start(t, runner.Command{Shell: "until [ -e go ]; do echo waiting; sleep 0.1; done; sleep 1; echo still here; touch done", LeaveRunning: true})
		s.WaitProcess(t, "sleep 0.1")
		s.link.Cut()
		wantError(t, call.wait(t, 0), "lost/command/unknown")
		s.output(t, "touch go; until [ -e done ]; do sleep 0.05; done")
		s.wantNothingLeft(t)
	}, runner.WithCommandTimeout(patience))
}

func TestACommandRidesOutAPoorLink(t *testing.T) {
	t.Parallel()
	for name, trouble := range map[string]func(*lab.Proxy){
		"a middlebox drops quiet connections": func(link *lab.Proxy) { link.DropQuiet(4 * time.Second) },
		"the link pauses": func(link *lab.Proxy) {
			link.Freeze()
			time.Sleep(3 * time.Second)
			link.Thaw()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, lab.Options{}, runner.WithLostAfter(6*time.Second))
			call := s.start(t, runner.Shell("sleep 10; echo done")) // longer than one lease
			s.WaitProcess(t, "sleep 10")
			trouble(s.link)
			if err := call.wait(t, 10*time.Second); err != nil || string(call.res.Stdout) != "done\n" {
				t.Errorf("got %q, %v", call.res.Stdout, err)
			}
		})
	}
}

func TestADeadPooledConnectionIsReplacedUnseen(t *testing.T) {
	t.Parallel()
	onEachServer(t, lab.Options{}, func(t *testing.T, s site) {
		reboot := func() {
			if err := s.server.Reboot(); err != nil {
				t.Fatal(err)
			}
		}
		s.output(t, "echo >>runs")
		for i, kill := range []func(){reboot, s.link.Reset, s.link.Freeze} {
			kill()
			if got := s.output(t, "echo >>runs; wc -l <runs"); got != fmt.Sprint(i+2) {
				t.Errorf("%s runs after %d calls", got, i+2)
			}
		}
	})
}

func TestAConnectionThatExpiresAsItIsTaken(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{}, runner.WithMultiplex(runner.Multiplex{KeepIdle: 2 * time.Millisecond}))
	for i := range 20 {
		s.output(t, "echo >>runs")
		time.Sleep(time.Duration(i) * 200 * time.Microsecond)
	}
	if got := s.output(t, "wc -l <runs"); got != "20" {
		t.Errorf("%s runs", got)
	}
}

func TestMoreCommandsThanTheServerHasSessions(t *testing.T) {
	t.Parallel()
	for _, sessions := range []int{10, 2, 1} {
		t.Run(fmt.Sprint(sessions), func(t *testing.T) {
			t.Parallel()
			onEachServer(t, lab.Options{Config: []string{fmt.Sprint("MaxSessions ", sessions)}}, func(t *testing.T, s site) {
				var runs errgroup.Group
				for i := range 25 {
					runs.Go(func() error {
						_, err := s.run(runner.Command{Shell: "cat >>runs; sleep 0.1", Stdin: strings.NewReader(fmt.Sprintln(i))})
						return err
					})
				}
				if err := runs.Wait(); err != nil {
					t.Error(err)
				}
				if got := s.output(t, "echo $(wc -l <runs) $(sort -u runs | wc -l)"); got != "25 25" {
					t.Errorf("runs and distinct runs: %s", got)
				}

				// Each of these needs a second channel, and then a kill.
				fed := s.start(t, runner.Command{Shell: "head -c 1000000 >/dev/null; sleep 1001", Stdin: noise(4, 1<<60)})
				typed := s.start(t, runner.Command{Shell: "trap '' HUP; sleep 1002", PTY: true})
				s.waitCount(t, 1, "sleep 1001", "sleep 1002")
				wantError(t, fed.stop(t), "canceled/command/stopped")
				wantError(t, typed.stop(t), "canceled/command/stopped")
				s.wantNothingLeft(t)
			}, runner.WithMultiplex(runner.Multiplex{SessionsPerConn: 25}))
		})
	}
}

func TestOneCommandLeavesNothingToTheNext(t *testing.T) {
	t.Parallel()
	everywhere(t, lab.Options{}, func(t *testing.T, s site) {
		const state = `pwd; umask; ulimit -n; env | grep -v -e ^INHAUL_ -e ^SSH_ | sort | cksum; grep ^Sig[IB] /proc/self/status; ls /proc/self/fd; cat`
		want := s.output(t, state)
		for range 5 { // into a burst
			mustRun(t, s, s.host, runner.Command{
				Shell: "umask 077; ulimit -n 50; trap '' INT; read -r one", Dir: "/tmp", Stdin: strings.NewReader("one\ntwo\n"),
				Env: map[string]string{"PATH": "/nowhere", "LEFT": "over", "job": "x", "nonce": "y"},
			})
			if got := s.output(t, state); got != want {
				t.Fatalf("got\n%s\nwant\n%s", got, want)
			}
		}
	})
}

func TestWaitForHostCoversDropbearsSecondConnection(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{Kind: lab.Dropbear})
	link := lab.StartProxy(t, s.Addr())
	host := s.HostAt("web1", link.Addr())
	back := runner.Hooks{Retry: func(runner.Event) { link.Retarget(s.Addr()) }}
	c := sshClient(t, s.KnownHosts(t, link.Addr()), runner.WithWaitForHost(time.Minute), runner.WithHooks(back))

	ctx, cancel := context.WithCancel(t.Context())
	first := make(chan error)
	go func() {
		_, err := c.Run(ctx, host, runner.Exec("sleep", "100"))
		first <- err
	}()
	s.WaitProcess(t, "sleep 100")
	link.Retarget(lab.StartScripted(t, lab.Script{Fault: lab.Hangup}).Addr())
	if _, err := c.Run(t.Context(), host, runner.Exec("true")); err != nil {
		t.Error(err)
	}
	cancel()
	wantError(t, <-first, "canceled/command/stopped")
}

// The second command's lease ends the first one's timer while its own line is still arriving.
func TestALineSurvivesATimerThatEndsMeanwhile(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{BinSh: lab.Ash})
	link := lab.StartProxy(t, s.Addr())
	c, host := sshClient(t, s.KnownHosts(t, link.Addr())), s.HostAt("web", link.Addr())
	for range 2 { // so that the session is kept for long
		mustRun(t, c, host, runner.Shell("true"))
	}
	link.SetBandwidth(30_000)
	long := strings.Repeat("x", 10_000)
	cmd := runner.Command{Shell: "echo " + long, Limits: runner.Limits{Command: patience / 2}}
	if got := mustRun(t, c, host, cmd); got != long+"\n" {
		t.Errorf("got %d bytes", len(got))
	}
}
