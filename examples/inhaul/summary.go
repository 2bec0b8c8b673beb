package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// summarize returns the counts of a run, and its failed hosts by cause. Their
// ranges are never cut short, since they are what one runs next.
func summarize(to stream, s runner.Summary, took time.Duration) string {
	var b strings.Builder
	if to.terminal {
		b.WriteString("\n")
	}
	fmt.Fprintf(&b, "%s in %s: %s", plural(s.Succeeded+s.Failed+s.Skipped, "host"), brief(took), to.paint(green, fmt.Sprint(s.Succeeded, " ok")))
	if s.Failed > 0 {
		b.WriteString(", " + to.paint(red, fmt.Sprint(s.Failed, " failed")))
	}
	if s.Skipped > 0 {
		b.WriteString(", " + to.paint(yellow, fmt.Sprint(s.Skipped, " skipped")))
	}
	if s.Resumed > 0 {
		fmt.Fprintf(&b, " (%d from the journal)", s.Resumed)
	}
	b.WriteString("\n")
	for _, c := range s.Causes {
		count := to.paint(red, fmt.Sprintf("%5d", len(c.Hosts)))
		fmt.Fprintf(&b, "%s %s: %s\n", count, oneLine(nameCause(c.Err)), to.paint(bold, oneLine(inventory.FoldNames(c.Hosts))))
	}
	return b.String()
}

// nameCause says what the hosts of one [runner.Cause] have in common.
func nameCause(e *transport.Error) string {
	text := string(e.Kind)
	switch e.Kind {
	case transport.ErrExit:
		return fmt.Sprint("exit status ", e.ExitCode)
	case transport.ErrTimeout, transport.ErrLost, transport.ErrCanceled, transport.ErrProtocol:
		if e.Phase != "" {
			text += " in " + string(e.Phase)
		}
	default:
	}
	if e.Via != "" {
		text += " via " + e.Via
	}
	if flag := flagOf(e.Option); flag != "" {
		text += " (" + flag + ")"
	}
	if d := e.Diagnosis; d != nil && d.Kind != transport.BlockedOnOther {
		text += ", " + strings.TrimSpace(string(d.Kind)+" "+d.Target)
	}
	switch e.Effect {
	case transport.Survivors:
		text += ", processes survived"
	case transport.Unknown:
		text += ", outcome unknown"
	default:
	}
	return text
}
