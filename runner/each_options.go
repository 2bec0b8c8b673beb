package runner

import (
	"cmp"
	"fmt"
	"time"

	"github.com/inhaul/inhaul/internal/fleet"
	"github.com/inhaul/inhaul/internal/pool"
	"github.com/inhaul/inhaul/watchdog"
)

// An EachOption configures [Each].
type EachOption func(*eachSettings)

type eachSettings struct {
	fleet.Config
	summary *Summary
}

func newEachSettings(opts []EachOption) eachSettings {
	s := eachSettings{Config: fleet.Config{MaxFailures: -1}}
	for _, opt := range opts {
		opt(&s)
	}
	s.Concurrency = min(cmp.Or(s.Concurrency, 64), pool.RoomFor(8)) // a host may hold a connection, a local command's pipes and a file
	s.HostTimeout = cmp.Or(s.HostTimeout, watchdog.Never)
	return s
}

func (s *eachSettings) reject(err error) { s.Invalid = cmp.Or(s.Invalid, err) }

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
	return func(s *eachSettings) { s.Concurrency = notNegative(s, "WithConcurrency", n) }
}

// WithMaxFailures tolerates n failed hosts over the whole run, whatever the
// failure and the wave, so 0 stops at the first. After one more, hosts in flight
// finish and the others get [transport.ErrSkipped]. By default nothing stops a run.
func WithMaxFailures(n int) EachOption {
	return func(s *eachSettings) { s.MaxFailures = notNegative(s, "WithMaxFailures", n) }
}

// WithHostTimeout limits the whole of one host's function, by ending its context.
// Waiting does not count: neither for the host to begin, nor in the [Client]'s queue
// for a session or a connection. The default is no limit beyond those of each
// operation. It gives [transport.ErrTimeout].
func WithHostTimeout(d time.Duration) EachOption {
	return func(s *eachSettings) { s.HostTimeout = notNegative(s, "WithHostTimeout", d) }
}

// WithInputOrder yields the outcomes in the order of the hosts. A slow host still
// holds up no other's work, so the outcomes behind it wait in memory.
func WithInputOrder() EachOption { return func(s *eachSettings) { s.InOrder = true } }

// WithStop ends the run gently once stop is closed: hosts in flight finish, and
// the others get [transport.ErrSkipped]. To end those in flight too, cancel the context.
func WithStop(stop <-chan struct{}) EachOption { return func(s *eachSettings) { s.Stop = stop } }

// WithJournal records the run in j, and resumes the run that j holds. Nil is no journal.
func WithJournal(j *Journal) EachOption {
	return func(s *eachSettings) { s.Journal = cmp.Or(j, &Journal{}).journal }
}

// WithSummary sets *summary when the loop ends. It covers every host, also when
// the loop was left early.
func WithSummary(summary *Summary) EachOption { return func(s *eachSettings) { s.summary = summary } }
