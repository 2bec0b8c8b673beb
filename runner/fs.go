package runner

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/call"
	"github.com/inhaul/inhaul/internal/remote/hostfs"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// An FS is the files under a directory on a host. It implements [fs.FS],
// [fs.StatFS], [fs.ReadDirFS], [fs.ReadFileFS] and [fs.ReadLinkFS], and can change
// files too. It holds nothing open, caches nothing, and is safe for concurrent use.
//
// Names are those of [fs.ValidPath], below the directory. As with [os.DirFS], symbolic
// links may lead out of it.
//
// Errors are of the type [*transport.Error]. One about a path has the kind
// [transport.ErrFile], wraps an [*fs.PathError], and matches [fs.ErrNotExist],
// [fs.ErrExist] or [fs.ErrPermission] where one applies.
//
// The methods are made of [Runner.Run], with commands whose text ends with
// "inhaul-fs VERB PATH…", and [FS.WriteFile] of [Runner.Upload].
type FS struct {
	ctx    context.Context // the methods of fs.FS take none
	runner Runner
	host   inventory.Host
	dir    string
	user   string
	limits Limits
}

// An FSOption configures [NewFS].
type FSOption func(*FS)

// WithFSBecomeUser reads and changes files as this user, as [Command.BecomeUser] does.
// The default is what the host's Become says.
func WithFSBecomeUser(user string) FSOption { return func(f *FS) { f.user = user } }

// WithFSLimits overrides the runner's limits for each call. Idle is what a dead mount
// costs, and its default here is 30 seconds. It gives [transport.ErrIdle], with a diagnosis.
func WithFSLimits(l Limits) FSOption { return func(f *FS) { f.limits = l } }

// NewFS returns the files under dir on host; a relative dir starts where commands do.
// It asks the host nothing yet. Once ctx ends, every method fails.
func NewFS(ctx context.Context, r Runner, host inventory.Host, dir string, opts ...FSOption) *FS {
	f := &FS{ctx: ctx, runner: r, host: host, dir: dir}
	for _, opt := range opts {
		opt(f)
	}
	return f
}

const (
	defaultFSIdle = 30 * time.Second
	// maxFSAnswer bounds the memory that one command's output takes.
	maxFSAnswer = 128 << 20
)

// An fsCall is one call of a method of FS, which its errors name.
type fsCall struct {
	*FS
	op, name string
}

// path returns the host's path for name, in a form that no program takes for an option.
func (f *FS) path(name string) string {
	dir := strings.TrimRight(f.dir, "/")
	if !strings.HasPrefix(f.dir, "/") {
		dir = "./" + dir
	}
	return dir + "/" + name
}

// check refuses a call whose directory or name cannot be used.
func (c fsCall) check() error {
	switch {
	case c.dir == "" || strings.Contains(c.dir, "\x00"):
		return c.refuse(`the directory of the FS is empty or has a NUL byte; "/" is the root, and "." where commands start`)
	case !fs.ValidPath(c.name) || strings.Contains(c.name, "\x00"):
		return c.refuse("a name in an FS is UTF-8, with no NUL byte, no leading or trailing slash, and no . or .. in it")
	}
	return nil
}

func (c fsCall) refuse(why string) error {
	return call.Refuse(c.host.Name, "", &fs.PathError{Op: c.op, Path: c.name, Err: fmt.Errorf("%w: %s", fs.ErrInvalid, why)})
}

// failed returns the error for what the host said about the call's path.
func (c fsCall) failed(cause error) error {
	if strings.HasPrefix(c.dir, "~") && errors.Is(cause, fs.ErrNotExist) {
		cause = fmt.Errorf("%w (the ~ in %q is not expanded; a relative path starts where commands do)", cause, c.dir)
	}
	return c.newError(transport.ErrFile, cause)
}

func (c fsCall) newError(kind transport.Kind, cause error) error {
	return &transport.Error{
		Host: c.host.Name, Kind: kind, Phase: transport.PhaseTransfer, Effect: transport.Exited,
		Err: &fs.PathError{Op: c.op, Path: c.name, Err: cause},
	}
}

// ask makes a request about the call's path, and returns the output of each step.
func (c fsCall) ask(verb hostfs.Verb, operands ...string) ([][]byte, error) {
	answers, err := c.send(hostfs.NewRequest(verb, append([]string{c.path(c.name)}, operands...)...))
	if err != nil {
		return nil, err
	}
	var outputs [][]byte
	for _, a := range answers {
		if a.Err != nil {
			return nil, c.failed(a.Err)
		}
		outputs = append(outputs, a.Output)
	}
	return outputs, nil
}

// send runs the request's command.
func (c fsCall) send(req hostfs.Request) ([]hostfs.Answer, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	var output boundedBuffer
	cmd := req.Command()
	cmd.Stdout, cmd.BecomeUser, cmd.Limits = &output, c.user, c.limits
	cmd.Limits.Capture = 1 << 10
	if req.Verb != hostfs.RemoveAll { // which is silent for as long as the tree takes
		cmd.Limits.Idle = cmp.Or(c.limits.Idle, defaultFSIdle)
	}
	if _, err := c.runner.Run(c.ctx, c.host, cmd); errors.Is(err, transport.ErrTooLarge) {
		return nil, c.failed(fmt.Errorf("%w of %d bytes for one answer", transport.ErrTooLarge, maxFSAnswer))
	} else if err != nil {
		return nil, c.named(err)
	}
	answers, err := req.ParseAnswers(output.buffer.Bytes())
	if err != nil {
		return nil, c.newError(transport.ErrProtocol, err)
	}
	return answers, nil
}

// named returns an error of the runner's with the call's operation and path.
func (c fsCall) named(err error) error {
	e := transport.ErrorOf(err)
	e.Host, e.Err = c.host.Name, &fs.PathError{Op: c.op, Path: c.name, Err: cmp.Or(e.Err, error(e.Kind))}
	if e.Op == "run" {
		e.Op = ""
	}
	if e.Kind == transport.ErrIdle {
		e.Option = "WithFSLimits"
	}
	return e
}

// A boundedBuffer holds up to maxFSAnswer bytes.
type boundedBuffer struct{ buffer bytes.Buffer }

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if b.buffer.Len()+len(p) > maxFSAnswer {
		return 0, transport.ErrTooLarge
	}
	return b.buffer.Write(p)
}
