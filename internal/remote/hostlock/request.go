package hostlock

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

//go:generate go run ../shell/shrink script=lock.sh

const (
	programVariable = "INHAUL_PROGRAM"
	nonceVariable   = "INHAUL_NONCE"
	holderVariable  = "INHAUL_HOLDER"
	timesVariable   = "INHAUL_TIMES"
	programName     = "inhaul-lock"
)

// Pattern matches the text of every lock's command, in a memtransport rule.
const Pattern = `/bin/sh -c 'eval "$` + programVariable + `"' ` + programName + " *"

// The lines from the client.
const (
	Renew   = "\n"
	Release = "release\n"
)

// A Request is one attempt to take a lock.
type Request struct {
	Name, Dir string
	Holder    string // from [Holder.String]
	Times     Times
}

// Command returns the command that carries out r, but for r.Times: see [Times.Apply].
func (r Request) Command() transport.Command {
	return transport.Command{
		Args:      []string{"/bin/sh", "-c", `eval "$` + programVariable + `"`, programName, r.Name, r.Dir},
		Env:       transport.Env{programVariable: script, nonceVariable: rand.Text(), holderVariable: r.Holder, timesVariable: ""},
		PublicEnv: []string{programVariable, nonceVariable, holderVariable, timesVariable},
		Limits:    transport.Limits{Command: watchdog.Never, Grace: 5 * time.Second, Capture: 1 << 10},
	}
}

// RequestOf is the inverse of [Request.Command] and [Times.Apply].
func RequestOf(cmd transport.Command) (r Request, ok bool) {
	at := slices.Index(cmd.Args, programName)
	if at < 0 || len(cmd.Args) != at+3 {
		return Request{}, false
	}
	var lease, linger, recent int64
	_, _ = fmt.Sscan(cmd.Env[timesVariable], &lease, &linger, &recent) // empty before Apply
	times := Times{Lease: time.Duration(lease) * time.Second, Linger: time.Duration(linger) * time.Second, Recent: time.Duration(recent) * time.Second}
	return Request{Name: cmd.Args[at+1], Dir: cmd.Args[at+2], Holder: cmd.Env[holderVariable], Times: times}, true
}

// Times holds the periods that keep a lock from being freed while its holder's
// commands may still run.
type Times struct {
	// Interval is the time between renewals.
	Interval time.Duration
	// Trust is how long after it has asked for a renewal the client counts on it.
	Trust time.Duration
	// Lease is how long a renewal lasts on the host. It outlasts Trust, and any
	// command whose link went silent before the next renewal was due.
	Lease time.Duration
	// Linger is how long the claim lasts once the link has closed, if the latest
	// renewal was no longer ago than Recent.
	Linger, Recent time.Duration
}

// TimesFor returns the times for a client whose commands have these limits.
func TimesFor(l transport.Limits) Times {
	lostAfter := min(l.LostAfter, 24*time.Hour)
	t := Times{Interval: max(min(lostAfter/4, 15*time.Second), 10*time.Millisecond)}
	t.Trust = t.Interval + lostAfter
	t.Linger = l.Grace + 3*time.Second
	t.Recent = t.Interval + time.Second
	// A supervisor's own lease reaches this far past the lost-after limit.
	overshoot := min(lostAfter/4, 30*time.Second) + 2500*time.Millisecond
	t.Lease = t.Trust + overshoot + t.Linger
	return t
}

// Apply gives the times to a command from [Request.Command].
func (t Times) Apply(cmd *transport.Command) {
	seconds := func(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }
	cmd.Env = maps.Clone(cmd.Env)
	cmd.Env[timesVariable] = fmt.Sprint(seconds(t.Lease), seconds(t.Linger), seconds(t.Recent))
	cmd.Limits.Idle = t.Lease // for a host that hangs before its first line
}
