package runner_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
	"github.com/inhaul/inhaul/watchdog"
)

// blockedStream returns a stream that blocks until the test's function has returned.
func (s scene) blockedStream(calls *atomic.Int32) streamStub {
	return func([]byte) (int, error) {
		calls.Add(1)
		<-s.Context().Done()
		return 0, io.ErrClosedPipe
	}
}

func TestANonZeroExitIsAnErrorWithTheOutput(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.On("web", "make", memtransport.Reply("out"), memtransport.Stderr("first\nno rule for hunter22\n"), memtransport.Exit(2))
		end := s.run(s.client(), runner.Command{Shell: "make", Env: map[string]string{"TOKEN": "hunter22"}})
		s.wantEnding(end, "exit/command/exited", "web: run: exit status 2: first / no rule for <redacted>", 0)
		wantSame(s, "exit codes", [2]int{end.ExitCode, wantError(s.T, end.err, "exit/command/exited").ExitCode}, [2]int{2, 2})
		wantSame(s, "stdout", string(end.Stdout), "out")
	})
}

func TestATimeoutSaysThatTheWriterWasBlocked(t *testing.T) {
	for message, limits := range map[string]runner.Limits{
		"no output for 1m0s (Limits.Idle); the caller's Stdout writer was blocked for 1m0s":         {Idle: time.Minute},
		"still running after 1m0s (Limits.Command); the caller's Stdout writer was blocked for 50s": {Command: time.Minute},
	} {
		inScene(t, func(s scene) {
			s.fleet.On("web", "talk", memtransport.Sleep(10*time.Second), memtransport.Reply("a"), memtransport.Reply("b"), memtransport.Hang())
			var writes atomic.Int32
			end := s.run(s.client(), runner.Command{Shell: "talk", Stdout: s.blockedStream(&writes), Limits: limits})
			if got := end.err.Error(); got != "web: run: "+message+"; command stopped" || !errors.Is(end.err, context.DeadlineExceeded) {
				s.Errorf("got %s, want %s", got, message)
			}
			wantSame(s, "returned in time", end.Duration < 72*time.Second, true)
			wantSame(s, "writes", writes.Load(), 1)
		})
	}
}

func TestATimeoutBlamesOnlyAWriterThatTookTheTime(t *testing.T) {
	slow := streamStub(func(p []byte) (int, error) {
		time.Sleep(20 * time.Second)
		return len(p), nil
	})
	for message, cmd := range map[string]runner.Command{
		"still running after 1m0s (Limits.Command); the caller's Stderr writer was blocked for 40s": {Stderr: slow, Limits: runner.Limits{Command: time.Minute}},
		"still running after 30m0s (WithCommandTimeout)":                                            {Stderr: slow},
		"no output for 1m0s (Limits.Idle)":                                                          {Stderr: slow, Limits: runner.Limits{Idle: time.Minute}},
	} {
		inScene(t, func(s scene) {
			s.fleet.On("web", "talk", memtransport.Stderr("a"), memtransport.Stderr("b"), memtransport.ReadStdin())
			cmd.Shell, cmd.Stdin = "talk", s.blockedStream(new(atomic.Int32))
			wantSame(s, "message", s.run(s.client(), cmd).err.Error(), "web: run: "+message+"; command stopped")
		})
	}
}

func TestOutputThatNeverReachedTheWriterIsNoSuccess(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client(withRun(func(_ context.Context, cmd transport.Command) (int, error) {
			_, err := io.WriteString(cmd.Stdout, "all of it")
			return 0, err
		}))
		end := s.run(c, runner.Command{Shell: "x", Stdout: s.blockedStream(new(atomic.Int32))})
		wantError(s.T, end.err, "timeout/command/exited", "(WithCommandTimeout); the caller's Stdout writer was blocked for 30m0s")
		wantSame(s, "exit code", end.ExitCode, 0)
		wantSame(s, "captured", string(end.Stdout), "all of it")
	})
}

func TestAFailingStreamEndsTheCommand(t *testing.T) {
	full := errors.New("disk full")
	for words, stream := range map[string]streamStub{
		"disk full":        func([]byte) (int, error) { return 0, full },
		"panic: boom":      func([]byte) (int, error) { panic("boom") },
		"goroutine exited": func([]byte) (int, error) { runtime.Goexit(); return 0, nil },
	} {
		for name, cmd := range map[string]runner.Command{
			"Stdin reader": {Stdin: stream}, "Stdout writer": {Stdout: stream}, "Stderr writer": {Stderr: stream},
		} {
			inScene(t, func(s scene) {
				s.fleet.On("web", "x", memtransport.Reply("a"), memtransport.Stderr("b"), memtransport.ReadStdin(), memtransport.Hang())
				cmd.Shell = "x"
				end := s.run(s.client(), cmd)
				wantError(s.T, end.err, "local/command/stopped", "web: run: the caller's "+name+": ", words)
				_, panicked := errors.AsType[*watchdog.PanicError](end.err)
				wantSame(s, "matches its cause", panicked != errors.Is(end.err, full), true)
				wantSame(s, "duration", end.Duration, 0)
				wantSame(s, "commands running", s.fleet.Stats().Running, 0)
			})
		}
	}
}

