package transport

import (
	"context"
	"errors"

	"github.com/inhaul/inhaul/inventory"
)

// A Transport connects to hosts. It is safe for concurrent use. If it holds
// anything between calls it also implements [io.Closer], and whoever made it
// closes it.
type Transport interface {
	// Dial makes one attempt to connect and log in, reporting each phase with
	// [Enter]. It returns promptly once ctx ends; ctx has no bearing on the
	// Conn afterwards. Failures should be an [*Error] with a Kind and a Phase.
	Dial(ctx context.Context, host inventory.Host) (Conn, error)
}

// A Conn is a connection to one host. It is safe for concurrent use.
type Conn interface {
	// Run runs cmd, reporting each phase with [Enter], and returns its exit
	// status, which is 128+n after signal n. The error is nil exactly when that
	// status was seen, zero or not. Otherwise it should be an [*Error] whose
	// Effect says what became of the command: the runner tries again only on
	// [NotStarted].
	//
	// When ctx ends, Run ends the command's process tree and returns within
	// cmd.Limits.Grace plus [Settle]. Of the other limits it applies LostAfter,
	// and has the host enforce Command by itself, which gives [ErrTimeout]; the
	// rest are the runner's. If ctx has ended by the time that PhaseCommand is
	// entered, the command is not started. An error from a stream ends the
	// command too, and is wrapped in Run's.
	//
	// Nil streams mean no input and discarded output. Run may write to both at
	// once, and starts no write after it returns. The caller sees to it that
	// writes return promptly once ctx has ended. Run does not wait for a Read of
	// cmd.Stdin: the caller frees it.
	Run(ctx context.Context, cmd Command) (status int, err error)
	// Err returns nil while the connection can take new commands, and the
	// reason once it cannot. It does not block.
	Err() error
	// Close releases the connection without waiting for the host. Commands
	// still running fail, and the host ends them. A second Close does nothing.
	Close() error
}

// A Resolver is a [Transport] that knows, before it dials, where it would go.
type Resolver interface {
	// Endpoint names the server that would answer the handshake for host, such
	// as "192.0.2.7:22". The runner caps concurrent handshakes per endpoint. An
	// error means that host's settings cannot be used.
	Endpoint(ctx context.Context, host inventory.Host) (string, error)
}

// ErrBusy is wrapped by a driver's error when the server turned work away for
// now: a handshake beyond its MaxStartups, or a session beyond its MaxSessions.
// The runner then asks less of that server, and tries again.
var ErrBusy = errors.New("the server is at its limit")
