package main

import (
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
)

const (
	redrawEvery = 100 * time.Millisecond
	// Without a terminal to draw on, progress is a line of its own this often.
	reportEvery = 10 * time.Second
)

// A view shows one run, in the form that the flags and the streams call for.
type view struct {
	screen   *screen
	json     bool
	folder   *folder // nil unless outputs are folded
	progress *progress

	stop    chan struct{}
	ticking sync.WaitGroup
}

// liveStatus reports whether progress is drawn in place. By default it stays
// out of the way of a pager or a filter, which writes to the same terminal, and of
// input that is being typed there.
func (a *app) liveStatus() bool {
	shared := a.screen.out.isPipe() || a.stdin == "-" && term.IsTerminal(int(os.Stdin.Fd()))
	return a.screen.err.cursor && (a.progress == "on" || a.progress != "off" && !shared)
}

func (a *app) newView() *view {
	v := &view{screen: a.screen, json: a.json, progress: newProgress(a.client, len(a.hosts)), stop: make(chan struct{})}
	// One host has nothing to fold with, and is better watched as it prints.
	if !a.json && (a.output == "fold" || a.output != "lines" && a.screen.out.terminal && len(a.hosts) > 1 && !a.follow) {
		v.folder = &folder{screen: a.screen}
	}
	if live := a.liveStatus(); live || a.progress == "on" || a.screen.out.terminal {
		v.ticking.Go(func() { v.tick(live, a.progress == "on") })
	}
	return v
}

func (v *view) tick(live, report bool) {
	ticker := time.NewTicker(redrawEvery)
	defer ticker.Stop()
	for reported := time.Now(); ; {
		select {
		case <-v.stop:
			return
		case <-ticker.C:
		}
		if v.folder != nil && v.screen.out.terminal {
			v.folder.flushIfDue()
		}
		if live {
			width, height := v.screen.err.size()
			v.screen.setStatus(v.progress.now().draw(v.screen.err, width, height))
		} else if report && time.Since(reported) >= reportEvery {
			reported = time.Now()
			v.screen.note(v.progress.now().String())
		}
	}
}

func (v *view) beginWave(w runner.Wave) {
	v.progress.setWave(fmt.Sprintf("wave %d/%d", w.Number, w.Total))
}

func (v *view) begin(h inventory.Host) *hostRun {
	t := &hostRun{host: h, start: time.Now()}
	if !v.json && v.folder == nil {
		t.stdout, t.stderr = v.screen.lineWriters(h.Name)
	}
	v.progress.begin(t)
	return t
}

func (v *view) end(t *hostRun) {
	v.progress.end(t)
	if t.stdout != nil {
		t.stdout.flush()
		t.stderr.flush()
	}
}

func (v *view) show(o outcome) {
	v.progress.count(o.Err)
	switch {
	case v.json:
		v.screen.printJSON(newRecord(o))
	case v.folder != nil:
		v.folder.add(o)
	default:
		v.screen.printLines(o)
	}
}

func (v *view) finish() {
	close(v.stop)
	v.ticking.Wait()
	v.screen.endStatus()
	if v.folder != nil {
		v.folder.flush()
	}
}
