package sshtransport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// agentListLimit lets a login go on past a mute agent. Signing has no limit but
// the dial's, since it may wait for a touch or a confirmation.
const agentListLimit = 5 * time.Second

// dialAgent waits out a full backlog, which many dials at once can cause and
// which a Unix socket reports as an error.
func dialAgent(ctx context.Context, socket string) (net.Conn, error) {
	for {
		c, err := new(net.Dialer).DialContext(ctx, "unix", socket)
		if !os.IsTimeout(err) || !pause(ctx, 10*time.Millisecond) {
			return c, err
		}
	}
}

// agentKeys returns the agent's keys, which can sign until ctx ends or release is called.
func agentKeys(ctx context.Context, socket string) (signers []ssh.Signer, release func(), err error) {
	listing, cancel := context.WithTimeout(ctx, agentListLimit)
	defer cancel()
	c, err := dialAgent(listing, socket)
	if err != nil {
		return nil, nil, err
	}
	hangUp := func() { _ = c.Close() }
	listed := context.AfterFunc(listing, hangUp)
	signers, err = agent.NewClient(c).Signers()
	if !listed() {
		err = fmt.Errorf("no answer within %v", agentListLimit)
	}
	if err != nil {
		hangUp()
		return nil, nil, err
	}
	stop := context.AfterFunc(ctx, hangUp)
	return signers, func() { stop(); hangUp() }, nil
}

// maxForwards keeps a host from using up this machine's descriptors.
const maxForwards = 64

// forwardAgent joins a channel that the server opened to the agent.
func (c *conn) forwardAgent(offer ssh.NewChannel) {
	defer c.forwards.Add(-1)
	var local net.Conn
	err := errors.New("too many")
	if c.forwards.Add(1) <= maxForwards {
		ctx, cancel := context.WithTimeout(context.Background(), closeLimit/2)
		local, err = dialAgent(ctx, c.agent)
		cancel()
	}
	if err != nil {
		_ = offer.Reject(ssh.ConnectionFailed, "the agent cannot be reached")
		return
	}
	defer func() { _ = local.Close() }()
	remote, requests, err := offer.Accept()
	if err != nil {
		return
	}
	c.tasks.spawn(func() {
		_, _ = io.Copy(local, remote)
		if half, ok := local.(*net.UnixConn); ok {
			_ = half.CloseWrite()
		}
	})
	c.tasks.spawn(func() {
		_, _ = io.Copy(remote, local)
		_ = remote.Close()
	})
	ssh.DiscardRequests(requests)
}
