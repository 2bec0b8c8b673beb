package sftpstore

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/internal/transfer"
	"github.com/inhaul/inhaul/transport"
)

func TestMain(m *testing.M) { lab.Main(m) }

// The packet types of SFTP that a download uses.
const (
	initPacket, versionPacket                            = 1, 2
	openPacket, readPacket, openDirPacket, readDirPacket = 3, 5, 11, 12
	statPacket                                           = 17
	namePacket                                           = 104
	statusPacket, handlePacket, dataPacket, attrsPacket  = 101, 102, 103, 105
)

func u32(n int) []byte     { return binary.BigEndian.AppendUint32(nil, uint32(n)) }
func text(s string) []byte { return append(u32(len(s)), s...) }
func attrs(mode int) []byte {
	return slices.Concat(u32(4), u32(mode))
}

func names(list ...string) []byte {
	body := u32(len(list))
	for _, name := range list {
		body = slices.Concat(body, text(name), text(""), attrs(0o100644))
	}
	return body
}

type pipeChannel struct{ net.Conn }

func (pipeChannel) Err() error { return errors.New("the server left") }

// An answer is a packet's type and body. The zero answer hangs up.
type answer struct {
	kind byte
	body []byte
}

// serve plays a server with one directory. script can answer any request otherwise.
func serve(conn net.Conn, script func(request byte) (answer, bool)) {
	defer conn.Close()
	for handles := 0; ; handles++ {
		var head [9]byte
		if _, err := io.ReadFull(conn, head[:]); err != nil {
			return
		}
		if _, err := io.CopyN(io.Discard, conn, int64(binary.BigEndian.Uint32(head[:]))-5); err != nil {
			return
		}
		a, scripted := script(head[4])
		switch {
		case scripted && a.kind == 0:
			return
		case scripted:
		case head[4] == initPacket:
			a = answer{kind: versionPacket}
		case head[4] == statPacket:
			a = answer{attrsPacket, attrs(0o40755)}
		case head[4] == openPacket, head[4] == openDirPacket:
			a = answer{handlePacket, text(string(u32(handles)))}
		default:
			a = answer{statusPacket, slices.Concat(u32(1), text(""), text(""))} // the end of the file
		}
		if _, err := conn.Write(slices.Concat(u32(5+len(a.body)), []byte{a.kind}, head[5:], a.body)); err != nil {
			return
		}
	}
}

// download fetches a tree from a scripted server, and fails if it writes beside its destination.
func download(t *testing.T, script func(request byte) (answer, bool)) error {
	client, server := net.Pipe()
	var serving sync.WaitGroup
	defer serving.Wait()
	serving.Go(func() { serve(server, script) })
	outer := t.TempDir()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err := transfer.Download(ctx, func(ctx context.Context, alive func()) (transfer.Store, error) {
		session, err := Connect(ctx, pipeChannel{client}, alive)
		if err != nil {
			return nil, err
		}
		return New(session, Options{Retire: func() {}}), nil
	}, transport.Download{Remote: "tree", Local: outer + "/copy", MaxBytes: 100_000})
	if left, _ := os.ReadDir(outer); len(left) > 1 || len(left) == 1 && left[0].Name() != "copy" {
		t.Errorf("the download wrote %v", left)
	}
	return err
}

// listing answers the first request for names with body, and leaves the rest to then.
func listing(body []byte, then map[byte]answer) func(byte) (answer, bool) {
	listed := false
	return func(request byte) (answer, bool) {
		if request == readDirPacket && !listed {
			listed = true
			return answer{namePacket, body}, true
		}
		a, ok := then[request]
		return a, ok
	}
}

func TestHostileServer(t *testing.T) {
	for name, tc := range map[string]struct {
		script func(byte) (answer, bool)
		want   error
	}{
		"names that lead out are cut to their last part": {listing(names("../escaped", "/tmp/absolute"), nil), nil},
		"a name that ends in dots":                       {listing(names("a/.."), nil), transport.ErrProtocol},
		"endless bytes":                                  {listing(names("a"), map[byte]answer{readPacket: {dataPacket, text("more and more and more")}}), transport.ErrTooLarge},
		"an endless listing":                             {listing(names(), map[byte]answer{readDirPacket: {namePacket, names(string(bytes.Repeat([]byte("x/"), 120_000)))}}), transfer.ErrTooMany},
		"a count beyond the limit":                       {listing(u32(transfer.MaxEntries+1), nil), transfer.ErrTooMany},
		"a packet cut short":                             {listing(u32(1), nil), transport.ErrProtocol},
		"an answer of the wrong type":                    {listing(names("a"), map[byte]answer{readPacket: {namePacket, nil}}), transport.ErrProtocol},
		"the server leaves in a listing":                 {listing(names("a"), map[byte]answer{readDirPacket: {}}), transport.ErrLost},
		"the server leaves in a file":                    {listing(names("a"), map[byte]answer{readPacket: {}}), transport.ErrLost},
	} {
		t.Run(name, func(t *testing.T) {
			if err := download(t, tc.script); !errors.Is(err, tc.want) {
				t.Errorf("got %v, want %v", err, tc.want)
			}
		})
	}
}

func FuzzListing(f *testing.F) {
	f.Add(names("a", "../b"))
	f.Add(u32(7))
	f.Fuzz(func(t *testing.T, body []byte) {
		err := download(t, listing(body, nil))
		if _, ok := errors.AsType[*transport.Error](err); err != nil && !ok || errors.Is(err, transport.ErrTimeout) {
			t.Errorf("got %v", err)
		}
	})
}
