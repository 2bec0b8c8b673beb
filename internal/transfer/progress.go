package transfer

import (
	"sync"

	"github.com/inhaul/inhaul/transport"
)

// A progress counts a transfer's bytes, and reports them to the runner.
type progress struct {
	report func(transport.Progress)

	mu  sync.Mutex
	now transport.Progress
}

func newProgress(report func(transport.Progress)) *progress {
	return &progress{report: report, now: transport.Progress{Total: -1}}
}

func (p *progress) update(change func(*transport.Progress)) {
	if p.report == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.now)
	p.report(p.now)
}

// alive reports the same figures again, which resets the runner's stall limit.
func (p *progress) alive() { p.update(func(*transport.Progress) {}) }

func (p *progress) begin(total int64) {
	p.update(func(now *transport.Progress) { *now = transport.Progress{Total: total} })
}

func (p *progress) add(path string, n int64) {
	p.update(func(now *transport.Progress) {
		now.Path, now.Bytes = path, now.Bytes+n
		if now.Total >= 0 {
			now.Total = max(now.Total, now.Bytes)
		}
	})
}

func (p *progress) finish() { p.update(func(now *transport.Progress) { now.Total = now.Bytes }) }
