package runner_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// A jobLab is a real host, and a client that keeps its jobs in ~/jobs.
type jobLab struct {
	*lab.Server
	t    *testing.T
	r    *runner.Client
	host inventory.Host
}

func startJobLab(t *testing.T, o lab.Options, opts ...runner.Option) *jobLab {
	t.Helper()
	s := lab.Start(t, o)
	return &jobLab{Server: s, t: t, r: sshClient(t, s.KnownHosts(t), append(opts, runner.WithGrace(time.Second))...), host: s.Host("db1")}
}

func (l *jobLab) job(id string, opts ...runner.JobOption) *runner.JobHandle {
	return runner.Job(l.r, l.host, id, append([]runner.JobOption{runner.WithJobDir("jobs")}, opts...)...)
}

// file returns the text of a file in the home directory, or nothing.
func (l *jobLab) file(name string) string {
	data, _ := os.ReadFile(filepath.Join(l.Home(), name))
	return string(data)
}

func (l *jobLab) touch(name string) {
	if err := os.WriteFile(filepath.Join(l.Home(), name), nil, 0o644); err != nil {
		l.t.Error(err)
	}
}

// jobContext bounds a call that would otherwise wait for a job as long as it takes.
func jobContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	t.Cleanup(cancel)
	return ctx
}

type jobWriter func(p []byte) (int, error)

func (w jobWriter) Write(p []byte) (int, error) { return w(p) }

func numberLines(from, to int) string {
	var b strings.Builder
	for i := from; i <= to; i++ {
		fmt.Fprintln(&b, i)
	}
	return b.String()
}

func TestJobRunsOnceWhoeverRacesAndGivesUp(t *testing.T) {
	t.Parallel()
	l, rng := startJobLab(t, lab.Options{}), rand.New(rand.NewPCG(1, 2))
	rivals := []*runner.Client{l.r, sshClient(t, l.KnownHosts(t)), sshClient(t, l.KnownHosts(t))}
	for _, r := range rivals {
		mustRun(t, r, l.host, runner.Shell("true"))
	}
	begin := time.Now()
	startJob(t, l.job("pace"), runner.Shell("true"))
	pace := time.Since(begin)

	for round := range 6 {
		id := fmt.Sprint("race-", round)
		cmd := runner.Shell("echo ran >>" + id)
		var (
			racing  sync.WaitGroup
			created atomic.Int32
		)
		for _, r := range rivals {
			giveUp := time.Duration(rng.Int64N(int64(3 * pace)))
			racing.Go(func() {
				job := runner.Job(r, l.host, id, runner.WithJobDir("jobs"))
				ctx, cancel := context.WithTimeout(t.Context(), giveUp)
				defer cancel()
				st, err := job.Start(ctx, cmd)
				if err != nil && ctx.Err() != nil {
					st, err = job.Start(t.Context(), cmd)
				}
				if err != nil {
					t.Errorf("%s: %v", id, err)
				} else if st.Created {
					created.Add(1)
				}
			})
		}
		racing.Wait()
		if _, err := l.job(id).Wait(jobContext(t)); err != nil || l.file(id) != "ran\n" || created.Load() > 1 {
			t.Errorf("%s: created %d times, with the runs %q and the outcome %v", id, created.Load(), l.file(id), err)
		}
	}
	l.wantNothingLeft(rivals...)
}

// wantNothingLeft waits until the host has no process. Kept sessions would count.
func (l *jobLab) wantNothingLeft(clients ...*runner.Client) {
	l.t.Helper()
	for _, r := range append(clients, l.r) {
		r.Reset()
	}
	l.WaitNoProcesses(l.t)
}

func TestJobConflictsWithARivalCommand(t *testing.T) {
	t.Parallel()
	l := startJobLab(t, lab.Options{})
	errs := make(chan error)
	for _, name := range []string{"a", "b"} {
		go func() {
			_, err := l.job("j").Start(t.Context(), runner.Shell("echo "+name+" >>runs"))
			errs <- err
		}()
	}
	first, second := <-errs, <-errs
	if first != nil && second != nil {
		t.Fatalf("neither started: %v; %v", first, second)
	}
	wantError(t, errors.Join(first, second), "conflict/command/not-started", "another command")
	if _, err := l.job("j").Wait(jobContext(t)); err != nil || len(l.file("runs")) != 2 {
		t.Errorf("the runs are %q, and the outcome %v", l.file("runs"), err)
	}
}

