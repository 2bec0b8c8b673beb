package runner

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/inhaul/inhaul/internal/fleet"
	"github.com/inhaul/inhaul/inventory"
)

// An Outcome is what became of one host in [Each].
type Outcome[T any] struct {
	Host  inventory.Host
	Index int // of Host in the list
	// Value and Err are what the function returned. If it did not, or was cut
	// short, Err is a [*transport.Error]; [transport.ErrorOf] makes one of any.
	Value    T
	Err      error
	Duration time.Duration // from when the host's function began

	// Untouched says that the host failed or was skipped before any operation had
	// started on it, so that trying again is safe. The Effect of Err speaks of
	// the last operation alone.
	Untouched bool
	// Resumed says that the outcome comes from a [Journal]: nothing ran this time.
	Resumed bool
}

// Each calls fn for every host, many at a time, and yields the outcomes as they
// come. Nothing runs until the sequence is ranged over, and each range runs it all.
// An outcome holds its host's slot until it is read, so memory follows the
// concurrency and not the number of hosts.
//
// Every host gets exactly one outcome. One host's error or panic touches no other.
// Once ctx ends, hosts that have not begun fail as not started, and an fn that
// does not return within the grace limit of its operations plus 2 seconds is
// abandoned. Leaving the loop early cancels the rest, and waits for them likewise.
// A bad option is every host's error, of kind [transport.ErrConfig].
func Each[T any](ctx context.Context, hosts []inventory.Host, fn func(context.Context, inventory.Host) (T, error), opts ...EachOption) iter.Seq[Outcome[T]] {
	s := newEachSettings(opts)
	if fn == nil {
		s.reject(errors.New("the function for each host is nil"))
	}
	return func(yield func(Outcome[T]) bool) {
		config := s.Config
		if s.summary != nil {
			config.Tally = fleet.NewTally(hosts)
			defer func() { *s.summary = newSummary(config.Tally) }()
		}
		fleet.Run(ctx, hosts, fn, config, func(o fleet.Outcome[T]) bool { return yield(Outcome[T](o)) })
	}
}
