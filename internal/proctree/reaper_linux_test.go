package proctree

import (
	"os"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// asHeir runs f in a program that inherits orphans, of each kind, and then looks for zombies.
func asHeir(t *testing.T, f func(*testing.T, *Reaper)) {
	for name, pid1 := range map[string]bool{"pid1": true, "subreaper": false} {
		t.Run(name, func(t *testing.T) {
			if !Isolate(t, pid1) {
				return
			}
			if !pid1 {
				if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
					t.Fatal(err)
				}
			}
			var reaper Reaper
			f(t, &reaper)
			if l := listProcesses(); len(l.children[os.Getpid()]) > 0 || len(reaper.families) > 0 {
				t.Errorf("children left: %+v; families left: %d", l.children[os.Getpid()], len(reaper.families))
			}
		})
	}
}

func waitDead(t *testing.T, procs ...process) {
	t.Helper()
	for _, p := range procs {
		eventually(t, "it dies", func() bool { return !p.stillRuns() })
	}
}

func TestKillLeavesNoZombie(t *testing.T) {
	asHeir(t, func(t *testing.T, r *Reaper) {
		tree, _, _ := start(t, sh(stubborn), 6, WithReaper(r))
		tree.Kill(0)
	})
}

func TestDaemonsAreReapedOnceDead(t *testing.T) {
	asHeir(t, func(t *testing.T, r *Reaper) {
		script := `(true &); env -i ` + sleeper + ` & setsid sh -c 'sh -c "echo \$\$; exec sleep 60" &' &`
		tree, _, daemons := start(t, sh(script), 2, WithReaper(r))
		<-tree.Exited()
		tree.Release()
		for _, p := range daemons {
			if !p.stillRuns() {
				t.Errorf("%+v is dead", p)
			}
			p.signal(syscall.SIGKILL)
		}
		waitDead(t, daemons...)
		eventually(t, "all are reaped", func() bool { r.Sweep(); return len(r.families) == 0 })
	})
}

func TestAdoptedZombiesAreReaped(t *testing.T) {
	asHeir(t, func(t *testing.T, r *Reaper) {
		script := `(setsid sh -c 'sleep 60 & echo $!; echo $$' &); (setsid ` + sleeper + ` >&2 &)`
		tree, pipes, procs := start(t, sh(script), 2, WithReaper(r))
		loner := readPids(t, pipes.Stderr, 1)[0]
		<-tree.Exited()
		procs[0].signal(syscall.SIGKILL)
		loner.signal(syscall.SIGKILL)
		waitDead(t, procs[0], procs[1], loner)
		tree.Adopt(procs[0].session, loner.pid)
		tree.Release()
	})
}

func TestOtherChildrenKeepTheirStatus(t *testing.T) {
	asHeir(t, func(t *testing.T, r *Reaper) {
		tree, _, _ := start(t, sh(stubborn), 6, WithReaper(r))
		plain, leader := sh("exit 5"), sh("exit 5")
		leader.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		if err, err2 := plain.Start(), leader.Start(); err != nil || err2 != nil {
			t.Fatal(err, err2)
		}
		p, _ := readProcess(plain.Process.Pid)
		q, _ := readProcess(leader.Process.Pid)
		waitDead(t, p, q)
		tree.Adopt(p.session, p.pid, tree.Pid(), 1, 0, -1)
		tree.Kill(0)
		_, _ = plain.Wait(), leader.Wait()
		if a, b := plain.ProcessState.ExitCode(), leader.ProcessState.ExitCode(); a != 5 || b != 5 || tree.ExitCode() != 137 {
			t.Errorf("exit codes %d, %d and %d", a, b, tree.ExitCode())
		}
	})
}

func TestManyTreesShareAReaper(t *testing.T) {
	asHeir(t, func(t *testing.T, r *Reaper) {
		var wg sync.WaitGroup
		for range 30 {
			wg.Go(func() {
				if res, err := Output(t.Context(), sh("(sleep 0.02 &); (true &); exit 4"), 10, WithReaper(r)); err != nil || res.ExitCode != 4 {
					t.Errorf("exit code %d, %v", res.ExitCode, err)
				}
			})
		}
		wg.Wait()
		eventually(t, "all are reaped", func() bool { r.Sweep(); return len(r.families) == 0 })
	})
}