func TestJobOutputComesOnceOverABadLink(t *testing.T) {
	t.Parallel()
	l := startJobLab(t, lab.Options{})
	link := lab.StartProxy(t, l.Addr())
	l.r = sshClient(t, l.KnownHosts(t, link.Addr()), runner.WithLostAfter(2*time.Second), runner.WithConnectTimeout(2*time.Second))
	l.host = l.HostAt("db1", link.Addr())

	// Each fault strikes in the middle of the output. The last outlasts the job.
	var faults sync.WaitGroup
	faults.Go(func() {
		for _, fault := range []func(){link.Cut, link.Reset, link.Freeze, link.FreezeAll} {
			select {
			case <-link.After(lab.ToClient, 150_001, fault):
			case <-t.Context().Done():
				return
			}
		}
		l.touch("go-on")
		for before := link.Stats().Total; t.Context().Err() == nil && (link.Stats().Total < before+1 || l.file("jobs/j.job/outcome") == ""); {
			time.Sleep(10 * time.Millisecond)
		}
		link.Thaw()
	})
	t.Cleanup(faults.Wait)

	var stdout, stderr strings.Builder
	_, err := l.job("j").Run(jobContext(t), runner.Command{
		Shell:  `echo ran >>runs; seq 150000; until [ -e go-on ]; do sleep 0.05; done; seq 150001 150100; echo bad >&2; exit 42`,
		Stdout: &stdout, Stderr: &stderr,
	})
	if e := wantError(t, err, "exit/command/exited", "bad"); e.ExitCode != 42 || l.file("runs") != "ran\n" {
		t.Errorf("the exit code is %d, after the runs %q", e.ExitCode, l.file("runs"))
	}
	if want := numberLines(1, 150100); stdout.String() != want || stderr.String() != "bad\n" {
		t.Errorf("stdout has %d bytes, want %d; stderr is %q", stdout.Len(), len(want), stderr.String())
	}
}

func TestJobRestartsTheFirewall(t *testing.T) {
	t.Parallel()
	lab.Need(t, "nft")
	l := startJobLab(t, lab.Options{Network: true, Sudo: lab.SudoNoPassword}, runner.WithLostAfter(2*time.Second))
	l.host.Become.Enabled = true

	// The new rules let new connections in, and drop those that they never saw begin.
	const rules = `table inet test {
		set known { type inet_service; flags dynamic; }
		chain input {
			type filter hook input priority 0;
			tcp flags & (syn | ack) == syn add @known { tcp sport } accept
			tcp sport @known accept
			meta l4proto tcp counter drop
		}
	}`
	var stdout strings.Builder
	job := l.job("firewall")
	res, err := job.Run(jobContext(t), runner.Command{
		Shell: `echo before; until [ -e /home/lab/heard ]; do sleep 0.05; done; nft -f - && echo after; exit 5`,
		Stdin: strings.NewReader(rules + "\n"),
		Stdout: jobWriter(func(p []byte) (int, error) {
			l.touch("heard")
			return stdout.Write(p)
		}),
	})
	wantError(t, err, "exit/command/exited", "exit status 5")
	if stdout.String() != "before\nafter\n" || len(res.Stderr) > 0 {
		t.Errorf("stdout is %q and stderr %q", stdout.String(), res.Stderr)
	}
	if table := l.MustRun(t, "nft list table inet test"); strings.Contains(table, "packets 0 ") || l.r.Stats().Dials < 2 {
		t.Errorf("the flow was not dropped: %d dials, with the rules\n%s", l.r.Stats().Dials, table)
	}
	wantJobState(t, job, transport.JobAbsent)
}

func TestJobStartsOnceItsServerIsBack(t *testing.T) {
	t.Parallel()
	refused := make(chan error, 1000)
	l := startJobLab(t, lab.Options{}, runner.WithHooks(runner.Hooks{Retry: func(e runner.Event) { refused <- e.Err }}))
	if err := l.Stop(); err != nil {
		t.Fatal(err)
	}
	cmd := runner.Command{Shell: "echo ran >>runs", Limits: runner.Limits{WaitForHost: 300 * time.Millisecond}}
	_, err := l.job("j").Start(t.Context(), cmd)
	wantError(t, err, "timeout/dial/not-started", "not reached within 300ms")

	restarted := make(chan error)
	go func() {
		wantError(t, <-refused, "unreachable/dial/not-started", "refused")
		<-refused
		<-refused
		restarted <- l.Restart()
	}()
	cmd.Limits.WaitForHost = patience
	_, err = l.job("j").Run(jobContext(t), cmd)
	if err = errors.Join(err, <-restarted); err != nil || l.file("runs") != "ran\n" {
		t.Errorf("the runs are %q: %v", l.file("runs"), err)
	}
}
