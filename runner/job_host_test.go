package runner_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/localtransport"
)

// unrulyJob ignores TERM, and has an orphan in a session of its own.
const unrulyJob = `echo ran >>runs; trap '' TERM HUP; (setsid sleep 901 &); sleep 900 & wait`

// wrapperProcesses returns the shells that make up the jobs' wrappers.
func (l *jobLab) wrapperProcesses() []lab.Process {
	all, err := l.Processes()
	if err != nil {
		l.t.Fatal(err)
	}
	return slices.DeleteFunc(all, func(p lab.Process) bool { return len(p.Argv) < 4 || p.Argv[3] != "inhaul-job" })
}

func (l *jobLab) kill(pid int) {
	if err := l.Signal(pid, syscall.SIGKILL); err != nil {
		l.t.Fatal(err)
	}
}

func TestJobTimesOutWithNobodyWatching(t *testing.T) {
	t.Parallel()
	l := startJobLab(t, lab.Options{})
	startJob(t, l.job("total"), runner.Command{Shell: unrulyJob, Limits: runner.Limits{Command: 2 * time.Second}})
	startJob(t, l.job("idle"), runner.Command{
		Shell: `exec 3>"key-$TOKEN"; mkfifo pipe; echo waiting; exec cat pipe`,
		Env:   transport.Env{"TOKEN": "hunter2 [*]"}, Limits: runner.Limits{Idle: 2 * time.Second},
	})
	_ = l.r.Close()
	l.WaitNoProcesses(t)

	l.r = sshClient(t, l.KnownHosts(t))
	res, err := l.job("total").Wait(jobContext(t))
	wantError(t, err, "timeout/command/stopped", "still running after 2s")
	if d := res.Status.Diagnosis; res.Status.State != transport.JobTimedOut || d == nil || d.Kind != transport.BlockedOnSleep {
		t.Errorf("the status is %+v, with the diagnosis %+v", res.Status, d)
	}
	res, err = l.job("idle").Wait(jobContext(t))
	if e := wantError(t, err, "idle/command/stopped", "no output for 2s", "cat (pid"); e.Diagnosis == nil || e.Diagnosis.Kind != transport.BlockedOnPipe || string(res.Stdout) != "waiting\n" {
		t.Errorf("the diagnosis is %+v, and stdout %q", e.Diagnosis, res.Stdout)
	}
	if facts := l.file("jobs/idle.job/facts"); !strings.Contains(facts, "/home/lab/key-<redacted>\n") || strings.Contains(facts, "hunter2") {
		t.Errorf("the record has the facts\n%s", facts)
	}
}

func TestJobIsNotIdleWhileItPrints(t *testing.T) {
	t.Parallel()
	l := startJobLab(t, lab.Options{})
	const trickle = `i=0; while [ $((i += 1)) -le 20 ]; do echo x >&2; sleep 0.2; done; echo all; exec sleep 900`
	jobs := map[string]string{"kept": trickle, "discarded": "head -c 5000 /dev/zero >&2; " + trickle}
	for id, text := range jobs {
		startJob(t, l.job(id, runner.WithJobLogLimit(1)), runner.Command{Shell: text, Limits: runner.Limits{Idle: 2 * time.Second}})
	}
	for id := range jobs {
		res, err := l.job(id).Wait(jobContext(t))
		if wantError(t, err, "idle/command/stopped"); string(res.Stdout) != "all\n" || res.Truncated != (id == "discarded") {
			t.Errorf("%s: stdout is %q, and the status %+v", id, res.Stdout, res.Status)
		}
	}
	l.wantNothingLeft()
}

func TestJobLimitSurvivesItsTimerBeingKilled(t *testing.T) {
	t.Parallel()
	l := startJobLab(t, lab.Options{})
	begin := time.Now()
	startJob(t, l.job("j"), runner.Command{Shell: "sleep 900", Limits: runner.Limits{Command: 5 * time.Second}})
	l.kill(l.WaitProcess(t, "sleep 5").PID)
	_, err := l.job("j").Wait(jobContext(t))
	if wantError(t, err, "timeout/command/stopped"); time.Since(begin) < 5*time.Second {
		t.Errorf("the limit fired after %v", time.Since(begin))
	}
}

