package watchdog_test

import (
	"context"
	"errors"
	"io"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/inhaul/inhaul/watchdog"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func bubble(t *testing.T, name string, fn func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, fn) })
}

// obey waits until it is told to stop.
func obey(ctx context.Context, _ watchdog.Progress) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestResultPassesThrough(t *testing.T) {
	for _, want := range []error{nil, io.EOF} {
		w := watchdog.New()
		var inner context.Context
		err := w.Do(t.Context(), "op", watchdog.Limits{}, func(ctx context.Context, _ watchdog.Progress) error {
			inner = ctx
			return want
		})
		if err != want { //nolint:errorlint // it must not be wrapped
			t.Errorf("got %v, want %v", err, want)
		}
		if inner.Err() == nil || len(w.Snapshot()) > 0 {
			t.Errorf("after Do, the context's error is %v and the snapshot %v", inner.Err(), w.Snapshot())
		}
	}
}

func TestGrace(t *testing.T) {
	for _, tt := range []struct {
		name              string
		grace, phaseGrace time.Duration
		lingers           time.Duration
		returns           error
		took              time.Duration
		want              string
	}{
		{name: "a late success counts", lingers: time.Second, took: time.Second},
		{name: "a late error is kept", lingers: time.Second, returns: io.EOF, took: time.Second, want: "op: work: total limit of 1m0s reached: EOF"},
		{name: "the default", lingers: time.Hour, took: 5 * time.Second},
		{name: "the operation's", grace: time.Minute, lingers: time.Hour, took: time.Minute},
		{name: "a phase's shorter one", grace: time.Minute, phaseGrace: time.Second, lingers: time.Hour, took: time.Second},
		{name: "a phase's longer one", grace: time.Second, phaseGrace: time.Minute, lingers: time.Hour, took: time.Minute},
		{name: "Never", grace: watchdog.Never, lingers: time.Hour, took: time.Hour},
	} {
		bubble(t, tt.name, func(t *testing.T) {
			start := time.Now()
			err := watchdog.New().Do(t.Context(), "op", watchdog.Limits{Total: time.Minute, Grace: tt.grace},
				func(ctx context.Context, p watchdog.Progress) error {
					p.Enter("earlier", watchdog.Limits{Grace: time.Millisecond})
					p.Enter("work", watchdog.Limits{Grace: tt.phaseGrace})
					<-ctx.Done()
					time.Sleep(tt.lingers)
					return tt.returns
				})
			if took := time.Since(start) - time.Minute; took != tt.took {
				t.Errorf("Do returned %v after the limit, want %v", took, tt.took)
			}
			switch {
			case tt.took < tt.lingers:
				if !errors.Is(err, watchdog.ErrAbandoned) || !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("got %v, want the limit and ErrAbandoned", err)
				}
			case !errors.Is(err, tt.returns), err != nil && err.Error() != tt.want:
				t.Errorf("got %v, want %q", err, tt.want)
			}
			time.Sleep(tt.lingers)
		})
	}
}

func TestCallersContext(t *testing.T) {
	shutdown := errors.New("shutting down")
	for _, tt := range []struct {
		name    string
		cause   error
		fn      watchdog.Func
		want    string
		matches []error
	}{
		{"a plain cancel", nil, obey, "op: context canceled", nil},
		{"a cause", shutdown, obey, "op: context canceled: shutting down", []error{shutdown}},
		{"the cause is said once", shutdown, func(ctx context.Context, _ watchdog.Progress) error {
			<-ctx.Done()
			return context.Cause(ctx)
		}, "op: context canceled: shutting down", []error{shutdown}},
		{"the function's own account", shutdown, func(ctx context.Context, _ watchdog.Progress) error {
			<-ctx.Done()
			return io.EOF
		}, "op: context canceled: shutting down: EOF", []error{shutdown, io.EOF}},
	} {
		bubble(t, tt.name, func(t *testing.T) {
			ctx, cancel := context.WithCancelCause(t.Context())
			time.AfterFunc(time.Second, func() { cancel(tt.cause) })
			err := watchdog.New().Do(ctx, "op", watchdog.Limits{}, tt.fn)
			if err == nil || err.Error() != tt.want || errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("got %v, want %q", err, tt.want)
			}
			for _, want := range append(tt.matches, context.Canceled) {
				if !errors.Is(err, want) {
					t.Errorf("%v does not match %v", err, want)
				}
			}
		})
	}
	bubble(t, "a deadline is not a limit", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := watchdog.New().Do(ctx, "op", watchdog.Limits{}, obey)
		if _, limit := errors.AsType[*watchdog.LimitError](err); limit || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestRefusedWithoutACall(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for _, tt := range []struct {
		ended  bool
		limits watchdog.Limits
		want   string
	}{
		{true, watchdog.Limits{}, "op: context canceled"},
		{false, watchdog.Limits{Total: -1}, "Total:-1ns"},
		{false, watchdog.Limits{Idle: -1}, "Idle:-1ns"},
		{false, watchdog.Limits{Grace: -1}, "Grace:-1ns"},
	} {
		ctx := t.Context()
		if tt.ended {
			ctx = ended
		}
		err := watchdog.New().Do(ctx, "op", tt.limits, func(context.Context, watchdog.Progress) error { return io.EOF })
		if err == nil || errors.Is(err, io.EOF) || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("got %v, want %q and no call", err, tt.want)
		}
	}
}

