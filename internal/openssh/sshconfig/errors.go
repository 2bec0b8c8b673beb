package sshconfig

import (
	"errors"
	"fmt"
)

// ErrExecRefused means that a local program would have to run, and [Options.NoExec] forbids it.
var ErrExecRefused = errors.New("running local programs is not allowed")

// A Position is where a setting was written. The zero value is the command line.
type Position struct {
	File string
	Line int
}

func (p Position) String() string {
	if p.File == "" {
		return "ssh arguments"
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// An Error is a fault in one line or option.
type Error struct {
	Position
	Err error
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %v", e.Position, e.Err) }

func (e *Error) Unwrap() error { return e.Err }

// A Problem is a setting that applies to a host and cannot be honoured.
type Problem struct {
	Position
	Keyword string
	Err     error
	// Fatal means that going on could reach another machine than ssh would, or
	// check less, or that ssh itself would stop. Any other Problem is a warning.
	Fatal bool
}

func (p Problem) Error() string { return fmt.Sprintf("%s: %s: %v", p.Position, p.Keyword, p.Err) }

func (p Problem) Unwrap() error { return p.Err }