func TestJobIsLostForGood(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		strike func(l *jobLab, st runner.JobStatus)
		says   string
	}{
		"reboot": {func(l *jobLab, _ runner.JobStatus) {
			if err := l.Reboot(); err != nil {
				l.t.Fatal(err)
			}
		}, "rebooted"},
		"wrapper killed": {func(l *jobLab, st runner.JobStatus) {
			l.kill(st.PID)
			l.wantNothingLeft() // with nobody asking
		}, "wrapper was killed"},
		"all of the wrapper killed": {func(l *jobLab, _ runner.JobStatus) {
			shells := l.wrapperProcesses()
			const stop syscall.Signal = 19 // as on the lab's Linux; Windows has no name for it
			for _, sig := range []syscall.Signal{stop, syscall.SIGKILL} {
				for _, p := range shells {
					_ = l.Signal(p.PID, sig) // one may have ended with another
				}
			}
			l.kill(l.WaitProcess(l.t, "sleep 86400").PID)
		}, "wrapper was killed"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := startJobLab(t, lab.Options{})
			job := l.job("j")
			st := startJob(t, job, runner.Shell(unrulyJob))
			l.WaitProcess(t, "sleep 900")
			l.WaitProcess(t, "sleep 901")
			tc.strike(l, st)

			_, err := job.Wait(jobContext(t))
			wantError(t, err, "lost/command/unknown", tc.says)
			_, err = job.Run(jobContext(t), runner.Shell(unrulyJob))
			wantError(t, err, "lost/command/unknown", tc.says)
			if st, err := job.Stop(t.Context()); err != nil || st.State != transport.JobLost || l.file("runs") != "ran\n" {
				t.Errorf("Stop returned %+v, %v, after the runs %q", st, err, l.file("runs"))
			}
			if left := slices.Concat(l.Find(t, "sleep 900"), l.Find(t, "sleep 901")); len(left) > 0 {
				t.Errorf("after Stop these are left: %v", left)
			}
			l.wantNothingLeft()
		})
	}
}

func TestJobOutcomeSurvivesAReboot(t *testing.T) {
	t.Parallel()
	l := startJobLab(t, lab.Options{})
	job := runner.Job(l.r, l.host, "j") // in the default directory
	startJob(t, job, runner.Shell("echo done; exit 3"))
	_, _ = job.Wait(jobContext(t))
	if err := l.Reboot(); err != nil {
		t.Fatal(err)
	}
	res, err := job.Wait(jobContext(t))
	if wantError(t, err, "exit/command/exited", "exit status 3"); string(res.Stdout) != "done\n" {
		t.Errorf("stdout is %q", res.Stdout)
	}
	if open := l.MustRun(t, "find /home/lab/.inhaul -perm /077"); open != "" {
		t.Errorf("others have access to %s", open)
	}

	// Another machine with the same home has jobs of its own.
	l.MustRun(t, "echo 0123456789abcdef0123456789abcdef >/etc/machine-id")
	wantJobState(t, job, transport.JobAbsent)
}

func TestJobUnderBecome(t *testing.T) {
	t.Parallel()
	for name, sudo := range map[string]lab.Sudo{"password": lab.SudoPassword, "requiretty": lab.SudoRequireTTY} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := startJobLab(t, lab.Options{Sudo: sudo})
			l.host.Become.Password = inventory.NewSecret(lab.DefaultPassword)
			job := l.job("j", runner.WithJobUser("root"))
			startJob(t, job, runner.Command{Shell: "id -un; cat >&2; " + unrulyJob, Stdin: strings.NewReader("in\r\n")})
			l.r.Reset() // a terminal's hangup must not reach it
			if p := l.WaitProcess(t, "sleep 901"); p.UID != 0 {
				t.Errorf("the job runs as %d", p.UID)
			}
			wantJobState(t, l.job("j"), transport.JobAbsent)
			wantJobState(t, job, transport.JobRunning)
			if _, err := job.Stop(t.Context()); err != nil || len(l.Find(t, "sleep 901")) > 0 {
				t.Errorf("Stop returned %v, and left %v", err, l.Find(t, "sleep 901"))
			}
			res, err := job.Wait(jobContext(t))
			if wantError(t, err, "canceled/command/stopped"); string(res.Stdout) != "root\n" || string(res.Stderr) != "in\r\n" {
				t.Errorf("stdout is %q and stderr %q", res.Stdout, res.Stderr)
			}
			l.wantNothingLeft()
		})
	}
}

