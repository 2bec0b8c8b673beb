package runner

import (
	"context"

	"github.com/inhaul/inhaul/internal/call"
	"github.com/inhaul/inhaul/internal/fleet"
	"github.com/inhaul/inhaul/internal/fleet/waves"
	"github.com/inhaul/inhaul/inventory"
)

// A WaveSize is how many hosts a wave has. Set one of its fields.
type WaveSize struct {
	Hosts int `json:"hosts,omitempty"`
	// Percent is of all the hosts in the run. It rounds down, but not to zero.
	Percent int `json:"percent,omitempty"`
}

// ParseWaves reads a list of sizes such as "1,10%". Blank text is no waves. Its
// error is of kind [transport.ErrConfig].
func ParseWaves(list string) ([]WaveSize, error) {
	parsed, err := waves.Parse(list)
	if err != nil {
		return nil, call.Refuse("", "", err)
	}
	var sizes []WaveSize
	for _, size := range parsed {
		sizes = append(sizes, WaveSize(size))
	}
	return sizes, nil
}

// WithWaves takes the hosts in order, in waves of these sizes, the last of which
// repeats. A wave begins once every outcome of the one before has been read. The
// concurrency still applies within it. The default is one wave.
func WithWaves(sizes ...WaveSize) EachOption {
	return func(s *eachSettings) {
		s.Waves = nil
		for _, size := range sizes {
			s.reject(waves.Size(size).Validate())
			s.Waves = append(s.Waves, waves.Size(size))
		}
	}
}

// A Wave is one that is about to begin.
type Wave struct {
	Number   int              // counted from 1, so the first that a hook sees is 2
	Total    int              // how many waves the run has
	Hosts    []inventory.Host // its own
	Previous []inventory.Host // those of the wave that has just ended
	Failures int              // in the whole run so far
}

// WithBetweenWaves calls hook before each wave but the first, to check health,
// pause or ask. If it returns an error or panics, the remaining hosts get
// [transport.ErrSkipped], wrapping that. It is not called once the run has stopped,
// nor for a wave that a [Journal] already holds. Its context ends with the run's,
// and when the channel of [WithStop] is closed.
func WithBetweenWaves(hook func(ctx context.Context, next Wave) error) EachOption {
	return func(s *eachSettings) {
		s.BetweenWaves = nil
		if hook != nil {
			s.BetweenWaves = func(ctx context.Context, next fleet.Wave) error { return hook(ctx, Wave(next)) }
		}
	}
}
