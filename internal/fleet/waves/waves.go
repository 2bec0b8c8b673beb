// Package waves is the arithmetic of a rollout: which hosts go together, and when
// there have been too many failures. It is pure, so a workflow may replay it.
package waves

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// A Size is a number of hosts, or a percentage of them all. One field is set.
type Size struct {
	Hosts   int `json:"hosts,omitempty"`
	Percent int `json:"percent,omitempty"`
}

// Validate reports why s is not the size of a wave.
func (s Size) Validate() error {
	switch {
	case s.Hosts != 0 && s.Percent != 0:
		return fmt.Errorf("a wave has both a count (%d) and a percentage (%d%%)", s.Hosts, s.Percent)
	case s.Percent < 0 || s.Percent > 100:
		return fmt.Errorf("a wave of %d%% is not between 1%% and 100%%", s.Percent)
	case s.Percent == 0 && s.Hosts < 1:
		return fmt.Errorf("a wave needs at least one host, not %d", s.Hosts)
	}
	return nil
}

// of returns the size among total hosts. A percentage rounds down, but not to zero.
func (s Size) of(total int) int { return max(1, s.Hosts, total*s.Percent/100) }

// Parse reads a list such as "1,10%". Blank text is no waves.
func Parse(list string) ([]Size, error) {
	if strings.TrimSpace(list) == "" {
		return nil, nil
	}
	var sizes []Size
	for word := range strings.SplitSeq(list, ",") {
		number, percent := strings.CutSuffix(strings.TrimSpace(word), "%")
		n, err := strconv.Atoi(number)
		if err != nil {
			return nil, fmt.Errorf("the wave size %q is not a whole number or percentage, such as 5 or 10%%", word)
		}
		size := Size{Hosts: n}
		if percent {
			size = Size{Percent: n}
		}
		if err := size.Validate(); err != nil {
			return nil, err
		}
		sizes = append(sizes, size)
	}
	return sizes, nil
}

// A Span is the hosts from index Start up to, but not including, End.
type Span struct{ Start, End int }

// Split divides total hosts into waves of the given valid sizes, the last of which
// repeats. With no sizes they are one wave.
func Split(total int, sizes []Size) []Span {
	var spans []Span
	for start := 0; start < total; {
		n := total - start
		if len(sizes) > 0 {
			n = min(n, sizes[min(len(spans), len(sizes)-1)].of(total))
		}
		spans = append(spans, Span{start, start + n})
		start += n
	}
	return spans
}

// Exceeded says why a run has to stop once it has more failures than it tolerates,
// and returns nil until then. A negative tolerance is no threshold.
func Exceeded(failures, tolerated int) error {
	switch {
	case tolerated < 0 || failures <= tolerated:
		return nil
	case tolerated == 0:
		return errors.New("another host failed, and the run tolerates no failure")
	}
	return fmt.Errorf("more hosts failed than the %d that the run tolerates", tolerated)
}
