package temporalrunner

import (
	"flag"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/temporalproto"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

var record = flag.Bool("record", false, "write the histories that testdata lacks")

func replay(t testing.TB, h *history.History) {
	t.Helper()
	lab.Check(t, replayAs(fleetWorkflow, h))
}

func replayAs(fn func(workflow.Context, state) (state, error), h *history.History) error {
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{DisableDeadlockDetection: true})
	if err != nil {
		return err
	}
	replayer.RegisterWorkflowWithOptions(fn, workflow.RegisterOptions{Name: workflowName})
	return replayer.ReplayWorkflowHistory(log.NewStructuredLogger(slog.New(slog.DiscardHandler)), h)
}

// keep replays h, and with -record saves it. A history that is there stays: runs that
// an earlier release began have to go on.
func keep(t testing.TB, name string, h *history.History) {
	t.Helper()
	replay(t, h)
	path := filepath.Join("testdata", name+".json")
	if _, err := os.Stat(path); err == nil || !*record {
		return
	}
	for _, e := range h.Events {
		// A sticky queue is named after the machine.
		if q := e.GetWorkflowTaskScheduledEventAttributes().GetTaskQueue(); q.GetNormalName() != "" {
			q.Name = "sticky"
		}
	}
	lab.Check(t, os.WriteFile(path, append(must(temporalproto.CustomJSONMarshalOptions{}.Marshal(h))(t), '\n'), 0o644))
}

// The first four histories were recorded with the first release.
func TestRecordedHistoriesReplay(t *testing.T) {
	for _, name := range []string{"v1-threshold", "v1-vanished", "v1-canceled", "v1-continued", "v1-home-lost", "v2-identities", "v3-upload"} {
		t.Run(name, func(t *testing.T) {
			f := must(os.Open(filepath.Join("testdata", name+".json")))(t)
			defer f.Close()
			h := must(client.HistoryFromJSON(f, client.HistoryJSONOptions{}))(t)
			replay(t, h)

			changed := func(ctx workflow.Context, s state) (state, error) {
				s.Plan.Spec.Waves = nil
				s.Plan.Spec.Concurrency = 0
				return fleetWorkflow(ctx, s)
			}
			if replayAs(changed, h) == nil {
				t.Error("a workflow that sends other shards replays it too")
			}
		})
	}
}
