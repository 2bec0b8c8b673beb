package runner_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
)

func openJournal(t *testing.T, path, work string) *runner.Journal {
	t.Helper()
	j, err := runner.OpenJournal(path, work)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = j.Close() })
	return j
}

func newJournal(t *testing.T) *runner.Journal {
	return openJournal(t, filepath.Join(t.TempDir(), "journal"), "work")
}

func ranOn(fleet *memtransport.Fleet) string {
	var names []string
	for _, call := range fleet.Calls() {
		names = append(names, call.Host.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func TestJournalResumesAKilledRun(t *testing.T) {
	const variable = "INHAUL_TEST_JOURNAL"
	if path := os.Getenv(variable); path != "" {
		doomedRun(t, path)
		return
	}
	t.Parallel()
	path := filepath.Join(t.TempDir(), "journal")
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), variable+"="+path)
	_, err := child.StdinPipe()
	stdout, err2 := child.StdoutPipe()
	if err := errors.Join(err, err2, child.Start()); err != nil {
		t.Fatal(err)
	}
	for lines, inFlight := bufio.NewScanner(stdout), 0; inFlight < 2 && lines.Scan(); {
		inFlight += strings.Count(lines.Text(), "in flight")
	}
	_, err = runner.OpenJournal(path, "work")
	_, _ = child.Process.Kill(), child.Wait()
	wantError(t, err, "conflict//not-started", path, "in use")

	onFleet(t, func(t *testing.T, fleet *memtransport.Fleet, r runner.Runner) {
		var summary runner.Summary
		each := runner.Each(t.Context(), fleetHosts(7), eachRuns(r, "work"), runner.WithJournal(openJournal(t, path, "work")), runner.WithSummary(&summary))
		got := wantOutcomes(t, each, "ok local ok lost lost ok ok")
		wantError(t, got[3].Err, "lost/command/unknown", "h3", "in flight when an earlier run ended; outcome unknown")
		wantError(t, got[1].Err, "local//unknown", "unhealthy")
		if got[0].Value != "first run" || !got[0].Resumed || got[5].Value != "done" || got[5].Resumed || got[3].Untouched {
			t.Errorf("got %+v", got)
		}
		if ranOn(fleet) != "h5 h6" || !strings.HasPrefix(summary.String(), "4 succeeded, 3 failed (5 from the journal)") {
			t.Errorf("ran on %s: %v", ranOn(fleet), summary)
		}
	})
}

// doomedRun finishes three hosts, and holds two in flight until it is killed.
func doomedRun(t *testing.T, path string) {
	outcomesByHost(t, 7, runner.Each(t.Context(), fleetHosts(7), func(_ context.Context, h inventory.Host) (string, error) {
		if h.Name == "h1" {
			return "", errors.New("unhealthy")
		}
		if h.Name >= "h3" {
			fmt.Println("in flight")
			_, _ = io.Copy(io.Discard, os.Stdin)
		}
		return "first run", nil
	}, runner.WithConcurrency(2), runner.WithJournal(openJournal(t, path, "work"))))
}

func TestJournalOfVersion1(t *testing.T) {
	sample, err := os.ReadFile("testdata/journal-v1.jsonl")
	path := filepath.Join(t.TempDir(), "journal")
	if err := errors.Join(err, os.WriteFile(path, append(sample, `{"event":"end","host":"h3","val`...), 0o600)); err != nil {
		t.Fatal(err)
	}
	for _, ran := range []string{"h2 h4", ""} {
		onFleet(t, func(t *testing.T, fleet *memtransport.Fleet, r runner.Runner) {
			each := runner.Each(t.Context(), fleetHosts(5), eachRuns(r, "work"), runner.WithJournal(openJournal(t, path, "release 1.4.2")))
			got := wantOutcomes(t, each, "ok idle ok lost ok")
			e := wantError(t, got[1].Err, "idle/command/survivors", "h1: run: no output for 2m0s (WithIdleTimeout); df (pid 812) is blocked on the nfs4 mount /mnt/share; 1 process")
			if got[0].Value != "installed" || got[0].Duration != 1500*time.Millisecond || got[1].Value != "checking disks" || got[4].Value != "done" ||
				e.Diagnosis.Target != "/mnt/share" || !slices.Equal(e.Survivors, []int{812}) || ranOn(fleet) != ran {
				t.Errorf("ran on %q, and got %+v", ranOn(fleet), got)
			}
		})
	}
}

func TestJournalKeepsTheThresholdAndTheHook(t *testing.T) {
	onFleet(t, func(t *testing.T, fleet *memtransport.Fleet, r runner.Runner) {
		j, hosts := newJournal(t), fleetHosts(4)
		var hooks []int
		rollout := runner.Each(t.Context(), hosts, eachRuns(r, "work"), inWaves(t, "1"), runner.WithMaxFailures(0), runner.WithJournal(j),
			runner.WithBetweenWaves(func(_ context.Context, w runner.Wave) error {
				hooks = append(hooks, w.Number)
				return nil
			}))
		fleet.Inject("h1", memtransport.FailAt(transport.PhaseAuth, transport.ErrAuth)).Times(1)
		fleet.On("h2", "work", memtransport.Exit(1)).Times(1)
		wantOutcomes(t, rollout, "ok auth skipped skipped")
		wantOutcomes(t, rollout, "ok ok exit skipped") // h1 was untouched
		wantOutcomes(t, rollout, "ok ok exit skipped") // h2 was not
		if err := j.Forget(hosts[2], hosts[3]); err != nil {
			t.Fatal(err)
		}
		wantOutcomes(t, rollout, "ok ok ok ok")
		if ranOn(fleet) != "h0 h1 h2 h2 h3" || !slices.Equal(hooks, []int{2, 2, 3, 3, 4}) {
			t.Errorf("ran on %s, with hooks before the waves %v", ranOn(fleet), hooks)
		}
	})
}

func TestJournalRecordsACanceledRun(t *testing.T) {
	onFleet(t, func(t *testing.T, fleet *memtransport.Fleet, r runner.Runner) {
		opts := []runner.EachOption{runner.WithConcurrency(1), runner.WithJournal(newJournal(t))}
		ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		for range 2 { // the second time, the context has ended before the start
			got := wantOutcomes(t, runner.Each(ctx, fleetHosts(3), eachRuns(r, "work"), opts...), "ok timeout timeout")
			wantError(t, got[1].Err, "timeout/command/stopped")
		}
		wantOutcomes(t, runner.Each(t.Context(), fleetHosts(3), eachRuns(r, "work"), opts...), "ok timeout ok")
		if ranOn(fleet) != "h0 h1 h2" {
			t.Errorf("ran on %s", ranOn(fleet))
		}
	})
}

func TestJournalRefuses(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "journal")
	j := openJournal(t, path, "deploy --token hunter2")
	var calls atomic.Int32
	each := func(want string, hosts ...inventory.Host) error {
		t.Helper()
		count := func(context.Context, inventory.Host) (int32, error) { return calls.Add(1), nil }
		return wantOutcomes(t, runner.Each(t.Context(), hosts, count, runner.WithJournal(j)), want)[0].Err
	}
	staging, production := inventory.Host{Name: "web", Address: "192.0.2.1"}, inventory.Host{Name: "web", Address: "192.0.2.2"}
	db := inventory.Host{Name: "db"}
	for range runner.Each(t.Context(), []inventory.Host{staging}, func(context.Context, inventory.Host) (int, error) { return 0, nil }, runner.WithJournal(j)) {
		wantError(t, each("conflict", db), "conflict//not-started", "in use")
		wantError(t, j.Forget(staging), "conflict//not-started", "in use")
	}
	wantError(t, each("conflict conflict", db, production), "conflict//not-started", "different work", "192.0.2.1, not 192.0.2.2")
	wantError(t, each("config config", db, db), "config//not-started", "db is listed twice")
	wantError(t, each("config", inventory.Host{Name: "\xff"}), "config//not-started", "cannot be recorded")
	_, err := runner.OpenJournal(path, "deploy --token hunter2")
	wantError(t, err, "conflict//not-started", "in use")
	if err := errors.Join(j.Close(), j.Close()); err != nil {
		t.Fatal(err)
	}
	wantError(t, each("file", db), "file//not-started", path, "closed")
	if calls.Load() > 0 {
		t.Error("a refused host ran")
	}

	_, err = runner.OpenJournal(path, "destroy")
	wantError(t, err, "conflict//not-started", path, "different work")
	_, err = runner.OpenJournal(dir, "work")
	wantError(t, err, "file//not-started", dir, "not a regular file")
	if _, err = runner.OpenJournal(filepath.Join(dir, "no", "journal"), "work"); !errors.Is(err, fs.ErrNotExist) || !errors.Is(err, transport.ErrFile) {
		t.Errorf("got %v", err)
	}
	if data, err := os.ReadFile(path); err != nil || strings.Contains(string(data), "hunter2") {
		t.Errorf("got %s, %v", data, err)
	}
}

