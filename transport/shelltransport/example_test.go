//go:build unix

package shelltransport_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/shelltransport"
)

// A child is a Channel to a process on this machine.
type child struct {
	io.WriteCloser // its stdin
	stdout, stderr *io.PipeReader

	exited chan struct{} // closed once status and err are set
	status int
	err    error
}

func startChild(_ context.Context, _ inventory.Host, req shelltransport.Request) (shelltransport.Channel, error) {
	if req.Terminal {
		return nil, &transport.Error{Kind: transport.ErrConfig, Effect: transport.NotStarted, Err: errors.New("no terminals")}
	}
	// No CommandContext: the program is not killed, but ends when its stdin does.
	cmd := exec.Command(req.Args[0], req.Args[1:]...)
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	c := &child{WriteCloser: stdin, exited: make(chan struct{})}
	var stdout, stderr *io.PipeWriter
	c.stdout, stdout = io.Pipe()
	c.stderr, stderr = io.Pipe()
	cmd.Stdout, cmd.Stderr = stdout, stderr
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(c.exited)
		err := cmd.Wait()
		if c.status = cmd.ProcessState.ExitCode(); c.status < 0 {
			c.err = err
		}
		stdout.Close()
		stderr.Close()
	}()
	return c, nil
}

func (c *child) CloseWrite() error { return c.WriteCloser.Close() }
func (c *child) Stdout() io.Reader { return c.stdout }
func (c *child) Stderr() io.Reader { return c.stderr }

func (c *child) Wait(ctx context.Context) (int, error) {
	select {
	case <-c.exited:
		return c.status, c.err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (c *child) Close() error {
	return errors.Join(c.CloseWrite(), c.stdout.Close(), c.stderr.Close())
}

// A whole driver, out of a function that starts a program.
func Example() {
	r, err := runner.New(runner.WithTransport(shelltransport.Func(startChild)))
	if err != nil {
		fmt.Println(err)
		return
	}
	defer r.Close()

	res, err := r.Run(context.Background(), inventory.Host{Name: "here"}, runner.Command{
		Shell: `echo "$GREETING"; exit 3`,
		Env:   transport.Env{"GREETING": "hello"},
	})
	fmt.Printf("%q, status %d, %v\n", res.Stdout, res.ExitCode, transport.ErrorOf(err).Effect)
	// Output: "hello\n", status 3, exited
}
