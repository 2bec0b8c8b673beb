//go:build !unix

package streams

import (
	"context"
	"os"
)

// awaitInput returns at once: on this system only a deadline interrupts a read.
func awaitInput(ctx context.Context, _ *os.File) error { return ctx.Err() }
