package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"strconv"
	"sync"
	"time"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// call makes the one call that o asks for.
func (c *controller) call(o order, r *report) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	w := &witness{began: r.Began}
	if o.Cancel > 0 {
		defer time.AfterFunc(o.Cancel, func() { w.note(&w.canceled); cancel() }).Stop()
	}
	stdout, stderr := &sink{witness: w, hash: sha256.New()}, &sink{witness: w, hash: sha256.New()}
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
	cmd := runner.Exec(workScript, p.tag(), string(p.Mode), strconv.Itoa(p.Skip), strconv.Itoa(p.Size), strconv.Itoa(p.Status))
	if cmd.Limits, cmd.PTY = p.Limits, p.PTY; p.Mode == reads {
		cmd.Stdin = content
	}
	if p.Sudo {
		cmd.BecomeUser = "root"
	}
	if o.Verb == doRun || o.Verb == doRunJob {
		cmd.Stdout, cmd.Stderr = stdout, stderr
	}
	handle := runner.Job(c.runner, o.Target.host(), p.tag())
	var moved runner.TransferResult
	switch o.Verb {
	case doRun:
		var res runner.Result
		res, err = c.runner.Run(ctx, o.Target.host(), cmd)
		r.ExitCode = res.ExitCode
	case doUpload:
		up := runner.Upload{Local: o.Local, Remote: o.Remote, Limits: p.Limits, Progress: stdout.progress}
		if p.Mode == stream {
			up.Local, up.Reader = "", content
		}
		moved, err = c.runner.Upload(ctx, o.Target.host(), up)
	case doDownload:
		down := runner.Download{Local: o.Local, Remote: o.Remote, Limits: p.Limits, Progress: stdout.progress}
		if p.Mode == stream {
			down.Local, down.Writer = "", stdout
		}
		moved, err = c.runner.Download(ctx, o.Target.host(), down)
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
		r.Job = res.Status
	default:
		err = fmt.Errorf("no such verb: %q", o.Verb)
	}
	r.Resumed = moved.Resumed > 0
	return err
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

// A witness notes when things happen in one call.
type witness struct {
	began time.Time

	mu                    sync.Mutex
	canceled, first, last time.Duration
}

// note sets *when to the present, unless it is set.
func (w *witness) note(when *time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if *when == 0 {
		*when = time.Since(w.began)
	}
}

func (w *witness) progress(p runner.Progress) {
	if p.Bytes > 0 {
		w.note(&w.first)
	}
}

// A sink is a writer that keeps a digest, under its witness's lock.
type sink struct {
	*witness
	hash hash.Hash
	size int
}

func (s *sink) Write(p []byte) (int, error) {
	s.note(&s.first)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = time.Since(s.began)
	s.size += len(p)
	return s.hash.Write(p)
}

func (s *sink) digest() digest { return digest{s.size, [sha256.Size]byte(s.hash.Sum(nil))} }
