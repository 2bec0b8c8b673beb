package proctree

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// CallerVar makes the test binary a caller that starts a child and waits to be killed.
const CallerVar = "PROCTREE_TEST_CALLER"

// Isolate and IsolateAsUser are lab.Isolate, set by TestMain: lab imports this
// package, so only the external test package can import lab.
var (
	Isolate       func(t *testing.T, pid1 bool) bool
	IsolateAsUser func(t *testing.T) bool // with sudo
)

func needSetsid(t *testing.T) {
	t.Helper()
	if _, err := exec.LookPath("setsid"); err != nil {
		t.Skip(err)
	}
}

func sh(script string) *exec.Cmd { return exec.Command("/bin/sh", "-c", script) }

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	if !pollUntil(time.Now().Add(20*time.Second), done) {
		t.Fatalf("still waiting until %s", what)
	}
}

// start runs cmd, which prints n pids, and returns those processes.
func start(t *testing.T, cmd *exec.Cmd, n int, opts ...Option) (*Tree, Pipes, []process) {
	t.Helper()
	tree, pipes, err := StartPiped(cmd, opts...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { tree.Kill(0); pipes.Close() })
	return tree, pipes, readPids(t, pipes.Stdout, n)
}

func readPids(t *testing.T, r io.Reader, n int) (procs []process) {
	t.Helper()
	for lines := bufio.NewScanner(r); len(procs) < n; {
		lines.Scan()
		pid, _ := strconv.Atoi(lines.Text())
		p, ok := readProcess(pid)
		if !ok {
			t.Fatalf("%q is not a process", lines.Text())
		}
		t.Cleanup(func() { p.signal(syscall.SIGKILL) })
		procs = append(procs, p)
	}
	return procs
}

// sleeper prints its pid once it is where the script put it.
const sleeper = `sh -c 'echo $$; exec sleep 60'`

// stubborn has six processes that ignore TERM, each tied to the tree in another way.
const stubborn = `trap '' TERM HUP
` + sleeper + ` &
(env -i ` + sleeper + ` &)
(setsid ` + sleeper + ` &)
env -i setsid ` + sleeper + ` &
setsid sh -c '(env -i sh -c "echo \$\$; exec sleep 60" &); exec sleep 60' &
echo $$; wait`

func TestKillEndsTheWholeTreeAndNoOther(t *testing.T) {
	needSetsid(t)
	tree, _, doomed := start(t, sh(stubborn), 6)
	_, _, twins := start(t, sh(stubborn), 6)
	if survivors := tree.Kill(50 * time.Millisecond); survivors != nil {
		t.Errorf("survivors: %v", survivors)
	}
	for i := range doomed {
		if doomed[i].stillRuns() || !twins[i].stillRuns() {
			t.Errorf("%+v runs: %v; its twin runs: %v", doomed[i], doomed[i].stillRuns(), twins[i].stillRuns())
		}
	}
	if tree.ExitCode() != 128+9 || !tree.Signaled() {
		t.Errorf("exit code %d", tree.ExitCode())
	}
}

func TestKillRemembersAChildWhoseParentDiesFirst(t *testing.T) {
	needSetsid(t)
	tree, _, procs := start(t, sh(`(trap '' TERM; exec env -i setsid `+sleeper+`) & wait`), 1)
	if survivors := tree.Kill(50 * time.Millisecond); survivors != nil || procs[0].stillRuns() {
		t.Errorf("survivors: %v; runs: %v", survivors, procs[0].stillRuns())
	}
}

func TestKillWaitsNoLongerThanNeeded(t *testing.T) {
	tree, pipes, procs := start(t, sh(`trap 'sleep 0.1; echo tidy >&2; exit 7' TERM; `+sleeper+` & wait`), 1)
	procs[0].signal(syscall.SIGSTOP)
	tree.Kill(time.Hour)
	if said, _ := io.ReadAll(pipes.Stderr); tree.ExitCode() != 7 || tree.Signaled() || !strings.Contains(string(said), "tidy") {
		t.Errorf("exit code %d, stderr %q", tree.ExitCode(), said)
	}
}

func TestKillOutrunsAForkingTree(t *testing.T) {
	if !Isolate(t, false) {
		return
	}
	tree, _, _ := start(t, sh(`trap '' TERM; for i in 1 2 3; do setsid sh -c 'echo $$; while :; do (setsid sleep 60 &); sleep 0.005; done' & done; wait`), 3)
	survivors := tree.Kill(100 * time.Millisecond)
	l := listProcesses()
	left := slices.DeleteFunc(l.all, func(p process) bool { return p.dead || p.pid <= tree.Pid() })
	if len(survivors)+len(left) > 0 {
		t.Errorf("survivors %v, left %+v", survivors, left)
	}
}

