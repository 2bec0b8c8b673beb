package runner_test

import (
	"context"
	"testing"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// Under errgroup.WithContext, one host's error is the cause of the others' context.
// The real drivers end their own contexts with such errors, and must tell them apart.
func TestAnotherHostsErrorIsOnlyACancelOverSSH(t *testing.T) {
	t.Parallel()
	server := lab.Start(t, lab.Options{})
	c, host := sshClient(t, server.KnownHosts(t)), server.Host("web")
	for _, kind := range []transport.Kind{transport.ErrLost, transport.ErrExit} {
		cancelAtFirstUse := func() (context.Context, streamStub) {
			ctx, cancel := context.WithCancelCause(t.Context())
			return ctx, func(p []byte) (int, error) {
				cancel(&transport.Error{Host: "db", Kind: kind})
				return len(p), nil
			}
		}
		ctx, stream := cancelAtFirstUse()
		_, err := c.Run(ctx, host, runner.Command{Shell: "echo up; sleep 60", Stdout: stream})
		wantError(t, err, "canceled/command/stopped")

		ctx, stream = cancelAtFirstUse()
		_, err = c.Run(ctx, host, runner.Command{Shell: "echo up; exec sleep 60", Stdout: stream, Raw: true})
		wantError(t, err, "canceled/command/unknown") // nothing has seen its tree

		ctx, stream = cancelAtFirstUse()
		_, err = c.Upload(ctx, host, runner.Upload{Reader: stream, Remote: "endless"})
		wantError(t, err, "canceled/transfer/stopped")
	}
}
