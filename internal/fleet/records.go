package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/inhaul/inhaul/internal/fleet/journal"
	"github.com/inhaul/inhaul/internal/tasks"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

func newRecord(event journal.Event, h inventory.Host) journal.Record {
	return journal.Record{Event: event, Host: h.Name, At: placeOf(h), Time: time.Now().UTC()}
}

// begin returns once the disk says that work on host may have started.
func (j *Journal) begin(ctx context.Context, host inventory.Host) error {
	if j == nil {
		return nil
	}
	err := j.do(ctx, func() error {
		if err := j.file.Append(newRecord(journal.Begin, host)); err != nil {
			return err
		}
		return j.file.Sync()
	})
	if err != nil {
		e := transport.ErrorOf(err)
		e.Host = host.Name
		return e
	}
	return nil
}

// record adds o to the journal, if there is one. A write that fails does not change o:
// it stops the hosts that follow, and Close reports it.
func record[T any](ctx context.Context, j *Journal, host inventory.Host, o Outcome[T]) Outcome[T] {
	if j == nil {
		return o
	}
	r := newRecord(journal.End, host)
	if o.Untouched {
		r.Event = journal.Forget
	} else if value, err := convert(ctx, j, func() ([]byte, error) { return json.Marshal(o.Value) }); err == nil {
		r.Value = value
	} else if o.Err == nil {
		o.Err = valueError(host, "its value cannot be recorded", err)
	}
	r.Error, r.DurationMS = transport.ErrorOf(o.Err), o.Duration.Milliseconds()
	if j.broken() == nil {
		_ = j.do(ctx, func() error { return j.file.Append(r) })
	}
	return o
}

// replay returns the outcome of a host that began in an earlier run.
func replay[T any](ctx context.Context, j *Journal, host inventory.Host, entry journal.Entry) Outcome[T] {
	o := Outcome[T]{Resumed: true}
	if !entry.Ended {
		o.Err = &transport.Error{
			Host: host.Name, Op: "journal", Kind: transport.ErrLost, Phase: transport.PhaseCommand, Effect: transport.Unknown,
			Err: errors.New("in flight when an earlier run ended"),
		}
		return o
	}
	read := make(chan journal.Record, 1)
	var err error
	if hung := j.broken(); hung != nil && errors.Is(hung, watchdog.ErrAbandoned) {
		err = hung
	} else {
		err = j.do(ctx, func() error {
			r, err := j.file.Read(entry)
			read <- r
			return err
		})
	}
	if err != nil {
		e := transport.ErrorOf(err)
		e.Host, e.Effect = host.Name, transport.Unknown
		o.Err = e
		return o
	}
	r := <-read
	o.Duration = time.Duration(r.DurationMS) * time.Millisecond
	if len(r.Value) > 0 {
		o.Value, err = convert(ctx, j, func() (value T, err error) {
			err = json.Unmarshal(r.Value, &value)
			return value, err
		})
	}
	if r.Error != nil {
		o.Err = r.Error
	} else if err != nil {
		o.Err = valueError(host, "its recorded value cannot be read", err)
	}
	return o
}

// convert calls fn, which may run the JSON methods of the caller's type. It calls it
// even if ctx has ended, but then does not wait long.
func convert[V any](ctx context.Context, j *Journal, fn func() (V, error)) (zero V, _ error) {
	result := make(chan V, 1)
	limits := watchdog.Limits{Total: journalWithin, Grace: time.Nanosecond}
	err := j.watchdog.Do(context.WithoutCancel(ctx), "JSON", limits, func(_ context.Context, p watchdog.Progress) error {
		defer context.AfterFunc(ctx, func() { p.Enter("canceled", watchdog.Limits{Total: tasks.CloseWithin}) })()
		v, err := fn()
		result <- v
		return err
	})
	if err != nil {
		return zero, err
	}
	return <-result, nil
}

func valueError(host inventory.Host, what string, err error) error {
	return &transport.Error{
		Host: host.Name, Op: "journal", Kind: transport.ErrLocal, Effect: transport.Exited,
		Err: fmt.Errorf("the host succeeded, but %s: %w", what, err),
	}
}
