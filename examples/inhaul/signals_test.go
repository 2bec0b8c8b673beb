//go:build linux

package main

import (
	"bufio"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

// stubbornTree ignores TERM and HUP, and has a child in a session of its own.
const stubbornTree = `trap '' TERM HUP; setsid sleep 601 & sleep 600`

func awaitTree(t *testing.T, table lab.ProcessTable) {
	table.WaitProcess(t, "sleep 600")
	table.WaitProcess(t, "sleep 601")
}

func TestKillingTheProgramEndsTheRemoteTree(t *testing.T) {
	t.Parallel()
	lab.EachKind(t, lab.Options{}, func(t *testing.T, s *lab.Server) {
		p := loginTo(t, s, "a").command("run", "--grace", "100ms", "--", stubbornTree).start()
		awaitTree(t, s.ProcessTable)
		check(t, p.cmd.Process.Kill())
		s.WaitNoProcesses(t)
	})
}

func TestKillingTheProgramEndsTheLocalTree(t *testing.T) {
	t.Parallel()
	if !lab.Isolate(t, lab.Isolation{}) {
		return
	}
	p := newUser(t).command("run", "-l", "localhost", "--grace", "100ms", "--", stubbornTree).start()
	awaitTree(t, lab.Local(t))
	check(t, p.cmd.Process.Kill())
	lab.Local(t).WaitNoProcesses(t)
}

func TestASignalCancelsAndStillReportsEveryHost(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{})
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		p := loginTo(t, s, "a[1:3]").command("run", "--json", "-f", "1", "--grace", "100ms", "--", stubbornTree).start()
		awaitTree(t, s.ProcessTable)
		check(t, p.cmd.Process.Signal(signal))
		hosts := p.exits(exitInterrupted).byHost(3)
		equal(t, "in flight", hosts["a1"].outcome(), "canceled/command/stopped")
		equal(t, "waiting", hosts["a3"].outcome(), "canceled/queue/not-started")
		equal(t, "processes left", len(s.Find(t, "sleep 600"))+len(s.Find(t, "sleep 601")), 0)
	}
}

func TestOutputThatNobodyReadsHoldsUpNeitherSignal(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{})
	r, w, err := os.Pipe()
	check(t, err)
	defer r.Close()
	defer w.Close()
	p := loginTo(t, s, "a").command("run", "--grace", "100ms", "--", "head -c 500000 /dev/zero | fold; sleep 600")
	p.cmd.Stdout = w
	p.start()
	s.WaitProcess(t, "sleep 600")
	check(t, p.cmd.Process.Signal(os.Interrupt))
	for deadline := time.Now().Add(patience); len(s.Find(t, "sleep 600")) > 0; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the command is still running")
		}
	}
	check(t, p.cmd.Process.Signal(os.Interrupt))
	p.exits(exitInterrupted)
}

func TestOutputThatCannotBeWrittenEndsTheRun(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{})
	u := loginTo(t, s, "a")

	r, w, err := os.Pipe()
	check(t, err)
	p := u.command("run", "--", "yes")
	p.cmd.Stdout = w
	p.start()
	first, _ := bufio.NewReader(r).ReadString('\n')
	_, _ = r.Close(), w.Close()
	equal(t, "first line", first, "a: y\n")
	p.exits(exitFailed)
	equal(t, "processes left", len(s.Find(t, "yes")), 0)

	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	check(t, err)
	defer full.Close()
	p = u.command("ping", "--json")
	p.cmd.Stdout = full
	matches(t, p.start().exits(exitFailed).stderr.String(), "cannot be written: .*no space")
}
