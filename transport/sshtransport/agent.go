package sshtransport

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// agentListLimit lets a login go on without an agent that does not answer. Signing has no limit but
// the dial's, since it may wait for a touch or a confirmation.
const agentListLimit = 5 * time.Second

// dialAgent retries on a full backlog, which many dials at once can cause and
// which a Unix socket reports as an error.
func dialAgent(ctx context.Context, socket string) (net.Conn, error) {
	for {
		c, err := new(net.Dialer).DialContext(ctx, "unix", socket)
		if !os.IsTimeout(err) || !pause(ctx, 10*time.Millisecond) {
			return c, err
		}
	}
}

// agentKeys returns the agent's keys for the login that b describes. They can sign
// until ctx ends or release is called.
func agentKeys(ctx context.Context, socket string, b binding) (signers []ssh.Signer, release func(), err error) {
	listing, cancel := context.WithTimeout(ctx, agentListLimit)
	defer cancel()
	c, err := dialAgent(listing, socket)
	if err != nil {
		return nil, nil, err
	}
	closeConn := func() { _ = c.Close() }
	stopLimit := context.AfterFunc(listing, closeConn)
	client := agent.NewClient(c)
	b.send(client) // if this fails, the agent signs only with keys that have no limits
	signers, err = client.Signers()
	expired := !stopLimit()
	if expired {
		err = fmt.Errorf("no answer within %v", agentListLimit)
	}
	if err != nil {
		closeConn()
		return nil, nil, err
	}
	stop := context.AfterFunc(ctx, closeConn)
	return signers, func() { stop(); closeConn() }, nil
}

// maxForwards keeps a host from using up this machine's descriptors.
const maxForwards = 64

// dialForwarded returns a connection to the agent that is bound to c's host.
func (c *conn) dialForwarded() (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), agentListLimit)
	defer cancel()
	c.tasks.spawn(func() {
		select {
		case <-c.dead:
			cancel()
		case <-ctx.Done():
		}
	})
	local, err := dialAgent(ctx, c.agent)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = local.Close() })
	// Given a Closer, the client would go on reading, and take the host's answers.
	err = c.binding.bindForwarded(agent.NewClient(struct{ io.ReadWriter }{local}))
	expired := !stop()
	if expired || err != nil {
		_ = local.Close()
		return nil, cmp.Or(err, ctx.Err())
	}
	return local, nil
}

// forwardAgent joins a channel that the server opened to the agent.
func (c *conn) forwardAgent(request ssh.NewChannel) {
	open := c.forwards.Add(1)
	defer c.forwards.Add(-1)
	if open > maxForwards {
		_ = request.Reject(ssh.ResourceShortage, "too many connections to the agent")
		return
	}
	local, err := c.dialForwarded()
	if err != nil {
		_ = request.Reject(ssh.ConnectionFailed, "the agent cannot be reached")
		return
	}
	defer func() { _ = local.Close() }()
	remote, requests, err := request.Accept()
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
