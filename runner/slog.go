package runner

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"github.com/inhaul/inhaul/transport"
)

// LogHooks returns hooks that write to logger: starts and phases at the debug
// level, successes at info, retries, kills and silences at warn, and failures at
// error. Nil means [slog.Default].
func LogHooks(logger *slog.Logger) Hooks {
	logger = cmp.Or(logger, slog.Default())
	at := func(level slog.Level, message string) func(Event) {
		return func(e Event) { logEvent(logger, level, message, e) }
	}
	succeeded, failed := at(slog.LevelInfo, "succeeded"), at(slog.LevelError, "failed")
	return Hooks{
		Start:  at(slog.LevelDebug, "started"),
		Phase:  at(slog.LevelDebug, "entered phase"),
		Retry:  at(slog.LevelWarn, "trying again"),
		Kill:   at(slog.LevelWarn, "ending the command"),
		Quiet:  at(slog.LevelWarn, "quiet"),
		Closed: at(slog.LevelDebug, "closed"),
		Result: func(e Event) {
			if e.Err != nil {
				failed(e)
			} else {
				succeeded(e)
			}
		},
	}
}

func logEvent(logger *slog.Logger, level slog.Level, message string, e Event) {
	ctx := cmp.Or(e.Context, context.Background())
	if !logger.Enabled(ctx, level) {
		return
	}
	r := slog.NewRecord(e.Time, level, message, 0) // the event's time, not the delivery's
	r.AddAttrs(slog.String("host", e.Host), slog.String("op", e.Op), slog.Uint64("id", e.ID), slog.Duration("age", e.Age))
	text := func(key, value string) {
		if value != "" {
			r.AddAttrs(slog.String(key, value))
		}
	}
	text("address", e.Address)
	text("phase", string(e.Phase))
	text("via", e.Via)
	text("last_line", e.LastLine)
	if e.Attempt > 1 {
		r.AddAttrs(slog.Int("attempt", e.Attempt))
	}
	if e.Quiet > 0 {
		r.AddAttrs(slog.Duration("quiet", e.Quiet))
	}
	if e.OutputOpen {
		r.AddAttrs(slog.Bool("output_open", true))
	}
	if e.Err != nil {
		text("error", e.Err.Error())
	}
	if known, ok := errors.AsType[*transport.Error](e.Err); ok {
		text("kind", string(known.Kind))
		text("effect", known.Effect.String())
		if known.Diagnosis != nil {
			text("diagnosis", string(known.Diagnosis.Kind))
		}
	}
	_ = logger.Handler().Handle(ctx, r)
}
