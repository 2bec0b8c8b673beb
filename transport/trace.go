package transport

import "context"

// A Phase is one step on the way to a result.
type Phase string

// The phases, in order.
const (
	PhaseQueue     Phase = "queue"     // waiting for a session, a connection or a handshake slot
	PhaseDial      Phase = "dial"      // name lookup and TCP
	PhaseBanner    Phase = "banner"    // waiting for the server to say that it speaks SSH
	PhaseHandshake Phase = "handshake" // key exchange and the host key
	PhaseAuth      Phase = "auth"      // logging in
	PhaseSession   Phase = "session"   // opening a channel and asking for a program
	PhaseShell     Phase = "shell"     // waiting for the login shell
	PhaseBecome    Phase = "become"    // waiting for sudo, or another become method
	PhaseCommand   Phase = "command"   // from the moment that the command may start
	PhaseTransfer  Phase = "transfer"  // moving a file
	PhaseOpen      Phase = "open"      // a tunnel or a listener is open
)

// A Trace is a set of optional hooks through which a driver tells its caller
// how a call is going. They may be called from any goroutine, and must not block.
type Trace struct {
	// Phase is called as each phase begins. via names the jump host that the
	// phase concerns or passes through, if any.
	Phase func(phase Phase, via string)
	// Running is called as a command starts, with a way to look at it.
	Running func(look Look)
	// OutputOpen is called before Run returns an exit status, if the command's
	// output had not been seen to end.
	OutputOpen func()
	// Signaled is called before Run returns an exit status, if that is known to stand
	// for a signal which ended the command.
	Signaled func()
}

type traceKey struct{}

// WithTrace returns a context that carries t to a driver.
func WithTrace(ctx context.Context, t *Trace) context.Context {
	return context.WithValue(ctx, traceKey{}, t)
}

// Enter reports to ctx's [Trace], if it has one, that a phase begins. A driver
// enters [PhaseCommand] before the command can possibly start.
func Enter(ctx context.Context, phase Phase, via string) {
	if t, _ := ctx.Value(traceKey{}).(*Trace); t != nil && t.Phase != nil {
		t.Phase(phase, via)
	}
}

// Running reports to ctx's [Trace], if it has one, that a command is starting and
// can be looked at. A driver that cannot diagnose does not call it.
func Running(ctx context.Context, look Look) {
	if t, _ := ctx.Value(traceKey{}).(*Trace); t != nil && t.Running != nil {
		t.Running(look)
	}
}

// OutputOpen reports to ctx's [Trace], if it has one, that the command has exited
// and something still holds its stdout or stderr, so that more may follow.
func OutputOpen(ctx context.Context) {
	if t, _ := ctx.Value(traceKey{}).(*Trace); t != nil && t.OutputOpen != nil {
		t.OutputOpen()
	}
}

// Signaled reports to ctx's [Trace], if it has one, that a signal has ended the command.
func Signaled(ctx context.Context) {
	if t, _ := ctx.Value(traceKey{}).(*Trace); t != nil && t.Signaled != nil {
		t.Signaled()
	}
}