type panicsAsJSON struct{}

func (panicsAsJSON) MarshalJSON() ([]byte, error) { panic("boom") }

func TestJournalOfValuesThatAreNotJSON(t *testing.T) {
	j := runner.WithJournal(newJournal(t))
	var calls atomic.Int32
	values := map[string]any{"h0": make(chan int), "h1": panicsAsJSON{}, "h2": "text"}
	for range 2 {
		got := wantOutcomes(t, runner.Each(t.Context(), fleetHosts(3), func(_ context.Context, h inventory.Host) (any, error) {
			calls.Add(1)
			return values[h.Name], nil
		}, j), "local local ok")
		wantError(t, got[0].Err, "local//exited", "succeeded, but its value cannot be recorded", "chan int")
	}
	got := wantOutcomes(t, runner.Each(t.Context(), fleetHosts(3), func(context.Context, inventory.Host) (int32, error) { return calls.Add(1), nil }, j), "local local local")
	wantError(t, got[2].Err, "local//exited", "recorded value cannot be read")
	if calls.Load() != 3 {
		t.Errorf("%d calls for 3 hosts", calls.Load())
	}
}

type blocksAsJSON chan struct{}

func (b blocksAsJSON) MarshalJSON() ([]byte, error) {
	<-b
	return []byte("0"), nil
}

func TestJournalDoesNotWaitForAValueThatBlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		value := make(blocksAsJSON)
		defer close(value)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		start := time.Now()
		work := func(context.Context, inventory.Host) (blocksAsJSON, error) { return value, nil }
		got := wantOutcomes(t, runner.Each(ctx, fleetHosts(1), work, runner.WithJournal(newJournal(t))), "local")
		if wantError(t, got[0].Err, "local//exited", "abandoned"); time.Since(start) > 3*time.Second {
			t.Errorf("took %v", time.Since(start))
		}
	})
}
