package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"math"
	"strconv"
	"sync"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// call makes the one call that o asks for.
func (c *controller) call(o order, r *report) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	w := &timeline{began: r.Began}
	if o.Cancel > 0 {
		defer time.AfterFunc(o.Cancel, func() { w.note(&w.canceled); cancel() }).Stop()
	}
	keep := 80
	if o.Plan.Mode.isScript() {
		keep = math.MaxInt
	}
	stdout, stderr := &sink{timeline: w, hash: sha256.New(), keep: keep}, &sink{timeline: w, hash: sha256.New(), keep: keep}
	err := c.dispatch(ctx, o, r, stdout, stderr)

	w.mu.Lock()
	defer w.mu.Unlock()
	r.Canceled, r.FirstByte, r.LastByte = w.canceled, w.first, w.last
	r.Stdout, r.Stderr = stdout.digest(), stderr.digest()
	return err
}

func (c *controller) dispatch(ctx context.Context, o order, r *report, stdout, stderr *sink) (err error) {
	p := o.Plan
	content := io.NewSectionReader(c.blob, int64(p.Skip), int64(p.Size))
	host, cmd := o.host(), p.command(content)
	if o.Verb != doStart {
		cmd.Stdout, cmd.Stderr = stdout, stderr
	}
	up := runner.Upload{Local: o.Local, Remote: o.Remote, Limits: p.Limits, Progress: stdout.progress}
	down := runner.Download{Local: o.Local, Remote: o.Remote, Limits: p.Limits, Progress: stdout.progress}
	switch p.Mode {
	case stream:
		up.Local, up.Reader, down.Local, down.Writer = "", content, "", stdout
	case mirror:
		setMirror(&up, &down)
	default:
	}
	var (
		handle = runner.Job(c.runner, host, p.tag(), o.jobOptions()...)
		ran    runner.Result
		moved  runner.TransferResult
	)
	switch o.Verb {
	case doRun:
		ran, err = c.runner.Run(ctx, host, cmd)
	case doHandle:
		ran, err = c.runByHandle(ctx, host, cmd)
	case doLocked:
		ran, err = c.runLocked(ctx, host, p, cmd)
	case doForward:
		err = c.forward(ctx, host, p, content, stdout)
	case doDrop:
		c.dropIdentity(p.Identity)
	case doUpload:
		moved, err = c.runner.Upload(ctx, host, up)
	case doDownload:
		moved, err = c.runner.Download(ctx, host, down)
	case doStart:
		r.Job, err = handle.Start(ctx, cmd)
	case doFollow:
		r.Job, err = handle.Follow(ctx, &runner.JobOutput{Stdout: stdout, Stderr: stderr, Offset: o.Offset})
	case doStop:
		r.Job, err = handle.Stop(ctx)
	case doRemove:
		err = handle.Remove(ctx)
	case doRunJob:
		var res runner.JobResult
		res, err = handle.Run(ctx, cmd)
		r.Job, ran = res.Status, res.Result
	default:
		err = fmt.Errorf("no such verb: %q", o.Verb)
	}
	r.ExitCode, r.OutputOpen, r.Resumed = ran.ExitCode, outputOpen(ran), moved.Resumed > 0
	return err
}

func (o order) jobOptions() []runner.JobOption {
	opts := []runner.JobOption{runner.WithJobCallLimits(runner.Limits{Start: o.Plan.Limits.Start})}
	if o.Target.Route == chroot { // which leaves HOME as root's
		opts = append(opts, runner.WithJobDir(homeDir+"/jobs"))
	}
	return opts
}

// command returns what a command or a job runs.
func (p plan) command(content io.Reader) runner.Command {
	cmd := runner.Exec(workScript, p.tag(), string(p.Mode), strconv.Itoa(p.Skip), strconv.Itoa(p.Size), strconv.Itoa(p.Status), p.LockName)
	if p.Mode.isScript() {
		cmd = runner.Shell(p.scriptText())
	}
	cmd.Limits, cmd.PTY, cmd.Raw = p.Limits, p.PTY, p.Raw
	if p.Mode == reads {
		cmd.Stdin = content
	}
	switch p.Become {
	case "":
	case "runuser":
		cmd.BecomeUser = lab.User
	default:
		cmd.BecomeUser = "root"
	}
	return cmd
}

func (r *report) setError(err error) {
	if err == nil {
		r.Effect = transport.Exited
		return
	}
	r.Err = err.Error()
	if e, ok := errors.AsType[*transport.Error](err); ok {
		r.Kind, r.Effect = e.Kind, e.Effect
	}
}

// A timeline notes when things happen in one call.
type timeline struct {
	began time.Time

	mu                    sync.Mutex
	canceled, first, last time.Duration
}

// note sets *when to the present, unless it is set.
func (w *timeline) note(when *time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if *when == 0 {
		*when = time.Since(w.began)
	}
}

func (w *timeline) progress(p runner.Progress) {
	if p.Bytes > 0 {
		w.note(&w.first)
	}
}

// A sink is a writer that keeps a digest, under its timeline's lock.
type sink struct {
	*timeline
	hash hash.Hash
	size int
	keep int // how much of it goes in text
	text []byte
}

func (s *sink) Write(p []byte) (int, error) {
	s.note(&s.first)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = time.Since(s.began)
	s.size += len(p)
	s.text = append(s.text, p[:min(len(p), s.keep-len(s.text))]...)
	return s.hash.Write(p)
}

func (s *sink) digest() digest { return digest{s.size, [sha256.Size]byte(s.hash.Sum(nil)), s.text} }
