package shelltransport

import (
	"context"
	"io"
)

// A Channel is one program on a host, with its three streams. They carry bytes
// exactly, unless the Request asked for a terminal.
type Channel interface {
	// Write writes to the program's stdin. It may block until Close.
	io.Writer
	// CloseWrite ends the program's stdin. It is never called during a Write.
	CloseWrite() error
	// Stdout and Stderr return the program's output, and are both read at once. A
	// Read returns io.EOF at the end, or any error once the link is gone. It has
	// to return after Close, or at the latest after the function of [WithClose].
	Stdout() io.Reader
	Stderr() io.Reader
	// Wait returns the program's exit status, 128+n after signal n, or why there
	// is none. It returns once ctx ends, and may be called more than once. An error
	// that is a [*transport.Error] gives its kind to the call; any other is "lost".
	Wait(ctx context.Context) (status int, err error)
	// Close ends the program's stdin and lets go of its output, without
	// blocking. It frees every Write at once, even on a dead link. It
	// may be called more than once, from any goroutine.
	Close() error
}

// A Request says what program to start. Args and Line are the same program in two
// forms; an Opener uses whichever suits its channel.
type Request struct {
	// Args is the program and its arguments, for a channel that starts it directly.
	Args []string
	// Line is text for a login shell, for a channel that goes through one. It is
	// empty if a Raw command asks for the host's own shell.
	Line string
	// Terminal asks for a pseudo-terminal. An Opener that has none returns an
	// error of kind [transport.ErrConfig].
	Terminal bool
	// Extra marks the second channel of one command. The runner's pool does not
	// count it, so an Opener whose connection has no room for it should find some
	// elsewhere.
	Extra bool
	// Raw says that the program is the user's own command, with no supervisor.
	Raw bool
}

// An Opener starts a program on one host. It returns promptly once ctx ends; ctx has
// no bearing on the Channel afterwards. It is called from several goroutines at once.
//
// An error that is a [*transport.Error] gives its kind to the call, and wraps
// [transport.ErrBusy] if the host has no session to spare; any other is "lost".
// For a Raw command it also gives its effect, as the program is the command.
type Opener func(ctx context.Context, req Request) (Channel, error)
