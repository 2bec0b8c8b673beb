package matrix_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// limit is the command limit of the checks that wait for it. A busy host has to
// start a tree in this time.
const limit = 4 * time.Second

// treeMember is a program that becomes, or starts, "sleep $2". It makes that a
// process even where sleep is built into the shell, or into timeout.
const treeMember = `#!/bin/dash
case $1 in
stubborn) trap '' TERM HUP ;;
polite)
	trap ': >"/tmp/got-term-$2"; exit' TERM
	sleep "$2" &
	wait
	# The child may get its TERM first.
	sleep 20 &
	wait
	exit
	;;
esac
exec sleep "$2"
`

// A tree is a command whose processes are each hard to end in another way.
type tree struct {
	text    string
	members []string // their command lines
	mark    string   // the file that one of them writes when it gets TERM
}

// newTree returns a tree whose members sleep for id seconds and a few more.
func (h host) newTree(id int) tree {
	starts := []string{
		"tree-member polite %d &",
		"tree-member stubborn %d &",
		"(tree-member plain %d &)",           // an orphan in the command's process group
		"timeout 900 tree-member plain %d &", // with GNU's timeout, in a group of its own
	}
	if h.options.Processes == lab.WithProc {
		starts = append(starts, "(setsid tree-member plain %d &)") // Only its environment shows whose it is.
	}
	tr := tree{mark: fmt.Sprint("/tmp/got-term-", id)}
	for i, start := range starts {
		tr.text += fmt.Sprintf(start+"\n", id+i)
		tr.members = append(tr.members, fmt.Sprint("sleep ", id+i))
	}
	tr.text += "wait"
	return tr
}

func (h host) waitForTree(t *testing.T, tr tree) {
	t.Helper()
	for _, member := range tr.members {
		h.server.WaitProcess(t, member)
	}
}

// checkEnded checks the effect that was reported for a tree, and that it is true.
func (h host) checkEnded(t *testing.T, tr tree, effect transport.Effect) {
	t.Helper()
	if h.options.Processes == lab.NoProcessTable {
		equal(t, "effect", effect, transport.Unknown)
		return
	}
	equal(t, "effect", effect, transport.Stopped)
	for _, member := range tr.members {
		if left := h.server.Find(t, member); len(left) > 0 {
			t.Errorf("still running: %v", left)
		}
	}
	if _, err := os.Stat(h.server.Path(tr.mark)); err != nil {
		t.Errorf("a child got no TERM that it could act on: %v", err)
	}
}

func (h host) checkDiagnosis(t *testing.T, d *transport.Diagnosis) {
	t.Helper()
	if h.options.Processes == lab.NoProcessTable {
		return
	}
	if d == nil || !slices.ContainsFunc(d.Processes, func(p transport.Process) bool { return strings.HasSuffix(p.Name, "sleep") }) {
		t.Errorf("the diagnosis does not name sleep: %+v", d)
	}
}

func (h host) testCancel(t *testing.T) {
	for i, user := range []string{"", "root"} {
		tr := h.newTree(1100 + 10*i)
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan error, 1)
		go func() {
			_, err := h.client.Run(ctx, h.target, runner.Command{Shell: tr.text, BecomeUser: user})
			done <- err
		}()
		t.Cleanup(cancel)
		h.waitForTree(t, tr)
		cancel()
		h.checkEnded(t, tr, failure(t, <-done, transport.ErrCanceled).Effect)
	}
}

// A call returns on time even if its host is too busy to diagnose and end a tree by then. Its
// error then says less, and the test has another go.
func (h host) testTimeout(t *testing.T) {
	for triesLeft := 3; ; triesLeft-- {
		tr := h.newTree(1200 + 10*triesLeft)
		_, err := h.client.Run(t.Context(), h.target, runner.Command{Shell: tr.text, Limits: runner.Limits{Command: limit}})
		e := failure(t, err, transport.ErrTimeout)
		saysLess := e.Effect == transport.Unknown || e.Diagnosis == nil || e.Diagnosis.PID == 0
		if saysLess && h.options.Processes != lab.NoProcessTable && triesLeft > 0 {
			t.Logf("trying again after: %v", err)
			continue
		}
		h.checkEnded(t, tr, e.Effect)
		h.checkDiagnosis(t, e.Diagnosis)
		return
	}
}

func (h host) testJobStop(t *testing.T) {
	ctx, tr, job := bounded(t), h.newTree(1300), runner.Job(h.client, h.target, "stop")
	_, err := job.Start(ctx, runner.Shell("echo begun\n"+tr.text))
	must(t, err)
	h.waitForTree(t, tr)
	h.client.Reset() // The job has to outlive the connection that started it.

	var stdout strings.Builder
	for out := (&runner.JobOutput{Stdout: &stdout}); stdout.Len() == 0; time.Sleep(50 * time.Millisecond) {
		status, err := job.Output(ctx, out)
		must(t, err)
		if status.State != transport.JobRunning {
			t.Fatalf("the job is %s, and none of its output came while it ran", status.State)
		}
	}
	equal(t, "output so far", stdout.String(), "begun\n")

	status, err := job.Stop(ctx)
	must(t, err)
	equal(t, "state", status.State, transport.JobStopped)
	h.checkEnded(t, tr, status.Effect)
}

func (h host) testJobTimeout(t *testing.T) {
	tr := h.newTree(1400)
	res, err := runner.Job(h.client, h.target, "timeout").Run(bounded(t), runner.Command{Shell: tr.text, Limits: runner.Limits{Command: limit}})
	e := failure(t, err, transport.ErrTimeout)
	equal(t, "state", res.Status.State, transport.JobTimedOut)
	h.checkEnded(t, tr, e.Effect)
	h.checkDiagnosis(t, res.Status.Diagnosis)
}
