package memtransport_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/transporttest"
)

type runFunc func(ctx context.Context, conn transport.Conn, cmd transport.Command) (int, error)

// A defect is one way to break the contract, and what the suite must say to it.
type defect struct {
	name, subtest, complaint string

	run  runFunc                                              // replaces Run
	dial func(context.Context, transport.Conn) transport.Conn // or the Conn
}

type brokenTransport struct {
	transport.Transport
	defect
}

func (b brokenTransport) Dial(ctx context.Context, host inventory.Host) (transport.Conn, error) {
	conn, err := b.Transport.Dial(ctx, host)
	switch {
	case err != nil:
		return nil, err
	case b.dial != nil:
		return b.dial(ctx, conn), nil
	}
	return brokenConn{conn, b.run}, nil
}

type brokenConn struct {
	transport.Conn
	run runFunc
}

func (b brokenConn) Run(ctx context.Context, cmd transport.Command) (int, error) {
	return b.run(ctx, b.Conn, cmd)
}

type neverErr struct{ transport.Conn }

func (neverErr) Err() error { return nil }

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// editing changes each command before it runs.
func editing(edit func(*transport.Command)) runFunc {
	return func(ctx context.Context, conn transport.Conn, cmd transport.Command) (int, error) {
		edit(&cmd)
		return conn.Run(ctx, cmd)
	}
}

// claiming changes the effect of each error.
func claiming(effect transport.Effect) runFunc {
	return func(ctx context.Context, conn transport.Conn, cmd transport.Command) (int, error) {
		status, err := conn.Run(ctx, cmd)
		if e, ok := errors.AsType[*transport.Error](err); ok {
			e.Effect = effect
		}
		return status, err
	}
}

func defects() []defect {
	var sticky transport.Env
	return []defect{
		{name: "loses the status", subtest: "ExitStatus", complaint: "want 1, nil",
			run: func(ctx context.Context, conn transport.Conn, cmd transport.Command) (int, error) {
				_, err := conn.Run(ctx, cmd)
				return 0, err
			}},
		{name: "reports no phase", subtest: "RunPhases", complaint: "without the command phase",
			run: func(ctx context.Context, conn transport.Conn, cmd transport.Command) (int, error) {
				return conn.Run(transport.WithTrace(ctx, nil), cmd)
			}},
		{name: "merges the streams", subtest: "BinaryOutput", complaint: "stderr has 0 bytes",
			run: editing(func(cmd *transport.Command) { cmd.Stderr = cmd.Stdout })},
		{name: "edits line ends", subtest: "LargeStdin", complaint: "cat: stdout has",
			run: editing(func(cmd *transport.Command) {
				w := cmd.Stdout
				cmd.Stdout = writerFunc(func(p []byte) (int, error) {
					_, err := w.Write(bytes.ReplaceAll(p, []byte("\r\n"), []byte("\n")))
					return len(p), err
				})
			})},
		{name: "splits arguments", subtest: "Args", complaint: "stdout has",
			run: editing(func(cmd *transport.Command) { cmd.Args = strings.Fields(strings.Join(cmd.Args, " ")) })},
		{name: "ignores Dir", subtest: "MissingDir", complaint: "want a *transport.Error",
			run: editing(func(cmd *transport.Command) { cmd.Dir = "" })},
		{name: "keeps Env", subtest: "NoSharedState", complaint: "env TRANSPORTTEST_STATE: Run returned 0",
			run: editing(func(cmd *transport.Command) {
				if cmd.Env != nil {
					sticky = cmd.Env
				}
				cmd.Env = sticky
			})},
		{name: "takes an error for end of input", subtest: "FailingStdin", complaint: "for the end of its input",
			run: editing(func(cmd *transport.Command) {
				if r := cmd.Stdin; r != nil {
					cmd.Stdin = readerFunc(func(p []byte) (n int, err error) {
						if n, err = r.Read(p); err != nil {
							err = io.EOF
						}
						return n, err
					})
				}
			})},
		{name: "gives no grace", subtest: "TreeIgnoresTerm", complaint: "within its grace period",
			run: editing(func(cmd *transport.Command) { cmd.Limits.Grace = 1 })},
		{name: "takes too much grace", subtest: "TreeIgnoresTerm", complaint: "Run has not returned after",
			run: editing(func(cmd *transport.Command) { cmd.Limits.Grace = 7 * time.Second })},
		{name: "forgets LeaveRunning", subtest: "CloseWithLeaveRunning", complaint: "did not outlive its connection",
			run: editing(func(cmd *transport.Command) { cmd.LeaveRunning = false })},
		{name: "invites a second run", subtest: "Cancel", complaint: "the effect is not-started", run: claiming(transport.NotStarted)},
		{name: "says stopped and kills nothing", subtest: "Deadline", complaint: "still running after Run returned",
			run: func(ctx context.Context, conn transport.Conn, cmd transport.Command) (int, error) {
				cmd.Raw = true
				return claiming(transport.Stopped)(ctx, conn, cmd)
			}},
		{name: "runs without looking at its context", subtest: "EndedContext", complaint: "the command ran after",
			run: func(ctx context.Context, conn transport.Conn, cmd transport.Command) (int, error) {
				return conn.Run(context.WithoutCancel(ctx), cmd)
			}},
		{name: "writes late", subtest: "NoWriteAfterReturn", complaint: "a write began after Run had returned",
			run: func(ctx context.Context, conn transport.Conn, cmd transport.Command) (int, error) {
				status, err := conn.Run(ctx, cmd)
				go func() {
					for ; err != nil; time.Sleep(time.Millisecond) {
						_, _ = cmd.Stdout.Write([]byte("y\n"))
					}
				}()
				return status, err
			}},
		{name: "dies with the dial's context", subtest: "ConnOutlivesDialContext", complaint: "the connection was closed",
			dial: func(dialing context.Context, conn transport.Conn) transport.Conn {
				return brokenConn{conn, func(ctx context.Context, conn transport.Conn, cmd transport.Command) (int, error) {
					if dialing.Err() != nil {
						_ = conn.Close()
					}
					return conn.Run(ctx, cmd)
				}}
			}},
		{name: "looks alive when closed", subtest: "Close", complaint: "Err is nil after Close",
			dial: func(_ context.Context, conn transport.Conn) transport.Conn { return neverErr{conn} }},
	}
}

// Each defect gets a child process, where the suite is free to fail.
func TestSuiteCatchesDefects(t *testing.T) {
	const variable = "MEMTRANSPORT_DEFECT"
	t.Parallel()
	for _, d := range defects() {
		if chosen := os.Getenv(variable); chosen != "" {
			if chosen == d.name {
				transporttest.Run(t, brokenTransport{suiteFleet(), d}, inventory.Host{Name: "web1"})
			}
			continue
		}
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestSuiteCatchesDefects$/^"+d.subtest+"$")
			child.Env = append(os.Environ(), variable+"="+d.name)
			out, err := child.CombinedOutput()
			if err == nil || !strings.Contains(string(out), d.complaint) {
				t.Errorf("the suite ended with %v, want a failure with %q:\n%s", err, d.complaint, out)
			}
		})
	}
}
