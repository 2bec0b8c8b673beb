package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// isolated reports whether this is the copy of the test that runs without root,
// and checks that it leaves no process and no file.
func isolated(t *testing.T) bool {
	t.Parallel()
	if !lab.Isolate(t, lab.Isolation{Unprivileged: os.Geteuid() == 0}) {
		return false
	}
	dir := t.TempDir()
	for _, name := range []string{"HOME", "TMPDIR"} {
		if err := os.Setenv(name, dir); err != nil {
			t.Fatal(err)
		}
	}
	t.Cleanup(func() {
		lab.Local(t).WaitNoProcesses(t)
		if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
			t.Errorf("left %v behind (%v)", left, err)
		}
	})
	return true
}

func TestEachOutcomeIsShown(t *testing.T) {
	if !isolated(t) {
		return
	}
	var out strings.Builder
	if err := demonstrate(t.Context(), &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	t.Log(&out)
	for _, want := range []string{
		`(?s)(web\d +ok: \w+ is up\n.*){3}kind`,
		`mute +kind timeout, phase banner, effect not-started\n.*no SSH banner within 3s`,
		`cutoff +kind lost, phase command, effect unknown\n.*restarting the firewall\n.*silent for 3s`,
		`stuck +kind idle, phase command, effect stopped\n.*draining the queue\n.*no output for 5s.*; cat \(pid \d+\).*FIFO`,
		`no process is left`,
	} {
		if !regexp.MustCompile(want).MatchString(out.String()) {
			t.Errorf("nothing matches %q", want)
		}
	}
}

func TestAnInterruptLeavesNothing(t *testing.T) {
	if !isolated(t) {
		return
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- demonstrate(ctx, io.Discard) }()
	lab.Local(t).WaitProcess(t, "cat queue")
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want it canceled", err)
	}
}

func TestAProcessThatIsLeftIsNoticed(t *testing.T) {
	t.Parallel()
	lab.Need(t, "sh", "sleep")
	f, err := startFleet()
	if err != nil {
		t.Fatal(err)
	}
	defer f.close()
	cmd := exec.Command("sleep", "600")
	cmd.ExtraFiles = []*os.File{f.held}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	if err := f.awaitNoProcesses(); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v, want the wait to run out", err)
	}
	_, _ = cmd.Process.Kill(), cmd.Wait()
}
