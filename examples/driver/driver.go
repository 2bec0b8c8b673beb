// Package driver is a complete transport over a Unix socket to a small agent.
// It only starts a program and carries its streams. Package shelltransport adds
// the rest: tree kill, become, liveness, diagnoses, files and jobs.
//
// Each channel is one connection. The driver sends the program's arguments, and then
// its stdin as it is. The agent answers with frames.
package driver

import (
	"context"
	"encoding/gob"
	"errors"
	"io"
	"net"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/shelltransport"
)

// A frame is a piece of the program's output or, if it has none, its exit status.
type frame struct {
	Stream int // 0 for stdout, 1 for stderr
	Data   []byte
	Status int
}

// New returns a transport for hosts whose Address is the path of an agent's socket.
func New() transport.Transport { return shelltransport.Func(open) }

func open(ctx context.Context, host inventory.Host, req shelltransport.Request) (shelltransport.Channel, error) {
	if req.Terminal {
		return nil, &transport.Error{Kind: transport.ErrConfig, Effect: transport.NotStarted, Err: errors.New("the agent has no terminals")}
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", host.Address)
	if err != nil {
		return nil, &transport.Error{Kind: transport.ErrUnreachable, Effect: transport.NotStarted, Err: err}
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err := gob.NewEncoder(conn).Encode(req.Args); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	ch := &channel{UnixConn: conn.(*net.UnixConn), ended: make(chan struct{})}
	for i := range ch.readers {
		ch.readers[i], ch.writers[i] = io.Pipe()
	}
	go ch.receive()
	return ch, nil
}

type channel struct {
	*net.UnixConn // for Write and CloseWrite
	readers       [2]*io.PipeReader
	writers       [2]*io.PipeWriter

	ended chan struct{} // closed once last and err are set
	last  frame
	err   error
}

// receive passes on the agent's frames, up to the exit status.
func (ch *channel) receive() {
	defer close(ch.ended)
	for frames := gob.NewDecoder(ch.UnixConn); ch.err == nil; {
		ch.last = frame{}
		if ch.err = frames.Decode(&ch.last); len(ch.last.Data) == 0 {
			break
		}
		_, ch.err = ch.writers[ch.last.Stream&1].Write(ch.last.Data)
	}
	for _, w := range ch.writers {
		w.CloseWithError(ch.err)
	}
}

func (ch *channel) Stdout() io.Reader { return ch.readers[0] }
func (ch *channel) Stderr() io.Reader { return ch.readers[1] }

func (ch *channel) Wait(ctx context.Context) (int, error) {
	select {
	case <-ch.ended:
		return ch.last.Status, ch.err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (ch *channel) Close() error {
	return errors.Join(ch.readers[0].Close(), ch.readers[1].Close(), ch.UnixConn.Close())
}
