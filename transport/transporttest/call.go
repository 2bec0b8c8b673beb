package transporttest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/inhaul/inhaul/transport"
)

// A call is one Run, in a goroutine of its own.
type call struct {
	c              *check
	name           string
	stdout, stderr *sink
	done           chan struct{}
	status         int
	err            error
}

// start begins cmd. The output goes to the call's sinks, and then to cmd's
// writers if it has any.
func (c *check) start(ctx context.Context, conn transport.Conn, cmd transport.Command) *call {
	k := &call{c: c, name: describe(cmd), stdout: newSink(cmd.Stdout), stderr: newSink(cmd.Stderr), done: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = k.stdout, k.stderr
	go func() {
		defer close(k.done)
		k.status, k.err = runPatiently(ctx, conn, cmd)
		k.stdout.seal()
		k.stderr.seal()
	}()
	c.cleanup(func() {
		closedWithin(k.done, endsBy)
		if k.stdout.wasLate() || k.stderr.wasLate() {
			c.errorf("%s: a write began after Run had returned", k.name)
		}
	})
	return k
}

// runPatiently does the runner's part: it fills in the limits, and tries again
// while the server has not yet freed the session of an earlier command.
func runPatiently(ctx context.Context, conn transport.Conn, cmd transport.Command) (status int, err error) {
	cmd.Limits = cmd.Limits.Or(transport.Limits{Grace: grace})
	eventually(slack, func() bool {
		status, err = conn.Run(ctx, cmd)
		e, ok := errors.AsType[*transport.Error](err)
		return !ok || e.Effect != transport.NotStarted || !errors.Is(err, transport.ErrBusy)
	})
	return status, err
}

// run runs cmd to its end.
func (c *check) run(conn transport.Conn, cmd transport.Command) *call {
	return c.start(c.ctx, conn, cmd).wait()
}

func (k *call) wait() *call {
	<-k.done
	return k
}

// returnsWithin ends the case unless Run returns within d of now.
func (k *call) returnsWithin(d time.Duration) *call {
	if !closedWithin(k.done, d) {
		k.c.fatalf("%s: Run has not returned after %v", k.name, d)
	}
	return k
}

// exited ends the case unless Run returned status.
func (k *call) exited(status int) *call {
	if k.err != nil || k.status != status {
		k.c.fatalf("%s: Run returned %d, %v; want %d, nil; stderr is %s", k.name, k.status, k.err, status, clip(k.stderr.String()))
	}
	return k
}

// printed checks all of the output.
func (k *call) printed(stdout, stderr string) {
	k.c.same(k.name+": stdout", k.stdout.String(), stdout)
	k.c.same(k.name+": stderr", k.stderr.String(), stderr)
}

// failed checks Run's error: its kind, unless that is empty, and its effect.
func (k *call) failed(kind transport.Kind, effects ...transport.Effect) *call {
	k.c.failure(k.name, k.err, kind, effects...)
	return k
}

// because checks that Run's error matches cause.
func (k *call) because(cause error) {
	if !errors.Is(k.err, cause) {
		k.c.errorf("%s: the error does not match %q: %v", k.name, cause, k.err)
	}
}

// details returns the fields of Run's error, which failed has checked.
func (k *call) details() transport.Error {
	e, _ := errors.AsType[*transport.Error](k.err)
	return *e
}

func (c *check) failure(what string, err error, kind transport.Kind, effects ...transport.Effect) {
	e, ok := errors.AsType[*transport.Error](err)
	if !ok {
		c.fatalf("%s: the error is %v (%T), want a *transport.Error", what, err, err)
	}
	if e.Kind == "" || kind != "" && e.Kind != kind {
		c.errorf("%s: the kind is %q, want %q: %v", what, e.Kind, cmp.Or(kind, "any"), err)
	}
	if len(effects) > 0 && !slices.Contains(effects, e.Effect) {
		c.errorf("%s: the effect is %v, want %v: %v", what, e.Effect, effects, err)
	}
}

// lines waits until the command, still running, has printed n lines on stdout,
// and returns the last of them.
func (k *call) lines(n int) string {
	for ended := false; ; {
		if lines := strings.SplitN(k.stdout.String(), "\n", n+1); len(lines) > n {
			return lines[n-1]
		}
		if ended {
			k.c.fatalf("%s: Run returned %d, %v before line %d of stdout, which is %s", k.name, k.status, k.err, n, clip(k.stdout.String()))
		}
		select {
		case <-k.stdout.grew:
		case <-k.done:
			ended = true
		}
	}
}

func (c *check) same(what, got, want string) {
	if got == want {
		return
	}
	i := 0
	for i < min(len(got), len(want)) && got[i] == want[i] {
		i++
	}
	c.errorf("%s has %d bytes, want %d; from byte %d it is %s, want %s", what, len(got), len(want), i, clip(got[i:]), clip(want[i:]))
}

func clip(s string) string {
	if len(s) > 200 {
		return fmt.Sprintf("%q…", s[:200])
	}
	return fmt.Sprintf("%q", s)
}

// maxKept is more than any case compares, and bounds what endless output costs.
const maxKept = 32 << 20

// A sink keeps what is written to it, and notes a write that comes too late.
type sink struct {
	next io.Writer
	grew chan struct{}

	mu           sync.Mutex
	text         strings.Builder
	sealed, late bool
}

func newSink(next io.Writer) *sink {
	if next == nil {
		next = io.Discard
	}
	return &sink{next: next, grew: make(chan struct{}, 1)}
}

func (s *sink) Write(p []byte) (int, error) {
	s.mu.Lock()
	s.late = s.late || s.sealed
	s.text.Write(p[:min(len(p), maxKept-s.text.Len())])
	s.mu.Unlock()
	select {
	case s.grew <- struct{}{}:
	default:
	}
	return s.next.Write(p)
}

func (s *sink) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func (s *sink) seal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sealed = true
}

func (s *sink) wasLate() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.late
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// pipe returns a Stdin that blocks until it is fed, and is freed when the case ends.
func (c *check) pipe() (*io.PipeReader, *io.PipeWriter) {
	r, w := io.Pipe()
	context.AfterFunc(c.ctx, func() { _ = r.Close() })
	return r, w
}

// feed writes text to the command's stdin, unless Run returns first.
func (k *call) feed(stdin io.Writer, text string) {
	fed := make(chan struct{})
	go func() {
		defer close(fed)
		_, _ = io.WriteString(stdin, text) // fails only when the case is over
	}()
	select {
	case <-fed:
	case <-k.done:
		k.c.fatalf("%s: Run returned %d, %v with its stdin still open", k.name, k.status, k.err)
	}
}
