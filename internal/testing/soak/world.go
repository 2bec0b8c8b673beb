package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
)

// A world is the hosts and the controllers of one soak.
type world struct {
	settings
	tally *tally
	abort context.CancelCauseFunc

	dir        string // controllerDir, as this process sees it
	blob       []byte // all content is a slice of it
	hosts      []*host
	links      []*link
	steady     *child
	disposable atomic.Pointer[child]
}

// A round is a share of the operations, and the rest that follows them.
type round struct {
	*world
	ctx        context.Context // ends when the links are to be mended
	work       sync.WaitGroup
	linkFaults sync.WaitGroup
}

// soak returns an error only if the soak itself could not be carried out.
func (s settings) soak(ctx context.Context, out io.Writer) (_ *tally, err error) {
	w := &world{settings: s, tally: newTally(out, s.verbose)}
	ctx, w.abort = context.WithCancelCause(ctx)
	defer w.abort(nil)
	defer func() { err = errors.Join(err, w.close()) }()
	if err := w.build(); err != nil {
		return nil, err
	}
	w.tally.rested(0, w.measure())
	var done []*operation
	for i := 0; i < s.rounds && ctx.Err() == nil; i++ {
		if i > 0 {
			for _, h := range w.hosts {
				w.check(h.restartContainer())
			}
		}
		done = append(done, w.play(ctx, s.ops*i/s.rounds, s.ops*(i+1)/s.rounds)...)
	}
	w.closeChild(w.steady)
	w.closeChild(w.disposable.Load())
	// What a frozen link held has been delivered by now, and has had its effect.
	w.awaitEmptyHosts(ctx)
	for _, op := range done {
		op.audit()
		if op.plan.Kind == upload || op.plan.Kind == download {
			op.auditTemporaryFiles()
		}
	}
	return w.tally, context.Cause(ctx)
}

// check ends the soak if err, a failure of its own, is not nil.
func (w *world) check(err error) {
	if err != nil {
		w.abort(err)
	}
}

func (w *world) build() (err error) {
	var key [32]byte
	binary.BigEndian.PutUint64(key[:], w.seed)
	w.blob = make([]byte, blobSize)
	_, _ = rand.NewChaCha8(key).Read(w.blob) // It never fails.
	if err := w.bootHosts(); err != nil {
		return err
	}
	for _, h := range w.hosts {
		if err := h.addLinks(w.hosts[0]); err != nil {
			return err
		}
		w.links = append(w.links, h.links...)
	}
	w.dir = w.hosts[0].file(filepath.Base(controllerDir))
	if err := errors.Join(makeDir(w.dir), w.authorize(), w.writeSSHConfig()); err != nil {
		return err
	}
	if w.steady, err = w.startChild(); err != nil {
		return err
	}
	disposable, err := w.startChild()
	w.disposable.Store(disposable)
	return err
}

func (w *world) bootHosts() error {
	hosts, errs := make([]*host, len(w.profiles)), make([]error, len(w.profiles))
	var boots sync.WaitGroup
	for i, p := range w.profiles {
		boots.Go(func() { hosts[i], errs[i] = newHost(p, w.blob) })
	}
	boots.Wait()
	w.hosts = slices.DeleteFunc(hosts, func(h *host) bool { return h == nil })
	return errors.Join(errs...)
}

func (w *world) close() error {
	var errs []error
	for _, c := range []*child{w.steady, w.disposable.Load()} {
		if c != nil {
			errs = append(errs, c.kill())
		}
	}
	for _, h := range w.hosts {
		errs = append(errs, h.close())
	}
	return errors.Join(errs...)
}

// play carries out the operations from first up to end, and rests.
func (w *world) play(ctx context.Context, first, end int) []*operation {
	r := &round{world: w}
	var mend context.CancelFunc
	r.ctx, mend = context.WithCancel(ctx)
	r.linkFaults.Go(func() { w.watchProcesses(r.ctx) })

	var ops []*operation
	slots := make(chan struct{}, w.workers)
	for id := first + 1; id <= end && ctx.Err() == nil; id++ {
		op, err := w.choose(id)
		if err != nil {
			w.check(err)
			break
		}
		slots <- struct{}{}
		ops = append(ops, op)
		r.work.Go(func() {
			defer func() { <-slots }()
			r.inflict(op.plan, op.link)
			op.perform(ctx)
		})
	}
	r.work.Wait()
	// The links stay as they are: a host must clear up without their help.
	w.awaitEmptyHosts(ctx)
	used := w.awaitRest(ctx)
	mend()
	r.linkFaults.Wait()
	w.tally.rested(end, used)
	return ops
}

// choose returns the operation with this ID: the first that is drawn and that only allows.
func (w *world) choose(id int) (*operation, error) {
	choices := newRandom(w.seed, id)
	for range 100_000 {
		l := pick(choices, w.links...)
		op := &operation{world: w, plan: w.plan(choices, id, l.host.profile, l.target.Route), link: l}
		if w.only == nil || w.only.MatchString(op.String()) {
			return op, nil
		}
	}
	return nil, fmt.Errorf("-only %q matches no operation", w.only)
}

// closeChild judges a controller's Close.
func (w *world) closeChild(c *child) {
	r, err := c.close()
	w.check(err)
	w.tally.returned(r.Took)
	if r.Took > returnWithin+w.slack {
		w.tally.breach(lateReturn, "Close", "took %v, and was starved for %v", r.Took, r.Starved)
	}
	if !r.succeeded() {
		w.tally.breach(wrongError, "Close", "%s", r.Err)
	}
}
