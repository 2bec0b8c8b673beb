package supervisor

import (
	"context"
	"io"
)

// A Channel is a shelltransport.Channel, which has the contract.
type Channel interface {
	io.WriteCloser
	CloseWrite() error
	Stdout() io.Reader
	Stderr() io.Reader
	Wait(ctx context.Context) (status int, err error)
}

// An Adopter is a [Channel] whose processes may become children of this program.
type Adopter interface {
	// Adopt names the command's session, and the processes that were killed.
	Adopt(session int, pids ...int)
}

// A Request is a shelltransport.Request.
type Request struct {
	Args     []string
	Line     string
	Terminal bool
	Extra    bool
	Raw      bool
}

// An Opener is a shelltransport.Opener.
type Opener func(ctx context.Context, req Request) (Channel, error)
