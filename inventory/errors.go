package inventory

import (
	"errors"
	"fmt"
)

// ErrUntrusted is matched by the error for whatever [WithUntrustedSources] refuses.
var ErrUntrusted = errors.New("refused, because the inventory is not trusted (WithUntrustedSources)")

// A SourceError says what is wrong with a source, and where.
type SourceError struct {
	File string
	Line int // from 1; 0 if the fault is not on one line
	Err  error
}

func (e *SourceError) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %v", e.File, e.Err)
	}
	return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err)
}

func (e *SourceError) Unwrap() error { return e.Err }
