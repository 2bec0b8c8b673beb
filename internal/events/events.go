package runner

import (
	"context"
	"errors"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

const (
	// maxWaitingEvents is for starts and phases, which a result repeats. The other
	// events have twice the room.
	maxWaitingEvents = 16 << 10
	// flushWithin is how long Close lets hooks catch up.
	flushWithin = time.Second
	// batchFor lets events gather, so that a busy client wakes its hooks seldom.
	batchFor = time.Millisecond
)

// events carries notices from operations to each set of hooks.
type events struct {
	queues     []*queue
	quietAfter time.Duration
	wantKills  bool
	wantQuiet  bool
	dropped    atomic.Int64
	panicked   atomic.Pointer[streamError] // the first
}

// A notice is an event in the small form in which it waits.
type notice struct {
	story   *story
	hook    hookName
	attempt int32
	age     time.Duration
	phase   transport.Phase
	via     string
	remark  *remark
}

// A remark is what only the rarer events carry.
type remark struct {
	err        error
	quiet      time.Duration
	lastLine   string
	phases     []PhaseTime
	outputOpen bool
}

func (n notice) event() Event {
	e := Event{
		Time: n.story.start.Add(n.age), ID: n.story.id, Host: n.story.host, Op: n.story.name,
		Phase: n.phase, Via: hosttext.Line(n.via), Attempt: int(n.attempt), Age: n.age, Context: n.story.caller,
	}
	if r := n.remark; r != nil {
		e.Err, e.Quiet, e.LastLine, e.Phases, e.OutputOpen = r.err, r.quiet, r.lastLine, r.phases, r.outputOpen
	}
	return e
}

// A queue feeds one set of hooks.
type queue struct {
	events *events
	hooks  [hookCount]func(Event)
	wake   chan struct{}
	flush  chan struct{} // closed to deliver the rest and end
	stop   context.CancelFunc
	done   chan struct{}

	mu      sync.Mutex
	waiting []notice
}

func (e *events) start(sets []Hooks, quietAfter time.Duration, work *tracker) {
	e.quietAfter = quietAfter
	for _, hooks := range sets {
		ctx, stop := context.WithCancel(context.Background())
		q := &queue{
			events: e, hooks: hooks.table(), stop: stop,
			wake: make(chan struct{}, 1), flush: make(chan struct{}), done: make(chan struct{}),
		}
		e.queues = append(e.queues, q)
		e.wantKills = e.wantKills || hooks.Kill != nil
		e.wantQuiet = e.wantQuiet || hooks.Quiet != nil && quietAfter > 0
		go func() {
			defer close(q.done)
			err := work.do(ctx, work.chores, task{name: "event hook"}, watchdog.Limits{Total: watchdog.Never, Grace: returnWithin}, q.run)
			if exit, ok := errors.AsType[*watchdog.PanicError](err); ok { // by runtime.Goexit
				e.panicked.CompareAndSwap(nil, &streamError{"event hook", exit})
			}
		}()
	}
}

func (e *events) send(n notice) {
	room := maxWaitingEvents
	if n.hook != startHook && n.hook != phaseHook {
		room *= 2
	}
	for _, q := range e.queues {
		if q.hooks[n.hook] == nil {
			continue
		}
		q.mu.Lock()
		length := len(q.waiting)
		if length < room {
			q.waiting = append(q.waiting, n)
		} else {
			e.dropped.Add(1)
		}
		q.mu.Unlock()
		if length == 0 {
			select {
			case q.wake <- struct{}{}:
			default:
			}
		}
	}
}

func (q *queue) run(ctx context.Context, _ watchdog.Progress) error {
	var batch []notice
	for last := false; !last; {
		select {
		case <-q.wake:
			select {
			case <-time.After(batchFor):
			case <-q.flush:
			}
		case <-q.flush:
			last = true
		}
		q.mu.Lock()
		batch, q.waiting = q.waiting, batch[:0]
		q.mu.Unlock()
		for _, n := range batch {
			if ctx.Err() == nil {
				q.deliver(n)
			} else {
				q.events.dropped.Add(1)
			}
		}
		clear(batch)
	}
	return nil
}

func (q *queue) deliver(n notice) {
	defer func() {
		if v := recover(); v != nil {
			failure := &streamError{"event hook", &watchdog.PanicError{Value: v, Stack: debug.Stack()}}
			q.events.panicked.CompareAndSwap(nil, failure)
			n.story.abort(failure)
		}
	}()
	q.hooks[n.hook](n.event())
}

// close delivers what it can, and returns the first panic of a hook.
func (e *events) close(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, flushWithin)
	defer cancel()
	for _, q := range e.queues {
		close(q.flush)
	}
	for _, q := range e.queues {
		select {
		case <-q.done:
		case <-ctx.Done():
		}
		q.stop()
	}
	for _, q := range e.queues {
		<-q.done
		q.mu.Lock()
		e.dropped.Add(int64(len(q.waiting)))
		q.waiting = nil
		q.mu.Unlock()
	}
	if failure := e.panicked.Load(); failure != nil {
		return failure
	}
	return nil
}
