package supervisor

import (
	"context"
	"io"
)

// A Channel is one program on a host, with its three streams: an SSH session,
// or a local child process.
type Channel interface {
	// Write writes to the program's stdin. It may block until Close.
	io.Writer
	// CloseWrite ends the program's stdin. It is never called during a Write.
	CloseWrite() error
	// Stdout and Stderr return the program's output. A Read returns io.EOF
	// at its end, or any error once the link is gone. It may outlast Close, but
	// not the connection.
	Stdout() io.Reader
	Stderr() io.Reader
	// Exited is closed when the program has exited or never will be seen to,
	// even if its output is still open. Status is valid from then on.
	Exited() <-chan struct{}
	// Status returns the exit status, 128+n after signal n, or why there is none.
	Status() (int, error)
	// Close ends the program's stdin and lets go of its output, without
	// blocking. It frees every Write at once, even on a dead link. It
	// may be called more than once, from any goroutine.
	Close() error
}

// A Request says what channel to open.
type Request struct {
	// Line is the text for the login shell.
	Line string
	// Terminal asks for a pseudo-terminal.
	Terminal bool
	// Extra marks the second channel of one command. The runner's pool does not
	// count it, so if the connection has no room for it the opener should find
	// some elsewhere, on a connection that lives as long as the channel.
	Extra bool
}

// An Opener starts a program on one host, and returns promptly once ctx ends.
// Its errors are a [*transport.Error], wrapping [transport.ErrBusy] when the
// server has no session to spare. It reports no phase.
type Opener func(ctx context.Context, req Request) (Channel, error)
