package runner

import (
	"cmp"
	"fmt"
	"time"

	"github.com/inhaul/inhaul/internal/fleet/waves"
	"github.com/inhaul/inhaul/watchdog"
)

// An EachOption configures [Each].
type EachOption func(*eachSettings)

type eachSettings struct {
	concurrency  int
	waves        []waves.Size
	betweenWaves waveHook
	maxFailures  int // negative for no threshold
	hostTimeout  time.Duration
	inOrder      bool
	stop         <-chan struct{}
	journal      *Journal
	summary      *Summary

	invalid error // the first bad option
}

func newEachSettings(opts []EachOption) eachSettings {
	s := eachSettings{maxFailures: -1}
	for _, opt := range opts {
		opt(&s)
	}
	s.concurrency = min(cmp.Or(s.concurrency, 64), hostsThatFit(descriptorsPerHost))
	s.hostTimeout = cmp.Or(s.hostTimeout, watchdog.Never)
	return s
}

func (s *eachSettings) reject(err error) { s.invalid = cmp.Or(s.invalid, err) }

// notNegative rejects a negative value, and returns zero in its place.
func notNegative[N int | time.Duration](s *eachSettings, option string, n N) N {
	if n < 0 {
		s.reject(fmt.Errorf("the value given to %s is negative (%v)", option, n))
	}
	return max(n, 0)
}

// WithConcurrency sets how many hosts are in flight at once. The default is 64.
// Either is lowered to fit the limit on file descriptors.
func WithConcurrency(n int) EachOption {
	return func(s *eachSettings) { s.concurrency = notNegative(s, "WithConcurrency", n) }
}

// WithMaxFailures tolerates n failed hosts over the whole run, whatever the
// failure and the wave, so 0 stops at the first. After one more, hosts in flight
// finish and the others get [transport.ErrSkipped]. By default nothing stops a run.
func WithMaxFailures(n int) EachOption {
	return func(s *eachSettings) { s.maxFailures = notNegative(s, "WithMaxFailures", n) }
}

// WithHostTimeout limits the whole of one host's function, by ending its context.
// Waiting does not count: neither for the host's turn, nor in the [Client]'s queue
// for a session or a connection. The default is no limit beyond those of each
// operation. It gives [transport.ErrTimeout].
func WithHostTimeout(d time.Duration) EachOption {
	return func(s *eachSettings) { s.hostTimeout = notNegative(s, "WithHostTimeout", d) }
}

// WithInputOrder yields the outcomes in the order of the hosts. A slow host still
// holds up no other's work, so the outcomes behind it wait in memory.
func WithInputOrder() EachOption { return func(s *eachSettings) { s.inOrder = true } }

// WithStop ends the run gently once stop is closed: hosts in flight finish, and
// the others get [transport.ErrSkipped]. To end those in flight too, cancel the context.
func WithStop(stop <-chan struct{}) EachOption { return func(s *eachSettings) { s.stop = stop } }

// WithJournal records the run in j, and resumes the run that j holds. Nil is no journal.
func WithJournal(j *Journal) EachOption { return func(s *eachSettings) { s.journal = j } }

// WithSummary sets *summary when the loop ends. It covers every host, also when
// the loop was left early.
func WithSummary(summary *Summary) EachOption { return func(s *eachSettings) { s.summary = summary } }
