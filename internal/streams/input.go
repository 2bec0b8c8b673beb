package streams

import (
	"bytes"
	"context"
	"io"
	"sync/atomic"
	"time"

	"github.com/inhaul/inhaul/watchdog"
)

const stdinName = "Stdin reader"

// A Stdin is a command's input, which is lent to one attempt after another until one
// reads it. A driver may leave a goroutine that is about to read, and that must not
// take bytes from the next attempt.
type Stdin struct {
	r    io.Reader
	loan *loan
}

// Stdin guards a command's input.
func (s *Set) Stdin(r io.Reader) *Stdin {
	g := s.newReader(stdinName, r)
	g.background = true
	return &Stdin{r: g}
}

// Lend returns the reader for a new attempt.
func (in *Stdin) Lend() io.Reader {
	in.loan = &loan{r: in.r}
	return in.loan
}

// Recall takes back the last reader that was lent. It reports false if that has been read.
func (in *Stdin) Recall() bool { return in.loan == nil || in.loan.settle(recalled) == recalled }

type loan struct {
	r     io.Reader
	state atomic.Int32
}

// The states of a loan. It leaves the first at most once.
const (
	unread int32 = iota
	inUse
	recalled
)

// settle moves an unread loan to state, and returns the state that it is in.
func (l *loan) settle(state int32) int32 {
	l.state.CompareAndSwap(unread, state)
	return l.state.Load()
}

func (l *loan) Read(p []byte) (int, error) {
	if state := l.settle(inUse); state == recalled {
		return 0, ErrCutOff
	}
	return l.r.Read(p)
}

// ReadStdin reads r to its end, or to just past limit bytes. It returns an [*Error]
// if r fails or gives nothing for stall, or if ctx ends.
func ReadStdin(ctx context.Context, r io.Reader, limit int, stall time.Duration) ([]byte, error) {
	var input bytes.Buffer
	limits := watchdog.Limits{Total: watchdog.Never, Idle: stall, Grace: readGrace(r)}
	err := watchdog.New().Do(ctx, stdinName, limits, func(ctx context.Context, p watchdog.Progress) error {
		buf := make([]byte, 32<<10)
		for ctx.Err() == nil && input.Len() <= limit {
			n, err := read(ctx, r, buf)
			input.Write(buf[:n])
			switch {
			case err == io.EOF: //nolint:errorlint // as in io.Copy: a wrapped one is a failure
				return nil
			case err != nil:
				return err
			case n > 0:
				p.Beat()
			}
		}
		return ctx.Err()
	})
	if err != nil {
		return nil, &Error{stdinName, err}
	}
	return input.Bytes(), nil
}
