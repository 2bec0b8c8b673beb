package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// The exit statuses.
const (
	exitOK          = 0
	exitFailed      = 1 // some host did not succeed
	exitUsage       = 2 // nothing was tried
	exitInterrupted = 130
	maxExitStatus   = 255 // for -S, since only eight bits reach the parent
)

var errInterrupted = errors.New("interrupted")

// A failedRun says that hosts have failed and were reported already, and is the exit status.
type failedRun int

func (failedRun) Error() string { return "some hosts failed" }

const errHostsFailed = failedRun(exitFailed)

func main() {
	ctx, cancel := context.WithCancelCause(context.Background())
	screen := newScreen(os.Stdout, os.Stderr, cancel)
	handleSignals(screen, cancel)
	os.Exit(exitStatus(ctx, screen, execute(ctx, screen, os.Args[1:])))
}

func execute(ctx context.Context, screen *screen, args []string) error {
	if len(args) > 0 && args[0] == "__complete" {
		screen.print(complete(args[1:]))
		return nil
	}
	call, err := parseArgs(args)
	switch {
	case err != nil:
		return err
	case call.help:
		screen.print(helpFor(call.name))
		return nil
	case call.version:
		screen.print(version())
		return nil
	case call.command == nil:
		script, err := completionScript(call.words)
		screen.print(script)
		return err
	}
	if call.passedOn != "" {
		screen.warn(call.passedOn + " is passed to the command: put inhaul's flags first, then --, then the command")
	}
	a, err := newApp(ctx, screen, call)
	if err != nil {
		return err
	}
	defer a.close()
	return call.command.run(a, ctx, call.words)
}

// exitStatus reports err, if that remains to be done, and says how to exit.
func exitStatus(ctx context.Context, screen *screen, err error) int {
	cause := context.Cause(ctx)
	failed, hostsFailed := errors.AsType[failedRun](err)
	switch {
	case errors.Is(cause, errInterrupted), errors.Is(err, errInterrupted):
		return exitInterrupted
	case errors.Is(cause, syscall.EPIPE): // the reader closed the pipe, as head does
		return exitFailed
	case cause != nil:
		screen.printError(cause)
		return exitFailed
	case err == nil:
		return exitOK
	case hostsFailed:
		return int(failed)
	}
	screen.printError(err)
	return exitUsage
}

// handleSignals makes the first signal cancel the run, and a further one end the
// program. The hosts then end their commands by themselves.
func handleSignals(screen *screen, cancel context.CancelCauseFunc) {
	// A closed pipe then fails the write, which cancels the run in good order.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		<-signals
		first := time.Now()
		cancel(errInterrupted)
		writeOrGiveUp(func() { screen.note("interrupted: stopping the hosts; Ctrl-C again quits at once") })
		for s := range signals {
			// timeout(1) and a closing terminal each send their one signal twice.
			if s == os.Interrupt || time.Since(first) > time.Second {
				writeOrGiveUp(screen.endStatus)
				os.Exit(exitInterrupted)
			}
		}
	}()
}

// writeOrGiveUp calls write, but does not wait on output that nobody reads.
func writeOrGiveUp(write func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		write()
	}()
	select {
	case <-done:
	case <-time.After(200 * time.Millisecond):
	}
}
