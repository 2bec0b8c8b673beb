package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

func streamCases(s scale) []benchCase {
	return []benchCase{streamCase(s, "stdin"), streamCase(s, "stdout"), floodCase(s)}
}

func streamCase(s scale, stream string) benchCase {
	length := int64(s.of(256, 64)) * mib
	return benchCase{
		name: stream, work: fmt.Sprintf("%s through a command's %s, loopback", size(float64(length)), stream),
		show: []measure{wall, cpu}, rounds: s.of(3, 1),
		method:  "Connecting is included. The receiving end counts the bytes.",
		targets: []target{atLeast(70, "percent of x/crypto's rate", speedup(wall, xcrypto).percent())},
		stage: func(r *rig) []contender {
			_, site := r.oneHost(0)
			return []contender{
				{name: inhaul, task: streamTask{Site: site, Length: length, Stdin: stream == "stdin"}},
				{name: xcrypto, task: streamTask{Site: site, Length: length, Stdin: stream == "stdin", Plain: true}},
			}
		},
	}
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

// A counter is a writer that counts bytes.
type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

// A streamTask sends bytes to a command, or receives them from one.
type streamTask struct {
	Site   site
	Length int64
	Stdin  bool
	Plain  bool // by x/crypto, not inhaul
}

func (t streamTask) run(ctx context.Context, _ *outcome) error {
	want := strconv.FormatInt(t.Length, 10)
	var got string
	var err error
	if t.Stdin {
		var reply bytes.Buffer
		err = t.stream(ctx, "wc -c", io.LimitReader(zeros{}, t.Length), &reply)
		got = strings.TrimSpace(reply.String())
	} else {
		var n counter
		err = t.stream(ctx, "head -c "+want+" /dev/zero", nil, &n)
		got = fmt.Sprint(n)
	}
	if err == nil && got != want {
		err = fmt.Errorf("%s bytes arrived, not %s", got, want)
	}
	return err
}

func (t streamTask) stream(ctx context.Context, command string, stdin io.Reader, stdout io.Writer) error {
	if !t.Plain {
		return t.Site.withClient(func(c *runner.Client) error {
			_, err := c.Run(ctx, t.Site.hosts()[0], runner.Command{Shell: command, Stdin: stdin, Stdout: stdout})
			return err
		})
	}
	return t.Site.withPlain(func(c *ssh.Client) error {
		session, err := c.NewSession()
		if err != nil {
			return err
		}
		session.Stdin, session.Stdout = stdin, stdout
		return session.Run(command)
	})
}

func floodCase(s scale) benchCase {
	limit := time.Duration(s.of(5, 2)) * time.Second
	return benchCase{
		name: "flood", work: "A command that prints without end", show: []measure{peak}, rounds: 1,
		method:  fmt.Sprintf("`yes` on loopback, until a command limit of %v.", limit),
		targets: []target{within(peak, 50*mib)},
		stage: func(r *rig) []contender {
			_, site := r.oneHost(0)
			return []contender{{name: inhaul, task: floodTask{site, limit}}}
		},
	}
}

type floodTask struct {
	Site  site
	Limit time.Duration
}

func (t floodTask) run(ctx context.Context, _ *outcome) error {
	return t.Site.withClient(func(c *runner.Client) error {
		res, err := c.Run(ctx, t.Site.hosts()[0], runner.Exec("yes"))
		if !errors.Is(err, transport.ErrTimeout) || !res.Truncated {
			return errors.Join(errors.New("the command did not overflow the capture and time out"), err)
		}
		return nil
	}, runner.WithCommandTimeout(t.Limit))
}
