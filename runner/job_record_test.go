package runner_test

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"
	"testing"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

func TestJobStatusDoesNotNeedItsLog(t *testing.T) {
	t.Parallel()
	l := startJobLab(t, lab.Options{})
	job := l.job("j")
	startJob(t, job, runner.Shell("seq 1000; until [ -e go-on ]; do sleep 0.05; done"))
	eventually(t, "the job has printed", func() bool { return l.file("jobs/j.job/stdout") == numberLines(1, 1000) })

	l.MustRun(t, "chmod 0 /home/lab/jobs/j.job/stdout")
	st, err := job.Follow(jobContext(t), &runner.JobOutput{Stdout: io.Discard})
	if wantError(t, err, "file/command/unknown", "cannot read /home/lab/jobs/j.job/stdout"); st.State != transport.JobRunning {
		t.Errorf("the state is %s", st.State)
	}
	l.touch("go-on")
	if _, err := job.Follow(jobContext(t), nil); err != nil {
		t.Errorf("the job's outcome is %v", err)
	}

	l.MustRun(t, "cd /home/lab/jobs/j.job && chmod 600 stdout && truncate -s 4 stdout")
	res, err := job.Wait(jobContext(t))
	if wantError(t, err, "file/command/unknown", "cut short"); string(res.Stdout) != "1\n2\n" || res.Status.State != transport.JobExited || res.ExitCode != 0 {
		t.Errorf("the result is %+v", res)
	}
}

func TestJobFloodsItsLog(t *testing.T) {
	t.Parallel()
	l := startJobLab(t, lab.Options{}, runner.WithCaptureLimit(8))
	job := l.job("j", runner.WithJobLogLimit(1<<20))
	startJob(t, job, runner.Shell("yes 1234567 | head -c 50000000; echo fine >&2; head -c 2000000 /dev/zero >own"))
	res, err := job.Wait(jobContext(t))
	if err != nil || !res.Status.Truncated || string(res.Stdout) != "1234567\n" || string(res.Stderr) != "fine\n" {
		t.Errorf("got %+v, %v", res, err)
	}
	if log, own := len(l.file("jobs/j.job/stdout")), len(l.file("own")); log != 1<<20 || own != 2000000 {
		t.Errorf("the log has %d bytes, and the job's own file %d", log, own)
	}
}

func TestJobOnAFullDisk(t *testing.T) {
	t.Parallel()
	l := startJobLab(t, lab.Options{})
	l.MustRun(t, "cd /home/lab && mkdir jobs && mount -t tmpfs -o size=256k,mode=700 tmpfs jobs && chown lab jobs")
	job := l.job("filler")
	startJob(t, job, runner.Shell("head -c 1000000 /dev/zero && echo ran >>runs"))
	res, err := job.Wait(jobContext(t))
	wantError(t, err, "file/command/exited", "exit status 0", "disk may be full")
	if !res.Status.LogFailed || res.Status.Truncated || res.ExitCode != 0 || l.file("runs") != "ran\n" {
		t.Errorf("the status is %+v, after the runs %q", res.Status, l.file("runs"))
	}

	next := runner.Shell("echo again >>runs")
	_, err = l.job("next").Start(t.Context(), next)
	wantError(t, err, "file/command/not-started", "disk may be full")
	if left := l.MustRun(t, "ls -A /home/lab/jobs"); left != "filler.job\n" || l.file("runs") != "ran\n" {
		t.Errorf("the records are %q, and the runs %q", left, l.file("runs"))
	}
	if err := job.Remove(t.Context()); err != nil {
		t.Fatal(err)
	}
	if _, err := l.job("next").Run(jobContext(t), next); err != nil {
		t.Errorf("with room again: %v", err)
	}
}

