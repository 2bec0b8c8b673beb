package transport_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/inhaul/inhaul/transport"
)

// The kind says what went wrong, and the effect whether trying again is safe.
func ExampleError() {
	var err error = &transport.Error{
		Host: "db3", Op: "connect", Via: "gate",
		Kind: transport.ErrTimeout, Phase: transport.PhaseBanner, Effect: transport.NotStarted,
		Option: "WithConnectTimeout", Err: errors.New("no SSH banner within 15s"),
	}

	fmt.Println(err)
	fmt.Println("timed out:", errors.Is(err, transport.ErrTimeout))
	if e, ok := errors.AsType[*transport.Error](err); ok {
		fmt.Println("safe to retry:", e.Effect == transport.NotStarted)
	}
	// Output:
	// db3: connect via gate: no SSH banner within 15s (WithConnectTimeout); command not started
	// timed out: true
	// safe to retry: true
}

func ExampleCommand_String() {
	fmt.Println(transport.Command{Shell: "ls *.log | wc -l"})
	fmt.Println(transport.Command{Args: []string{"grep", "-r", "two words", "*.log"}})
	// Output:
	// ls *.log | wc -l
	// grep -r 'two words' '*.log'
}

func ExampleEnv() {
	fmt.Println(transport.Env{"TOKEN": "hunter2"})
	// Output: map[TOKEN:<redacted>]
}

func ExampleWithTrace() {
	ctx := transport.WithTrace(context.Background(), &transport.Trace{
		Phase: func(phase transport.Phase, via string) { fmt.Println(phase, "via", via) },
	})

	// In a driver:
	transport.Enter(ctx, transport.PhaseAuth, "gate")
	// Output: auth via gate
}
