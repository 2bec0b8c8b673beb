package main

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
)

// A world is the hosts and the controllers of one soak.
type world struct {
	settings
	tally *tally
	abort context.CancelCauseFunc

	dir    string // the controllers' files
	blob   []byte // all content is a slice of it
	hosts  []*host
	links  []*link
	steady *child
	mortal atomic.Pointer[child]
}

// A round is a share of the operations, and the rest that follows them.
type round struct {
	*world
	ctx     context.Context // ends when the links are to be mended
	work    sync.WaitGroup
	strikes sync.WaitGroup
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
		done = append(done, w.play(ctx, s.ops*i/s.rounds, s.ops*(i+1)/s.rounds)...)
	}
	w.closeChild(w.steady)
	w.closeChild(w.mortal.Load())
	// What a frozen link held has been delivered by now, and has had its effect.
	w.awaitEmptyHosts(ctx)
	for _, op := range done {
		if op.audit(); op.plan.Sort == upload || op.plan.Sort == download {
			op.auditLitter()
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
	if w.dir, err = os.MkdirTemp("", "inhaul-soak-"); err != nil {
		return err
	}
	var key [32]byte
	binary.BigEndian.PutUint64(key[:], w.seed)
	w.blob = make([]byte, blobSize)
	_, _ = rand.NewChaCha8(key).Read(w.blob) // It never fails.
	var known []byte
	for _, o := range w.settings.hosts {
		h, err := newHost(o, w.blob)
		if err != nil {
			return err
		}
		w.hosts, w.links = append(w.hosts, h), append(w.links, h.links...)
		for _, l := range h.links {
			known = append(known, h.KnownHostsLines(l.Addr())...)
		}
	}
	err = errors.Join(os.WriteFile(filepath.Join(w.dir, "blob"), w.blob, 0o600), os.WriteFile(filepath.Join(w.dir, "known_hosts"), known, 0o600))
	if err != nil {
		return err
	}
	if w.steady, err = startChild(w.dir, w.env); err != nil {
		return err
	}
	mortal, err := startChild(w.dir, w.env)
	w.mortal.Store(mortal)
	return err
}

func (w *world) close() error {
	var errs []error
	for _, c := range []*child{w.steady, w.mortal.Load()} {
		if c != nil {
			errs = append(errs, c.kill())
		}
	}
	for _, h := range w.hosts {
		errs = append(errs, h.close())
	}
	return errors.Join(append(errs, os.RemoveAll(w.dir))...)
}

// play carries out the operations from first up to end, and rests.
func (w *world) play(ctx context.Context, first, end int) []*operation {
	r := &round{world: w}
	var mend context.CancelFunc
	r.ctx, mend = context.WithCancel(ctx)
	r.strikes.Go(func() { w.watchProcesses(r.ctx) })

	var ops []*operation
	slots := make(chan struct{}, w.workers)
	for id := first + 1; id <= end && ctx.Err() == nil; id++ {
		slots <- struct{}{}
		p := w.plan(w.seed, id)
		op := &operation{world: w, plan: p, link: w.links[p.link%len(w.links)]}
		ops = append(ops, op)
		r.work.Go(func() {
			defer func() { <-slots }()
			r.inflict(p, op.link)
			op.perform(ctx)
		})
	}
	r.work.Wait()
	// The links stay as they are: a host must clear up without their help.
	w.awaitEmptyHosts(ctx)
	used := w.awaitRest(ctx)
	mend()
	r.strikes.Wait()
	w.tally.rested(end, used)
	return ops
}

// closeChild judges a controller's Close.
func (w *world) closeChild(c *child) {
	r, err := c.close()
	w.check(err)
	if w.tally.returned(r.Took); r.Took > returnWithin {
		w.tally.breach(lateReturn, "Close", "took %v, and was starved for %v", r.Took, r.Starved)
	}
	if !r.succeeded() {
		w.tally.breach(wrongError, "Close", "%s", r.Err)
	}
}
