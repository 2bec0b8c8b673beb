package streams

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

func TestPipeGivesAllThatWasWrittenBeforeItsEnd(t *testing.T) {
	p, end := NewPipe(), errors.New("ended")
	_, _ = io.WriteString(p, "kept")
	p.End(end)
	if _, err := io.WriteString(p, "late"); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a write after the end gave %v", err)
	}
	if got, err := io.ReadAll(p); string(got) != "kept" || !errors.Is(err, end) {
		t.Errorf("read %q, %v", got, err)
	}
}

func TestPipeHoldsUpACallUntilThereIsNews(t *testing.T) {
	write := func(p *Pipe) error { _, err := p.Write([]byte{1}); return err }
	read := func(p *Pipe) error { _, err := p.Read([]byte{0}); return err }
	end := func(p *Pipe) error { p.End(io.EOF); return nil }
	for name, c := range map[string]struct {
		holds       int
		waits, news func(*Pipe) error
		want        error
	}{
		"a write, until a read":  {pipeSize, write, read, nil},
		"a write, until the end": {pipeSize, write, end, io.ErrClosedPipe},
		"a read, until a write":  {0, read, write, nil},
		"a read, until the end":  {0, read, end, io.EOF},
	} {
		synctest.Test(t, func(t *testing.T) {
			p, done := NewPipe(), make(chan error, 1)
			_, _ = p.Write(make([]byte, c.holds))
			go func() { done <- c.waits(p) }()
			if synctest.Wait(); len(done) > 0 {
				t.Fatalf("%s: it did not wait", name)
			}
			if err := errors.Join(c.news(p), <-done); !errors.Is(err, c.want) {
				t.Errorf("%s: got %v, want %v", name, err, c.want)
			}
		})
	}
}

func TestCaptureKeepsBothEndsHoweverTheStreamIsCut(t *testing.T) {
	stream := []byte("abcdefghijklmnop")
	for limit := 1; limit <= len(stream)+1; limit++ {
		want := stream
		if limit < len(stream) {
			want = slices.Concat(stream[:limit/2], stream[len(stream)-(limit+1)/2:])
		}
		for size := 1; size <= len(stream); size++ {
			c := Capture{Limit: limit}
			for piece := range slices.Chunk(stream, size) {
				c.Add(piece)
			}
			if !bytes.Equal(c.Bytes(), want) || c.Truncated != (limit < len(stream)) {
				t.Errorf("limit %d, pieces of %d: %q, truncated %v; want %q", limit, size, c.Bytes(), c.Truncated, want)
			}
		}
	}
}

func TestRedactorHidesSecretsAndOnlyThose(t *testing.T) {
	r := Secrets(inventory.Host{Password: inventory.NewSecret("pw")}, &transport.Command{
		Env:       transport.Env{"TOKEN": "token-1234", "KEY": "line one\nline two", "N": "1", "STAGE": "canary"},
		PublicEnv: []string{"STAGE"},
	})
	for text, want := range map[string]string{
		"a short pw":          "a short <redacted>",
		"(token-1234)":        "(<redacted>)",
		"1234 was cut, token": "<redacted> was cut, <redacted>",
		"[line two\r\n]":      "[<redacted>\r\n]",
		"canary 1":            "canary 1",
	} {
		if got := r.Hide(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
