package watchdog_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/inhaul/inhaul/watchdog"
)

// Do comes back from a function that ignores its context, and Snapshot names it
// for as long as it is stuck.
func Example() {
	stuck := make(chan struct{})
	defer close(stuck)

	w := watchdog.New()
	limits := watchdog.Limits{Total: 10 * time.Millisecond, Grace: 10 * time.Millisecond}
	err := w.Do(context.Background(), "read /mnt/share", limits, func(context.Context, watchdog.Progress) error {
		<-stuck
		return nil
	})

	fmt.Println(err)
	for _, op := range w.Snapshot() {
		fmt.Println(op.Name, "abandoned:", op.Abandoned)
	}
	// Output:
	// read /mnt/share: total limit of 10ms reached: the function did not return and was abandoned
	// read /mnt/share abandoned: true
}

// Phases give each step its own limits, and put its name in the error.
func ExampleProgress() {
	err := watchdog.New().Do(context.Background(), "backup", watchdog.Limits{Total: time.Hour},
		func(ctx context.Context, p watchdog.Progress) error {
			p.Enter("connect", watchdog.Limits{Total: time.Minute})

			p.Enter("copy", watchdog.Limits{Idle: 10 * time.Millisecond})
			p.Beat()     // for each block that arrives,
			<-ctx.Done() // until no more do
			return ctx.Err()
		})

	if limit, ok := errors.AsType[*watchdog.LimitError](err); ok {
		fmt.Println(limit.Limit, "limit in", limit.Phase)
	}
	fmt.Println(err)
	// Output:
	// idle limit in copy
	// backup: copy: no progress for 10ms
}