func TestKillReportsWhatItMayNotSignal(t *testing.T) {
	if !IsolateAsUser(t) {
		return
	}
	tree, _, procs := start(t, sh(`sudo -n sh -c 'trap "" TERM; echo $$; exec sleep 60' & wait`), 1)
	if survivors := tree.Kill(0); !slices.Contains(survivors, procs[0].pid) {
		t.Errorf("survivors %v lack %d", survivors, procs[0].pid)
	}
}

func TestKillByGroupAlone(t *testing.T) {
	if !Isolate(t, false) {
		return
	}
	// Without /proc, as on other systems.
	if err := syscall.Mount("none", "/proc", "tmpfs", 0, ""); err != nil {
		t.Skip(err)
	}
	defer func() { _ = syscall.Unmount("/proc", 0) }()
	tree, pipes, _ := start(t, sh(`trap '' TERM; sleep 60 & echo; wait`), 0)
	_, _ = pipes.Stdout.Read(make([]byte, 1))
	if survivors := tree.Kill(20 * time.Millisecond); tree.listed || survivors != nil {
		t.Errorf("listed %v, survivors %v", tree.listed, survivors)
	}
	if _, err := io.ReadAll(pipes.Stdout); err != nil || tree.ExitCode() != 137 {
		t.Errorf("%v, exit code %d", err, tree.ExitCode())
	}
}

func TestAReusedPidIsLeftAlone(t *testing.T) {
	_, _, procs := start(t, sh(sleeper), 1)
	earlier := procs[0]
	earlier.birth--
	earlier.signal(syscall.SIGKILL)
	f := &family{lister: new(lister), known: map[int]uint64{earlier.pid: earlier.birth}, sessions: map[int]uint64{earlier.session: 1}}
	if members := f.living(); len(members) > 0 || !procs[0].stillRuns() {
		t.Errorf("members %+v, runs %v", members, procs[0].stillRuns())
	}
}

func TestReleaseLeavesDaemonsAlive(t *testing.T) {
	var reaper Reaper
	tree, _, procs := start(t, sh(sleeper+` & exit 3`), 1, WithReaper(&reaper))
	<-tree.Exited()
	tree.Release()
	tree.Kill(0)
	if _, there := readProcess(tree.Pid()); there || tree.ExitCode() != 3 || !procs[0].stillRuns() {
		t.Errorf("child there: %v, exit code %d, daemon runs: %v", there, tree.ExitCode(), procs[0].stillRuns())
	}
	if !inheritsOrphans() && len(reaper.families) > 0 {
		t.Error("a program that inherits no orphans remembers some")
	}
}

func TestStartFailures(t *testing.T) {
	if _, _, err := StartPiped(exec.Command("/no/such/program")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("missing program: %v", err)
	}
	cmd := sh("true")
	cmd.Stdout = io.Discard
	if _, err := Start(cmd); err == nil {
		t.Error("a writer was accepted")
	}
}

func TestClosingPipesFreesBlockedCalls(t *testing.T) {
	_, pipes, _ := start(t, sh(sleeper), 1)
	errs := make(chan error)
	go func() { _, err := pipes.Stdout.Read(make([]byte, 1)); errs <- err }()
	go func() { _, err := pipes.Stdin.Write(make([]byte, 8<<20)); errs <- err }()
	time.AfterFunc(20*time.Millisecond, pipes.Close)
	for range 2 {
		if err := <-errs; !errors.Is(err, os.ErrClosed) {
			t.Errorf("got %v", err)
		}
	}
}

func TestDieWithCaller(t *testing.T) {
	for _, mode := range []string{"tied", "free"} {
		cmd := exec.Command(os.Args[0])
		cmd.Env = append(os.Environ(), CallerVar+"="+mode)
		caller, _, procs := start(t, cmd, 1)
		_ = cmd.Process.Kill()
		<-caller.Exited()
		if mode == "tied" {
			eventually(t, "the child dies", func() bool { return !procs[0].stillRuns() })
		} else if pollUntil(time.Now().Add(50*time.Millisecond), func() bool { return !procs[0].stillRuns() }) {
			t.Error("the child died with its caller, unasked")
		}
	}
}

