package main

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
)

const (
	// On a terminal, outputs wait for others to fold with until no host has
	// finished for foldQuiet, and never for longer than foldAtMost.
	foldQuiet  = 700 * time.Millisecond
	foldAtMost = 5 * time.Second
	// An output of more lines than this is shown once, and then referred to.
	repeatLines = 3

	truncatedNote = "some of the output is left out (--capture, or a job's log limit)"
)

// A foldKey is all that is shown of an outcome.
type foldKey struct {
	stdout, stderr, note, failure string
	truncated                     bool
}

// A folder prints identical outcomes once, under a range of hosts.
type folder struct {
	screen *screen

	mu             sync.Mutex
	waiting        runner.Folder[foldKey]
	oldest, newest time.Time                    // when those waiting came; zero if there are none
	shown          map[[sha256.Size]byte]string // a host that gave each long output
}

func (f *folder) add(o outcome) {
	f.mu.Lock()
	defer f.mu.Unlock()
	r := o.Value
	f.waiting.Add(o.Host.Name, foldKey{string(r.Stdout), string(r.Stderr), r.Note, failure(o), r.Truncated})
	f.newest = time.Now()
	if f.oldest.IsZero() {
		f.oldest = f.newest
	}
}

// flushIfDue keeps hosts that have finished from waiting on those that have not.
func (f *folder) flushIfDue() {
	f.mu.Lock()
	due := !f.oldest.IsZero() && (time.Since(f.newest) >= foldQuiet || time.Since(f.oldest) >= foldAtMost)
	f.mu.Unlock()
	if due {
		f.flush()
	}
}

func (f *folder) flush() {
	f.mu.Lock()
	defer f.mu.Unlock()
	folds := f.waiting.Folds()
	f.waiting, f.oldest = runner.Folder[foldKey]{}, time.Time{}
	// Failures go last, next to the prompt.
	slices.SortStableFunc(folds, func(a, b runner.Fold[foldKey]) int {
		return min(len(a.Value.failure), 1) - min(len(b.Value.failure), 1)
	})
	for _, fold := range folds {
		f.screen.print(f.render(fold))
	}
}

// render indents what hosts have printed, so that it cannot pass for a heading.
func (f *folder) render(fold runner.Fold[foldKey]) string {
	out, a := f.screen.out, fold.Value
	color, verdict := green, "ok"
	if a.failure != "" {
		color, verdict = red, a.failure
	}
	heading := out.paint(bold+";"+color, oneLine(inventory.FoldNames(fold.Hosts)))
	if len(fold.Hosts) > 1 {
		heading += fmt.Sprintf(" (%d)", len(fold.Hosts))
	}
	body := prefixLines("  ", a.stdout) + prefixLines(out.paint(yellow, "!")+" ", a.stderr)
	if a.failure == "" && a.note != "" && !strings.Contains(a.note, "\n") {
		verdict = oneLine(a.note)
	} else {
		body += prefixLines("  ", a.note)
	}
	if first := f.firstWith(body, fold.Hosts[0]); first != "" {
		body = out.paint(faint, "= the same output as "+oneLine(first)) + "\n"
	} else if a.truncated {
		body += out.paint(faint, "… "+truncatedNote) + "\n"
	}
	return heading + ": " + verdict + "\n" + body
}

// firstWith returns an earlier host whose long output was body, if there is one.
func (f *folder) firstWith(body, host string) string {
	if strings.Count(body, "\n") <= repeatLines {
		return ""
	}
	if f.shown == nil {
		f.shown = map[[sha256.Size]byte]string{}
	}
	digest := sha256.Sum256([]byte(body))
	first, ok := f.shown[digest]
	if !ok {
		f.shown[digest] = host
	}
	return first
}
