package runner

import (
	"context"
	"net"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// A Runner operates on hosts. [*Client] is the implementation; embed a Runner in
// a type of your own to add auditing, dry runs or policy. Everything else that
// this package does to a host is a function over a Runner, so a wrapper sees it all.
type Runner interface {
	// Run runs cmd on host and waits for it. It returns within the grace limit
	// plus 2 seconds of a limit firing or ctx ending, and by then has ended the
	// command's process tree or says that it could not.
	//
	// An exit status other than zero is an error of kind [transport.ErrExit].
	// The Result is filled as far as known, error or not.
	Run(ctx context.Context, host inventory.Host, cmd Command) (Result, error)

	// Upload puts a file or a tree on host. Each file there is as it was or whole,
	// and one that has the right content already is left alone. A path that is
	// missing, denied or of the wrong sort gives [transport.ErrFile].
	//
	// It returns within the same bound as Run. The command limit covers the whole
	// transfer, and the stall limit any time in which nothing moves.
	Upload(ctx context.Context, host inventory.Host, up Upload) (TransferResult, error)

	// Download fetches a file or a tree from host, on the same terms as Upload.
	Download(ctx context.Context, host inventory.Host, down Download) (TransferResult, error)

	// Tunnel connects to address ("tcp" or "unix") from host, as a database client
	// needs. ctx and the start limit bound the connecting alone. The connection's
	// deadlines work, and it lasts until it or the Client is closed. If the host was
	// reached and could not connect there, the error matches [transport.ErrForward].
	Tunnel(ctx context.Context, host inventory.Host, network, address string) (net.Conn, error)

	// Job makes one exchange with host about its jobs. It is what the methods of a
	// [JobHandle] are made of, and those are the ones to call. The error is about
	// the exchange: a job that has failed is a reply like any other.
	Job(ctx context.Context, host inventory.Host, req transport.JobRequest) (transport.JobReply, error)
}

// A Command is something to run. [Shell] and [Exec] make the usual ones.
type Command = transport.Command

// Limits bounds each part of an operation.
type Limits = transport.Limits

// A Prompt is a question that a [Command] may ask, and its answer.
type Prompt = transport.Prompt

// Shell returns a command that the host's /bin/sh interprets. Put data in its
// Env, never in its text.
func Shell(text string) Command { return Command{Shell: text} }

// Exec returns a command that runs a program with exactly these arguments.
func Exec(program string, args ...string) Command {
	return Command{Args: append([]string{program}, args...)}
}

// A Result is what a command printed and how it ended.
type Result struct {
	// ExitCode is the exit status, 128+n after signal n, or -1 if there is none.
	ExitCode int
	// Signaled says that signal ExitCode-128 is known to have ended the command, and not an
	// exit with that status. The host's sh has to tell: bash does not, nor dash for INT or PIPE.
	Signaled bool `json:",omitempty"`
	// Stdout and Stderr hold the output, up to the capture limit.
	Stdout, Stderr []byte
	// Truncated says that the middle of Stdout or Stderr was left out.
	Truncated bool
	// OutputOpen says that the command exited, and something that it started still
	// held its output when the call returned. More may have followed. Of a Raw command,
	// what it printed before its exit may be missing too. See [transport.Drain].
	OutputOpen bool
	// Duration is how long the call took, queueing and connecting included.
	Duration time.Duration
}

// Ping runs a command that does nothing on host, the way that any other would be
// run, and returns how long that took.
func Ping(ctx context.Context, r Runner, host inventory.Host) (time.Duration, error) {
	res, err := r.Run(ctx, host, Shell("true"))
	return res.Duration, err
}

// convertAll turns an internal package's values into this package's. Nil stays nil.
func convertAll[From, To any](from []From, convert func(From) To) []To {
	if from == nil {
		return nil
	}
	to := make([]To, len(from))
	for i, v := range from {
		to[i] = convert(v)
	}
	return to
}
