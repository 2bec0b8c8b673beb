package sshtransport

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"pgregory.net/rapid"

	"github.com/inhaul/inhaul/transport"
)

func FuzzBannerScanner(f *testing.F) {
	f.Add("SSH-2.0-x\r\n", uint8(3))
	f.Add("busy\r\n SSH-no\nSSH-2.0-x\nrest", uint8(9))
	f.Fuzz(func(t *testing.T, text string, cut uint8) {
		var g bannerScanner
		i := min(int(cut), len(text))
		_, got := g.scan([]byte(text[:i]))
		if !got {
			_, got = g.scan([]byte(text[i:]))
		}
		before, rest, found := strings.Cut("\n"+text, "\nSSH-")
		if want := found && strings.Contains(rest, "\n"); got != want {
			t.Errorf("banner: %v, want %v", got, want)
		}
		if len(g.text) > maxPreamble || !strings.HasPrefix(before+"\n", "\n"+string(g.text)) {
			t.Errorf("kept %q", g.text)
		}
	})
}

func FuzzKexScanner(f *testing.F) {
	packet := func(kind byte, fields ...string) []byte {
		payload := []byte{4, kind}
		for _, field := range fields {
			payload = append(payload, ssh.Marshal(struct{ Field string }{field})...)
		}
		return ssh.Marshal(struct{ Packet []byte }{append(payload, 0, 0, 0, 0)})
	}
	f.Add(slices.Concat(packet(msgKexReply, "p", "g"), packet(msgGexReply, "key", "f", "signature"), packet(msgNewKeys)), uint8(30))
	f.Add(packet(msgKexReply, "key", "f", "signature"), uint8(3))
	f.Fuzz(func(t *testing.T, stream []byte, cut uint8) {
		var whole, split kexScanner
		i := min(int(cut), len(stream))
		whole.scan(stream)
		split.scan(stream[:i])
		split.scan(stream[i:])
		if !bytes.Equal(whole.signature, split.signature) || whole.done != split.done || !bytes.Contains(stream, whole.signature) {
			t.Errorf("found %q in one piece, and %q in two", whole.signature, split.signature)
		}
	})
}

func FuzzParseExit(f *testing.F) {
	f.Add(true, ssh.Marshal(struct{ Name string }{"TERM"}))
	f.Add(false, []byte{0, 0, 0, 0})
	f.Add(false, []byte{})
	f.Fuzz(func(t *testing.T, signal bool, payload []byte) {
		kind := "exit-status"
		if signal {
			kind = "exit-signal"
		}
		status, err := parseExit(kind, payload)
		if err != nil && !errors.Is(err, transport.ErrProtocol) {
			t.Errorf("got %v", err)
		}
		if success := err == nil && status == 0; success != (!signal && bytes.HasPrefix(payload, []byte{0, 0, 0, 0})) {
			t.Errorf("status %d, error %v", status, err)
		}
	})
}

func FuzzParseKey(f *testing.F) {
	key := newKey()
	f.Add(key.pem())
	f.Add("\xef\xbb\xbf" + strings.ReplaceAll(key.pem(), "\n", "\r\n"))
	f.Add(publicLine(key.PublicKey()))
	f.Fuzz(func(t *testing.T, text string) {
		file, err := parseKey([]byte(text), nil)
		if err != nil {
			return
		}
		if signer, err := file.signer(); err == nil && !sameKey(signer.PublicKey(), file.public) {
			t.Error("the halves differ")
		}
	})
}

// A gatedReader gives one piece for each that it is sent.
type gatedReader struct {
	pieces chan []byte
	rest   []byte
}

func (g *gatedReader) Read(p []byte) (int, error) {
	if len(g.rest) == 0 {
		if g.rest = <-g.pieces; g.rest == nil {
			return 0, io.EOF
		}
	}
	n := copy(p, g.rest)
	g.rest = g.rest[n:]
	return n, nil
}

func TestAbandonedReadsLoseNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.SliceOfN(rapid.IntRange(1, 2*largeBuffer), 0, 8).Draw(t, "pieces")
		from := &gatedReader{pieces: make(chan []byte, len(sizes))}
		r := &reader{from: from, call: asyncCall{tasks: new(group)}}
		var want, got []byte
		for i, size := range sizes {
			p, expired := make([]byte, rapid.IntRange(100, 2*largeBuffer).Draw(t, "read")), make(chan struct{})
			go close(expired)
			n, err := r.read(p, expired)
			if got = append(got, p[:n]...); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
				t.Fatal(err)
			}
			piece := bytes.Repeat([]byte{byte(i), byte(size), byte(size >> 8)}, size)[:size]
			want = append(want, piece...)
			from.pieces <- piece
		}
		close(from.pieces)
		if got = append(got, must(io.ReadAll(r))...); !bytes.Equal(got, want) {
			t.Fatalf("got %d bytes that differ from the %d sent", len(got), len(want))
		}
	})
}
