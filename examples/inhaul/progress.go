package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

const (
	slowestShown = 5
	// A host is slow, and worth a line, once it has taken this long.
	slowAfter = 500 * time.Millisecond
)

// A progress follows a run. Its methods may be called concurrently.
type progress struct {
	client *runner.Client
	start  time.Time

	mu      sync.Mutex
	counts  status
	running map[*hostRun]bool
}

// A meter is how far a host's transfer is. Total is zero if that is not known.
type meter struct {
	moved, total atomic.Int64
}

func (m *meter) set(p runner.Progress) {
	m.moved.Store(p.Bytes)
	m.total.Store(max(p.Total, 0))
}

// A status is a run at one moment.
type status struct {
	total, done, failed, running int
	wave                         string
	age                          time.Duration
	slowest                      []slowHost
}

type slowHost struct {
	name, phase, detail string
	age                 time.Duration
	moved, total        int64
}

func newProgress(client *runner.Client, hosts int) *progress {
	return &progress{client: client, start: time.Now(), counts: status{total: hosts}, running: map[*hostRun]bool{}}
}

func (p *progress) locked(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

func (p *progress) begin(t *hostRun)    { p.locked(func() { p.running[t] = true }) }
func (p *progress) end(t *hostRun)      { p.locked(func() { delete(p.running, t) }) }
func (p *progress) setWave(wave string) { p.locked(func() { p.counts.wave = wave }) }

func (p *progress) count(err error) {
	p.locked(func() {
		p.counts.done++
		if err != nil && !errors.Is(err, transport.ErrSkipped) {
			p.counts.failed++
		}
	})
}

func (p *progress) now() status {
	var s status
	var running []*hostRun
	p.locked(func() { s, running = p.counts, slices.Collect(maps.Keys(p.running)) })
	s.running, s.age = len(running), time.Since(p.start)

	slices.SortFunc(running, func(a, b *hostRun) int {
		return cmp.Or(a.start.Compare(b.start), cmp.Compare(a.host.Name, b.host.Name))
	})
	activities := map[string]runner.Activity{}
	for _, a := range p.client.Snapshot() {
		activities[a.Host] = a
	}
	for _, t := range running[:min(len(running), slowestShown)] {
		if age := time.Since(t.start); age >= slowAfter {
			h := slowHost{name: oneLine(t.host.Name), age: age, moved: t.meter.moved.Load(), total: t.meter.total.Load()}
			h.phase, h.detail = describeActivity(activities[t.host.Name])
			s.slowest = append(s.slowest, h)
		}
	}
	return s
}

// describeActivity takes the zero Activity for a host that is between two operations.
func describeActivity(a runner.Activity) (phase, detail string) {
	phase = cmp.Or(string(a.Phase), "waiting")
	if a.Via != "" {
		phase += " via " + oneLine(a.Via)
	}
	switch {
	case a.LastError != nil:
		return phase, fmt.Sprintf("attempt %d, after: %s", a.Attempt, reason(a.LastError))
	case a.LastLine != "" && a.Quiet >= 5*time.Second:
		return phase, fmt.Sprintf("quiet for %v: %s", a.Quiet.Truncate(time.Second), oneLine(a.LastLine))
	}
	return phase, oneLine(a.LastLine)
}

func (s status) headline() string {
	text := fmt.Sprintf("%d/%d done", s.done, s.total)
	if s.failed > 0 {
		text += fmt.Sprintf(", %d failed", s.failed)
	}
	text += fmt.Sprintf(", %d running", s.running)
	if s.wave != "" {
		text += ", " + s.wave
	}
	return text + ", " + s.age.Truncate(time.Second).String()
}

// String returns s as one line, for a log.
func (s status) String() string {
	text, separator := s.headline(), "; slowest: "
	for _, h := range s.slowest {
		text += fmt.Sprintf("%s%s (%s, %v)", separator, h.name, h.phase, h.age.Truncate(time.Second))
		separator = ", "
	}
	return text
}

// draw returns s as lines for a terminal. It takes at most half of the rows, and
// leaves the last column free.
func (s status) draw(to stream, width, height int) []string {
	width--
	head := s.headline()
	if s.total > 1 {
		head = bar(int64(s.done), int64(s.total), min(24, width-len(head))) + head
	}
	lines := []string{to.paint(bold, clip(head, width))}

	shown := s.slowest[:min(len(s.slowest), max(0, height/2-1))]
	var nameWidth, phaseWidth int
	for _, h := range shown {
		nameWidth, phaseWidth = max(nameWidth, utf8.RuneCountInString(h.name)), max(phaseWidth, utf8.RuneCountInString(h.phase))
	}
	nameWidth = min(nameWidth, max(8, width-phaseWidth-8))
	for _, h := range shown {
		line := fmt.Sprintf(" %-*s %-*s %4v  ", nameWidth, clip(h.name, nameWidth), phaseWidth, h.phase, h.age.Truncate(time.Second))
		if h.moved > 0 || h.total > 0 {
			h.detail = h.transfer(width - utf8.RuneCountInString(line))
		}
		lines = append(lines, to.paint(faint, clip(strings.TrimRight(line+h.detail, " "), width)))
	}
	return lines
}

// transfer returns a bar and figures, as many as fit in width.
func (h slowHost) transfer(width int) string {
	rate := byteSize(int64(float64(h.moved)/h.age.Seconds())) + "/s"
	if h.total == 0 {
		return byteSize(h.moved) + ", " + rate
	}
	const barWidth, percentWidth = 24, 4
	text := bar(h.moved, h.total, min(barWidth, width-percentWidth)) + fmt.Sprintf("%3d%%", 100*min(h.moved, h.total)/h.total)
	if figures := " of " + byteSize(h.total) + ", " + rate; utf8.RuneCountInString(text+figures) <= width {
		text += figures
	}
	return text
}

// bar returns a bar and a space in width characters, or nothing if that is too few.
func bar(done, total int64, width int) string {
	cells := width - len("[] ")
	if cells < 4 {
		return ""
	}
	full := int(int64(cells) * min(done, total) / total)
	return "[" + strings.Repeat("#", full) + strings.Repeat("-", cells-full) + "] "
}
