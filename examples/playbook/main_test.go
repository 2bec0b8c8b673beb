package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/transport"
)

func TestMain(m *testing.M) { lab.Main(m) }

const turn = 2 * time.Second

// A play is a real ansible-playbook under supervision.
type play struct {
	work      string
	interrupt context.CancelFunc
	result    chan error

	mu     sync.Mutex
	output strings.Builder
}

func (p *play) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(b)
}

func (p *play) shown() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// startPlay returns once the playbook is in its long task, and has shown that. It
// returns nil outside the isolated copy of the test.
func startPlay(t *testing.T) *play {
	lab.Need(t, "ansible-playbook")
	if !lab.Isolate(t, lab.Isolation{Unprivileged: os.Geteuid() == 0}) {
		return nil
	}
	ctx, interrupt := context.WithCancel(t.Context())
	p := &play{work: t.TempDir(), interrupt: interrupt, result: make(chan error, 1)}
	t.Setenv("HOME", p.work)
	t.Setenv("ANSIBLE_REMOTE_TEMP", p.work)
	t.Setenv("LC_ALL", "C.UTF-8")
	args := []string{"-i", "localhost,", "-e", "work=" + p.work, "-e", "ansible_python_interpreter={{ansible_playbook_python}}", "testdata/site.yml"}
	go func() { p.result <- run(ctx, "site", turn, args, p, p) }()

	for deadline := time.Now().Add(2 * time.Minute); !strings.Contains(p.shown(), "TASK [Work for long]"); time.Sleep(50 * time.Millisecond) {
		if len(p.result) > 0 || time.Now().After(deadline) {
			interrupt()
			t.Fatalf("the long task was not shown: %v\n%s", <-p.result, p.shown())
		}
	}
	lab.Local(t).WaitProcess(t, "sleep 1001")
	return p
}

func wantNothingLeft(t *testing.T, p *play) {
	t.Helper()
	lab.Local(t).WaitNoProcesses(t)
	if records, _ := filepath.Glob(p.work + "/.inhaul/jobs/*/*"); len(records) > 0 {
		t.Errorf("left %q", records)
	}
}

func TestPlaybookOutlastsItsCallersContext(t *testing.T) {
	p := startPlay(t)
	if p == nil {
		return
	}
	time.Sleep(turn) // at least one context ends in the middle of the task
	lab.Check(t, os.WriteFile(p.work+"/go-on", nil, 0o600))
	err := <-p.result
	runs, _ := os.ReadFile(p.work + "/runs")
	if shown := p.shown(); err != nil || string(runs) != "ran\n" || strings.Count(shown, "TASK [") != 2 || !strings.Contains(shown, "ok=2") {
		t.Errorf("got %v, after the runs %q and the output\n%s", err, runs, shown)
	}
	wantNothingLeft(t, p)
}

func TestStopLeavesNoProcess(t *testing.T) {
	p := startPlay(t)
	if p == nil {
		return
	}
	p.interrupt()
	err := <-p.result
	if e, ok := errors.AsType[*transport.Error](err); !ok || e.Kind != transport.ErrCanceled || e.Effect != transport.Stopped {
		t.Errorf("got %v, want it stopped", err)
	}
	if left := lab.Local(t).Find(t, "sleep 1001"); len(left) > 0 {
		t.Errorf("the call has returned, and left %v", left)
	}
	wantNothingLeft(t, p)
}