func TestJobInheritsNothingFromItsLaunch(t *testing.T) {
	t.Parallel()
	const (
		secret = "hunter2-hunter2"
		// Signals 1 to 31: glibc's posix_spawn, as in make, leaves 32 ignored, and lets no program undo that.
		ignored = `echo ignored $((0x$(sed -n 's/^SigIgn:.*\(........\)$/\1/p' /proc/self/status) & 0x7fffffff))`
		report  = ignored + `; umask; pwd; ls /proc/self/fd | xargs; env | grep -i '^inhaul' | cut -c 1-11`
	)
	for name, o := range map[string]lab.Options{
		"ignored signals": {LoginScript: "trap '' HUP INT; umask 027"},
		"busybox":         {BinSh: lab.Ash, LoginScript: "umask 027", Kind: lab.Dropbear},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := startJobLab(t, o)
			// Descriptors that the server itself leaks reach every command.
			descriptors := mustRun(t, l.r, l.host, runner.Shell("ls /proc/self/fd | xargs"))
			cmd := runner.Command{Shell: report + `; printf %s "$PATH" | wc -c; sleep 900`, Env: transport.Env{"TOKEN": secret, "PATH": "/usr/bin:/bin", "state": "x"}}
			startJob(t, l.job("j"), cmd)
			l.WaitProcess(t, "sleep 900")
			all, _ := l.Processes()
			if found := l.MustRun(t, "grep -rlD skip "+secret+" /home/lab /tmp; true"); found != "" || strings.Contains(fmt.Sprint(all), secret) {
				t.Errorf("the secret is in the files %q, or among %v", found, all)
			}
			var got strings.Builder
			want := "ignored 0\n0027\n/home/lab\n" + descriptors + "INHAUL_JOB_\n13\n"
			if _, err := l.job("j").Output(t.Context(), &runner.JobOutput{Stdout: &got, Stderr: &got}); err != nil || got.String() != want {
				t.Errorf("the job printed %q, %v; want %q", got.String(), err, want)
			}
		})
	}
}

func TestJobLeavesItsDaemon(t *testing.T) {
	t.Parallel()
	l := startJobLab(t, lab.Options{})
	res, err := l.job("j").Run(jobContext(t), runner.Shell(`(until [ -e go-on ]; do sleep 0.05; done; seq 100000; exec sleep 900) & echo started`))
	if err != nil || string(res.Stdout) != "started\n" {
		t.Fatalf("got %q, %v", res.Stdout, err)
	}
	l.touch("go-on")
	l.kill(l.WaitProcess(t, "sleep 900").PID)
	l.wantNothingLeft()
}

func TestJobOnASparseHost(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		lab.Options
		effect string
	}{
		"no setsid, bash": {lab.Options{Hide: []string{"setsid"}, BinSh: lab.Bash}, "stopped"},
		"no setsid, dash": {lab.Options{Hide: []string{"setsid"}}, "stopped"},
		"ps alone":        {lab.Options{Processes: lab.PsOnly}, "stopped"},
		"no proc, no ps":  {lab.Options{HideProc: true}, "unknown"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := startJobLab(t, tc.Options)
			job := l.job("j")
			startJob(t, job, runner.Shell("echo hello; sleep 900 & wait"))
			l.WaitProcess(t, "sleep 900")
			_ = l.r.Close()
			l.r = sshClient(t, l.KnownHosts(t))
			job = l.job("j")
			wantJobState(t, job, transport.JobRunning)
			if _, err := job.Stop(t.Context()); err != nil {
				t.Error(err)
			}
			res, err := job.Wait(jobContext(t))
			if wantError(t, err, "canceled/command/"+tc.effect); string(res.Stdout) != "hello\n" {
				t.Errorf("stdout is %q", res.Stdout)
			}
			l.wantNothingLeft()
		})
	}
}

func TestLocalJobLeavesPID1NoZombie(t *testing.T) {
	t.Parallel()
	if !lab.Isolate(t, lab.Isolation{PID1: true, Unprivileged: true}) {
		return
	}
	tr, here := localtransport.New(), inventory.Host{Name: "here"}
	r := newClient(t, runner.WithTransport(tr), runner.WithGrace(time.Second))
	if _, err := runner.Job(r, here, "short").Run(jobContext(t), runner.Shell("sleep 0.1")); err != nil {
		t.Fatal(err)
	}
	job := runner.Job(r, here, "long")
	startJob(t, job, runner.Command{Shell: unrulyJob, Dir: "/tmp"})
	lab.Local(t).WaitProcess(t, "sleep 901")
	if _, err := job.Stop(t.Context()); err != nil {
		t.Fatal(err)
	}
	_ = r.Close()
	lab.Local(t).WaitNoProcesses(t)
	_ = tr.Close()
	if zombies, err := lab.Local(t).Zombies(); err != nil || len(zombies) > 0 {
		t.Errorf("zombies: %v, %v", zombies, err)
	}
}