func TestTheChildOutlivesTheThreadThatAskedForIt(t *testing.T) {
	var tree *Tree
	var err error
	var wg sync.WaitGroup
	wg.Go(func() {
		runtime.LockOSThread() // never unlocked, so the thread ends
		tree, err = Start(sh("exec sleep 60"), DieWithCaller())
	})
	if wg.Wait(); err != nil {
		t.Fatal(err)
	}
	for range 50 {
		wg.Go(runtime.LockOSThread)
	}
	wg.Wait()
	if tree.Kill(time.Minute); tree.ExitCode() != 128+15 {
		t.Errorf("exit code %d, want that of TERM", tree.ExitCode())
	}
}

func TestOutput(t *testing.T) {
	for name, tt := range map[string]struct {
		script         string
		stdout, stderr int
		code           int
		err            error
	}{
		"both streams and a code":   {"cat; echo ab; echo c >&2; exit 3", 3, 2, 3, nil},
		"exactly the limit":         {"head -c 200000 /dev/zero", 200000, 0, 0, nil},
		"endless stdout":            {"exec yes", 200000, 0, 128 + 15, ErrOutputLimit},
		"too much stderr":           {"head -c 900000 /dev/zero >&2", 0, 200000, 0, nil},
		"a child floods stderr too": {"yes >&2 & echo a", 2, -1, 0, nil},
	} {
		res, err := Output(t.Context(), sh(tt.script), 200000)
		if !errors.Is(err, tt.err) || len(res.Stdout) != tt.stdout || tt.stderr >= 0 && len(res.Stderr) != tt.stderr || res.ExitCode != tt.code {
			t.Errorf("%s: %d and %d bytes, code %d, %v", name, len(res.Stdout), len(res.Stderr), res.ExitCode, err)
		}
	}
}

func TestOutputReturnsWhileAChildHoldsThePipes(t *testing.T) {
	res, err := Output(t.Context(), sh("sleep 600 & printf $!"), 100)
	pid, _ := strconv.Atoi(string(res.Stdout))
	p, _ := readProcess(pid)
	defer p.signal(syscall.SIGKILL)
	if err != nil || !p.stillRuns() {
		t.Errorf("%v; %+v", err, p)
	}
}

func TestOutputKillsTheTreeWhenTheContextEnds(t *testing.T) {
	ready := t.TempDir() + "/ready"
	cause := errors.New("enough")
	ctx, cancel := context.WithCancelCause(t.Context())
	go func() {
		pollUntil(time.Now().Add(time.Minute), func() bool { _, err := os.Stat(ready); return err == nil })
		cancel(cause)
	}()
	res, err := Output(ctx, sh(`trap '' TERM; sleep 600 & printf $!; : >"`+ready+`"; wait`), 100)
	pid, _ := strconv.Atoi(string(res.Stdout))
	if p, there := readProcess(pid); !errors.Is(err, cause) || pid == 0 || there && !p.dead {
		t.Errorf("%v; stdout %q; %+v", err, res.Stdout, p)
	}
}

func FuzzParseStat(f *testing.F) {
	f.Add("sleep")
	f.Add("a) Z 1 1 1 (\n")
	f.Fuzz(func(t *testing.T, name string) {
		parseStat(1, []byte(name))
		got, ok := parseStat(9, []byte("9 ("+name+") S 2 3 4 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 555 0 0\n"))
		if want := (process{pid: 9, parent: 2, group: 3, session: 4, birth: 555}); !ok || got != want {
			t.Fatalf("got %+v", got)
		}
	})
}

func TestKillDoesNotClaimSuccessWithoutDescriptors(t *testing.T) {
	if !Isolate(t, false) {
		return
	}
	tree, _, procs := start(t, sh(`(trap '' TERM; exec `+sleeper+`) & wait`), 1)
	var limit syscall.Rlimit
	if err := errors.Join(syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit), syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max})); err != nil {
		t.Fatal(err)
	}
	survivors := tree.Kill(0)
	_ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
	if len(survivors) == 0 || procs[0].stillRuns() {
		t.Errorf("survivors %v; the group runs: %v", survivors, procs[0].stillRuns())
	}
}

func BenchmarkKill200AtOnce(b *testing.B) {
	for b.Loop() {
		b.StopTimer()
		var reaper Reaper
		var trees []*Tree
		for range 200 {
			tree, pipes, err := StartPiped(sh(`trap '' TERM; sleep 60 & echo; wait`), WithReaper(&reaper))
			if err != nil {
				b.Fatal(err)
			}
			_, _ = pipes.Stdout.Read(make([]byte, 1))
			pipes.Close()
			trees = append(trees, tree)
		}
		b.StartTimer()
		var wg sync.WaitGroup
		for _, tree := range trees {
			wg.Go(func() {
				if survivors := tree.Kill(0); survivors != nil {
					b.Errorf("survivors: %v", survivors)
				}
			})
		}
		wg.Wait()
	}
}
