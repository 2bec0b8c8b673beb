package transport

import (
	"cmp"
	"fmt"
	"time"

	"github.com/inhaul/inhaul/watchdog"
)

// Settle is how long after its grace period a driver may wait for the host to
// confirm that a process tree is dead.
const Settle = 1500 * time.Millisecond

// Limits bounds each part of an operation. Zero means the runner's setting, or
// else the default; [watchdog.Never] means no limit; a negative value is an error.
type Limits struct {
	// Queue covers waiting for a session, a connection or a handshake slot. The
	// default is the Command limit.
	Queue time.Duration
	// Connect covers name lookup, TCP, banner, key exchange and login, over all
	// hops and retries. The default is 15 seconds.
	Connect time.Duration
	// WaitForHost, if set, keeps trying a host that is unreachable or does not
	// answer, for this long. Connect then bounds each attempt. A refused login
	// or host key is never retried. The default is not to wait.
	WaitForHost time.Duration
	// Start covers opening a session, the login shell and become. The default
	// is 30 seconds.
	Start time.Duration
	// Command covers the whole run or transfer. The host enforces a run's too, by
	// itself. The default is 30 minutes.
	Command time.Duration
	// Idle is the longest that a command may print nothing. The default is no limit.
	Idle time.Duration
	// Stall is the longest that a transfer may move no bytes. The default is 1 minute.
	Stall time.Duration
	// LostAfter is the longest that the link may be silent. After it the client
	// gives up, and the host ends the command. The default is 3 minutes.
	LostAfter time.Duration
	// Grace is the time from TERM to KILL. The default is 5 seconds. It cannot
	// be Never.
	Grace time.Duration
	// Capture is how many bytes of each output stream a result keeps: the first
	// half and the last. The default is 1 MiB; [math.MaxInt] keeps everything.
	Capture int
}

// Or returns l with each zero field taken from fallback, or else set to its default.
func (l Limits) Or(fallback Limits) Limits {
	l.Command = cmp.Or(l.Command, fallback.Command, 30*time.Minute)
	l.Queue = cmp.Or(l.Queue, fallback.Queue, l.Command)
	l.Connect = cmp.Or(l.Connect, fallback.Connect, 15*time.Second)
	l.WaitForHost = cmp.Or(l.WaitForHost, fallback.WaitForHost)
	l.Capture = cmp.Or(l.Capture, fallback.Capture, 1<<20)
	l.Start = cmp.Or(l.Start, fallback.Start, 30*time.Second)
	l.Idle = cmp.Or(l.Idle, fallback.Idle, watchdog.Never)
	l.Stall = cmp.Or(l.Stall, fallback.Stall, time.Minute)
	l.LostAfter = cmp.Or(l.LostAfter, fallback.LostAfter, 3*time.Minute)
	l.Grace = cmp.Or(l.Grace, fallback.Grace, 5*time.Second)
	return l
}

const maxGrace = 24 * time.Hour

// Validate names the first limit that is out of range.
func (l Limits) Validate() error {
	for _, f := range [...]struct {
		name  string
		value time.Duration
	}{
		{"queue", l.Queue}, {"connect", l.Connect}, {"start", l.Start}, {"command", l.Command},
		{"idle", l.Idle}, {"stall", l.Stall}, {"lost-after", l.LostAfter}, {"grace", l.Grace}, {"wait-for-host", l.WaitForHost},
	} {
		if f.value < 0 {
			return fmt.Errorf("the %s limit is negative (%v); zero means the default, and watchdog.Never no limit", f.name, f.value)
		}
	}
	if l.Capture < 0 {
		return fmt.Errorf("the capture limit is negative (%d); zero means the default", l.Capture)
	}
	if l.Grace > maxGrace {
		return fmt.Errorf("the grace limit is over %v; a call has to come back", maxGrace)
	}
	return nil
}
