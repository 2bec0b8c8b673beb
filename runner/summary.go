package runner

import (
	"fmt"
	"strings"

	"github.com/inhaul/inhaul/internal/call"
	"github.com/inhaul/inhaul/internal/fleet"
	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// A Summary is how a run of [Each] went. [WithSummary] asks for one.
type Summary struct {
	// Every host is counted in one of these. Skipped is for [transport.ErrSkipped].
	Succeeded, Failed, Skipped int
	// Resumed is how many of the outcomes came from a [Journal].
	Resumed int
	// Causes groups the hosts that did not succeed, the largest group first.
	Causes []Cause
	// Retry lists the hosts that did not succeed, in their order: those to try
	// again if the work can be repeated.
	Retry []inventory.Host
	// Untouched lists those of them on which nothing started: they are safe to
	// try again whatever the work.
	Untouched []inventory.Host
}

// A Cause is the hosts that failed in the same way: with one kind, phase, effect,
// jump host, limit and exit code, and blocked on the same thing. Errors of the
// caller's own function are the same if their text is, but for the host's name and address.
type Cause struct {
	// Hosts holds their names, in their order.
	Hosts []string
	// Err is the error of the first of them, as [transport.ErrorOf] gives it.
	Err *transport.Error
}

// OK reports whether every host succeeded.
func (s Summary) OK() bool { return s.Failed+s.Skipped == 0 }

const (
	maxCausesShown = 50
	// maxLine is the most of a host list, or of a host's text, that a message quotes.
	maxLine = 200
)

// String returns the counts on one line, and each of the first 50 causes on two. It
// is safe to print.
func (s Summary) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%d succeeded, %d failed", s.Succeeded, s.Failed)
	if s.Skipped > 0 {
		fmt.Fprintf(&b, ", %d skipped", s.Skipped)
	}
	if s.Resumed > 0 {
		fmt.Fprintf(&b, " (%d from the journal)", s.Resumed)
	}
	shown := s.Causes[:min(len(s.Causes), maxCausesShown)]
	for _, c := range shown {
		message := c.Err.Error()
		if fleet.FromFunction(c.Err) { // which concerns no command, so it has no effect to state
			message = hosttext.Line(c.Err.Host + ": " + call.Reason(c.Err))
		}
		fmt.Fprintf(&b, "\n  %d %s: %s\n    %s", len(c.Hosts), string(c.Err.Kind), abridge(inventory.FoldNames(c.Hosts)), message)
	}
	if more := len(s.Causes) - len(shown); more > 0 {
		fmt.Fprintf(&b, "\n  and %d more causes", more)
	}
	return b.String()
}

// abridge keeps the start of a host list that would fill the screen.
func abridge(list string) string {
	if cut := strings.LastIndex(list[:min(len(list), maxLine)], ","); len(list) > maxLine && cut > 0 {
		list = list[:cut] + ",…"
	}
	return hosttext.Line(list)
}

func newSummary(t *fleet.Tally) Summary {
	s := t.Summary()
	return Summary{
		Succeeded: s.Succeeded, Failed: s.Failed, Skipped: s.Skipped, Resumed: s.Resumed, Retry: s.Retry, Untouched: s.Untouched,
		Causes: convertAll(s.Causes, func(c fleet.Cause) Cause { return Cause(c) }),
	}
}