func TestNested(t *testing.T) {
	for _, tt := range []struct {
		fires        string
		outer, inner time.Duration
	}{{"outer", time.Second, time.Minute}, {"inner", time.Minute, time.Second}} {
		bubble(t, tt.fires, func(t *testing.T) {
			w, start := watchdog.New(), time.Now()
			err := w.Do(t.Context(), "outer", watchdog.Limits{Total: tt.outer}, func(ctx context.Context, _ watchdog.Progress) error {
				return w.Do(ctx, "inner", watchdog.Limits{Total: tt.inner}, obey)
			})
			if want := tt.fires + ": total limit of 1s reached"; err == nil || err.Error() != want || time.Since(start) != time.Second {
				t.Errorf("got %v after %v, want %q", err, time.Since(start), want)
			}
		})
	}
}

func TestSnapshot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, release := watchdog.New(), make(chan struct{})
		check := func(after time.Duration, want ...watchdog.Op) {
			t.Helper()
			time.Sleep(after)
			synctest.Wait()
			if got := w.Snapshot(); len(got)+len(want) > 0 && !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v\nwant %+v", got, want)
			}
		}
		const s = time.Second
		go func() {
			_ = w.Do(t.Context(), "stuck", watchdog.Limits{Total: 10 * s}, func(_ context.Context, p watchdog.Progress) error {
				time.Sleep(s)
				p.Enter("read", watchdog.Limits{})
				<-release
				p.Enter("late", watchdog.Limits{Total: s}) // harmless after Do has returned
				panic("as is this")
			})
		}()
		check(0, watchdog.Op{Name: "stuck"})
		go func() { _ = w.Do(t.Context(), "brief", watchdog.Limits{Total: 4 * s}, obey) }()
		check(3*s, watchdog.Op{Name: "stuck", Phase: "read", Age: 3 * s, Quiet: 2 * s}, watchdog.Op{Name: "brief", Age: 3 * s, Quiet: 3 * s})

		cause := &watchdog.LimitError{Op: "stuck", Phase: "read", Limit: watchdog.TotalLimit, After: 10 * s}
		check(8*s, watchdog.Op{Name: "stuck", Phase: "read", Age: 11 * s, Quiet: 10 * s, Cause: cause})
		check(9*s, watchdog.Op{Name: "stuck", Phase: "read", Age: 20 * s, Quiet: 19 * s, Cause: cause, Abandoned: true})
		close(release)
		check(0)
	})
}

func TestPanicAndGoexit(t *testing.T) {
	for _, tt := range []struct {
		leave func()
		want  string
		wraps error
	}{
		{func() { panic("boom") }, "panic: boom", nil},
		{func() { panic(io.EOF) }, "panic: EOF", io.EOF},
		{runtime.Goexit, "the goroutine exited without returning", nil},
	} {
		w := watchdog.New()
		err := w.Do(t.Context(), "op", watchdog.Limits{}, func(context.Context, watchdog.Progress) error {
			tt.leave()
			return nil
		})
		e, ok := errors.AsType[*watchdog.PanicError](err)
		if !ok || e.Error() != tt.want || !errors.Is(e.Unwrap(), tt.wraps) {
			t.Fatalf("got %v, want a PanicError %q that wraps %v", err, tt.want, tt.wraps)
		}
		if !strings.Contains(string(e.Stack), "TestPanicAndGoexit") || len(w.Snapshot()) > 0 {
			t.Errorf("the snapshot is %v, and the stack:\n%s", w.Snapshot(), e.Stack)
		}
	}
}

func BenchmarkBeat(b *testing.B) {
	err := watchdog.New().Do(b.Context(), "op", watchdog.Limits{Idle: time.Minute}, func(_ context.Context, p watchdog.Progress) error {
		b.ReportAllocs()
		for b.Loop() {
			p.Beat()
		}
		return nil
	})
	if err != nil {
		b.Fatal(err)
	}
}

func BenchmarkDo(b *testing.B) {
	w := watchdog.New()
	b.ReportAllocs()
	for b.Loop() {
		if err := w.Do(b.Context(), "op", watchdog.Limits{}, func(context.Context, watchdog.Progress) error { return nil }); err != nil {
			b.Fatal(err)
		}
	}
}
