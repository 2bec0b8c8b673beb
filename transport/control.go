package transport

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Control acts on a running command. Its functions may be called from any goroutine.
// They return once the host has answered, or ctx or the command's call has ended.
type Control struct {
	// Signal sends a signal to the command's own process, and not to its children.
	Signal func(ctx context.Context, sig Signal) error
	// Resize changes the size of the command's terminal.
	Resize func(ctx context.Context, size Size) error
}

// ErrEnded is wrapped by the [ErrConflict] error of a [Control] whose command has ended.
var ErrEnded = errors.New("the command has ended")

// A Signal is a signal's name without its "SIG". The numbers differ between systems.
type Signal string

// The signals that can be sent.
const (
	SIGHUP   Signal = "HUP"
	SIGINT   Signal = "INT"
	SIGQUIT  Signal = "QUIT"
	SIGKILL  Signal = "KILL"
	SIGUSR1  Signal = "USR1"
	SIGUSR2  Signal = "USR2"
	SIGTERM  Signal = "TERM"
	SIGWINCH Signal = "WINCH"
)

// Validate reports whether s is one of this package's signals.
func (s Signal) Validate() error {
	known := []Signal{SIGHUP, SIGINT, SIGQUIT, SIGKILL, SIGUSR1, SIGUSR2, SIGTERM, SIGWINCH}
	if !slices.Contains(known, s) {
		return fmt.Errorf("the signal %.20q is none of %v", s, known)
	}
	return nil
}

// A Terminal describes the terminal of a PTY command.
type Terminal struct {
	// Type is the value of TERM. Zero means the driver's, which over SSH is "xterm".
	Type string
	// Size is the size at the start. Zero means 80 columns and 24 rows.
	Size Size
}

// A Size is that of a terminal, in characters.
type Size struct {
	Columns, Rows uint16
}

// Validate reports why s is no size.
func (s Size) Validate() error {
	if s.Columns == 0 || s.Rows == 0 {
		return fmt.Errorf("a terminal cannot have %d columns and %d rows", s.Columns, s.Rows)
	}
	return nil
}

func (t Terminal) validate() error {
	if strings.ContainsFunc(t.Type, func(r rune) bool { return r <= ' ' || r > '~' }) || len(t.Type) > 100 {
		return fmt.Errorf("%.40q is not the name of a terminal type", t.Type)
	}
	if t.Size == (Size{}) {
		return nil
	}
	return t.Size.Validate()
}