func TestJobWithAnUnreadableRecord(t *testing.T) {
	t.Parallel()
	l := startJobLab(t, lab.Options{})
	cmd := runner.Shell("echo ran >>runs")
	damage := map[string]struct{ how, says string }{
		"no-claim":    {"rm claim", "claim is missing or incomplete"},
		"noise":       {`printf 'pid $(touch /tmp/x)\n\033[2J\0\377\nend\n' >claim`, "damaged"},
		"cut-outcome": {"truncate -s 60 outcome", "outcome is missing or incomplete"},
		"closed":      {"chmod 0 .", "damaged"},
		"newer":       {"sed -i '1s/1/2/' claim", "of version 2, and this program knows only version 1"},
	}
	for id, d := range damage {
		job := l.job(id)
		startJob(t, job, cmd)
		if _, err := job.Wait(jobContext(t)); err != nil {
			t.Fatal(err)
		}
		l.MustRun(t, "cd /home/lab/jobs/"+id+".job && "+d.how)
		res, err := job.Run(jobContext(t), cmd)
		if wantError(t, err, "file/command/unknown", d.says); res.Status.State != transport.JobUnreadable || res.ExitCode != -1 {
			t.Errorf("%s: the result is %+v", id, res)
		}
	}
	pruned, err := runner.PruneJobs(t.Context(), l.r, l.host, 0, runner.WithJobDir("jobs"))
	listed, err2 := runner.ListJobs(t.Context(), l.r, l.host, runner.WithJobDir("~/jobs"))
	if err != nil || err2 != nil || len(pruned) > 0 || len(listed) != len(damage) || l.file("runs") != strings.Repeat("ran\n", len(damage)) {
		t.Errorf("pruned %+v, %v; listed %+v, %v; the runs are %q", pruned, err, listed, err2, l.file("runs"))
	}

	wantError(t, l.job("newer").Remove(t.Context()), "file/command/unknown", "version 2")
	for _, id := range []string{"no-claim", "noise", "cut-outcome", "closed"} {
		if err := l.job(id).Remove(t.Context()); err != nil {
			t.Errorf("%s: %v", id, err)
		}
	}
	if left := l.MustRun(t, "ls -A /home/lab/jobs"); left != "newer.job\n" {
		t.Errorf("the records are %q", left)
	}
}

func TestJobRefusesABadDirectory(t *testing.T) {
	t.Parallel()
	l := startJobLab(t, lab.Options{})
	l.MustRun(t, "cd /home/lab && mkdir -m 777 open && chown lab open && mkdir theirs && mkdir -m 700 shut")
	cmd := runner.Shell("echo ran >>runs")
	for dir, says := range map[string]string{"open": "others can write", "theirs": "another user", "shut/jobs": "cannot enter"} {
		job := l.job("j", runner.WithJobDir(dir))
		_, err := job.Start(t.Context(), cmd)
		wantError(t, err, "file/command/not-started", says)
		if _, err = job.Status(t.Context()); !errors.Is(err, fs.ErrPermission) {
			t.Errorf("Status in %s: %v", dir, err)
		}
	}
	cmd.Dir = "nowhere"
	_, err := l.job("j").Start(t.Context(), cmd)
	if wantError(t, err, "file/command/not-started", "chdir nowhere"); !errors.Is(err, fs.ErrNotExist) || l.file("runs") != "" {
		t.Errorf("got %v, after the runs %q", err, l.file("runs"))
	}
	wantJobState(t, l.job("j"), transport.JobAbsent)
}

// The script that waits for a job sleeps, whatever the job does.
func TestJobIsNotDiagnosedByTheScriptThatAsksAboutIt(t *testing.T) {
	t.Parallel()
	l := startJobLab(t, lab.Options{})
	job := l.job("j")
	startJob(t, job, runner.Shell("echo started; mkfifo queue; cat queue"))
	ctx, expire := context.WithCancelCause(t.Context())
	defer expire(nil)
	result := make(chan error, 1)
	go func() {
		_, err := job.Follow(ctx, nil)
		result <- err
	}()
	l.WaitProcess(t, "sleep 1.0")
	all := l.r.Snapshot()
	if len(all) != 1 {
		t.Fatalf("the snapshot is %+v", all)
	}
	if d, err := l.r.Diagnose(ctx, all[0].ID); !errors.Is(err, transport.ErrConflict) {
		t.Errorf("a look gave %+v, %v", d, err)
	}
	expire(context.DeadlineExceeded)
	if e := wantError(t, <-result, "timeout/command/unknown"); e.Diagnosis != nil {
		t.Errorf("the error has a diagnosis: %v", &e)
	}
}