func TestAShortWriteIsAFailure(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.On("web", "x", memtransport.Reply("ab"))
		err := s.run(s.client(), runner.Command{Shell: "x", Stdout: streamStub(func([]byte) (int, error) { return 1, nil })}).err
		wantSame(s, "a short write", errors.Is(err, io.ErrShortWrite), true)
	})
}

func TestABlockedReaderDoesNotDelaySuccess(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client(withRun(func(_ context.Context, cmd transport.Command) (int, error) {
			go func() { _, _ = io.Copy(io.Discard, cmd.Stdin) }()
			time.Sleep(time.Second)
			return 0, nil
		}))
		end := s.run(c, runner.Command{Shell: "x", Stdin: s.blockedStream(new(atomic.Int32))})
		wantSame(s, "error", end.err, nil)
		wantSame(s, "duration", end.Duration.Truncate(time.Second), time.Second)
	})
}

func TestNoReadOrWriteStartsAfterTheCall(t *testing.T) {
	inScene(t, func(s scene) {
		var kept transport.Command
		c := s.client(withRun(func(_ context.Context, cmd transport.Command) (int, error) {
			kept = cmd
			return 0, nil
		}))
		var calls atomic.Int32
		stream := streamStub(func(p []byte) (int, error) { calls.Add(1); return len(p), nil })
		end := s.run(c, runner.Command{Shell: "x", Stdin: stream, Stdout: stream, Stderr: stream})
		_, readErr := kept.Stdin.Read(make([]byte, 1))
		_, outErr := kept.Stdout.Write([]byte("late"))
		_, errErr := kept.Stderr.Write([]byte("late"))
		wantSame(s, "the driver is refused", readErr != nil && outErr != nil && errErr != nil, true)
		wantSame(s, "calls", calls.Load(), 0)
		wantSame(s, "captured", len(end.Stdout), 0)
	})
}

func TestAnAbandonedWriterKeepsItsBytes(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client(withRun(func(ctx context.Context, cmd transport.Command) (int, error) {
			buf := []byte("first")
			_, _ = cmd.Stdout.Write(buf)
			copy(buf, "later")
			_, _ = cmd.Stdout.Write(buf)
			return 0, transport.Interrupted(ctx, transport.PhaseCommand, transport.Stopped)
		}))
		saw := make(chan string)
		s.run(c, runner.Command{Shell: "x", Stdout: streamStub(func(p []byte) (int, error) {
			time.Sleep(time.Hour)
			saw <- string(p)
			return len(p), nil
		})})
		wantSame(s, "what it saw in the end", <-saw, "first")
	})
}

func TestOneWriterForBothStreamsGetsOneWriteAtATime(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client(withRun(func(_ context.Context, cmd transport.Command) (int, error) {
			var wg sync.WaitGroup
			wg.Go(func() { _, _ = cmd.Stdout.Write([]byte("a")) })
			wg.Go(func() { _, _ = cmd.Stderr.Write([]byte("b")) })
			wg.Wait()
			return 0, nil
		}))
		both := new(streamStub(func(p []byte) (int, error) { time.Sleep(time.Second); return len(p), nil }))
		wantSame(s, "time for two writes", s.run(c, runner.Command{Shell: "x", Stdout: both, Stderr: both}).Duration, 2*time.Second)
	})
}

func TestCaptureLimit(t *testing.T) {
	for _, tt := range []struct{ option, own, want int }{{0, 0, 1 << 20}, {100, 0, 100}, {100, 10, 10}, {100, math.MaxInt, 2 << 20}} {
		inScene(t, func(s scene) {
			s.fleet.On("web", "flood", memtransport.Stderr(strings.Repeat("x", 2<<20)), memtransport.Reply("whole"))
			var all bytes.Buffer
			end := s.run(s.client(runner.WithCaptureLimit(tt.option)), runner.Command{Shell: "flood", Stderr: &all, Limits: runner.Limits{Capture: tt.own}})
			wantSame(s, "captured", len(end.Stderr), tt.want)
			wantSame(s, "truncated", end.Truncated, tt.want < 2<<20)
			wantSame(s, "the other stream", string(end.Stdout), "whole")
			wantSame(s, "written", all.Len(), 2<<20)
		})
	}
}

func TestCaptureKeepsHeadAndTail(t *testing.T) {
	var chunks [][]byte
	c := newClient(t, withRun(func(_ context.Context, cmd transport.Command) (int, error) {
		for _, chunk := range chunks {
			_, _ = cmd.Stdout.Write(chunk)
		}
		return 0, nil
	}))
	rapid.Check(t, func(t *rapid.T) {
		chunks = rapid.SliceOf(rapid.SliceOfN(rapid.Byte(), 0, 40)).Draw(t, "chunks")
		limit := rapid.IntRange(1, 60).Draw(t, "limit")
		want := bytes.Join(chunks, nil)
		cut := len(want) > limit
		if cut {
			want = append(want[:limit/2], want[len(want)-(limit+1)/2:]...)
		}
		res, err := c.Run(context.Background(), nthHost(0), runner.Command{Shell: "x", Limits: runner.Limits{Capture: limit}})
		if err != nil || !bytes.Equal(res.Stdout, want) || res.Truncated != cut {
			t.Fatalf("got %q, truncated %v, %v; want %q", res.Stdout, res.Truncated, err, want)
		}
	})
}
