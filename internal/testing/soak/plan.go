package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/inhaul/inhaul/runner"
)

// The limits are short, so that they fire often.
const (
	grace     = 500 * time.Millisecond
	lostAfter = 2 * time.Second
	keepIdle  = 2 * time.Second

	// returnWithin is the promised time from a limit or a cancel to the return.
	returnWithin = grace + 2*time.Second
	// endWithin is the promised time from a link's silence to TERM, and as long
	// as a call gets from there.
	endWithin = lostAfter + lostAfter/4 + 2500*time.Millisecond + returnWithin
)

func usualLimits() runner.Limits {
	return runner.Limits{
		Queue: 4 * time.Second, Connect: 3 * time.Second, Start: 4 * time.Second, Command: 8 * time.Second,
		Stall: 3 * time.Second, LostAfter: lostAfter, Grace: grace,
	}
}

// A kind is a kind of operation.
type kind string

const (
	command  kind = "commands"
	upload   kind = "uploads"
	download kind = "downloads"
	job      kind = "jobs"
	lock     kind = "contests for a lock"
	forward  kind = "forwards"
)

// A mode is what a command does, or the shape of a transfer.
type mode string

const (
	// These are modes of work.sh.
	prints       mode = "print"
	trickles     mode = "trickle"
	reads        mode = "read"
	sleeps       mode = "sleep"
	underTimeout mode = "timeout"
	stubborn     mode = "stubborn"
	guarded      mode = "guarded"

	generated mode = "script"   // a script from the grammar
	builtins  mode = "builtins" // a script that needs no further process or descriptor

	oneFile mode = "file"
	stream  mode = "stream"
	tree    mode = "tree"
	mirror  mode = "mirror"

	tunnel        mode = "Tunnel"
	localForward  mode = "Forward"
	remoteForward mode = "Listen"
)

func (m mode) hangs() bool    { return m == sleeps || m == underTimeout || m == stubborn }
func (m mode) isScript() bool { return m == generated || m == builtins }

// A plan is one operation, and the faults that go with it. A controller gets its exported fields.
type plan struct {
	ID         int
	Kind       kind
	Mode       mode
	Skip, Size int // its slice of the blob
	Status     int
	Script     script
	PTY, Raw   bool
	Become     string // the method by which it changes its user, if it does
	Identity   identity
	LockName   string
	Limits     runner.Limits

	disposable bool          // its first call goes to the disposable controller
	cancel     time.Duration // when its first call is canceled, if at all
	byHandle   bool          // the command is run by runner.Start
	drops      bool          // its identity is dropped meanwhile
	replaces   bool          // a transfer's destination exists
	races      bool          // both controllers start the job at once
	stops      bool          // the job is ended by Stop, and not by its limit
	oneCall    bool          // the job is run by JobHandle.Run

	linkFaults []linkFault   // one after the other
	hostFault  fault         // restart, reboot or starve, if any
	lasts      time.Duration // of the host's fault
	death      death         // of the disposable controller
	delay      time.Duration // before the host's fault, the drop or the death
}

// tag names the operation on the host. It is also how long its sleeps last.
func (p plan) tag() string { return fmt.Sprintf("%s%d", tagPrefix, p.ID) }

const tagPrefix = "99999."

// earlyCancel is the first part of a call, over which cancels are spread evenly.
const earlyCancel = 50 * time.Millisecond

// features lists what is special about the operation.
func (p plan) features() (all []string) {
	add := func(applies bool, name string) {
		if applies {
			all = append(all, name)
		}
	}
	add(p.PTY, "on a terminal")
	add(p.Raw, "Raw")
	add(p.byHandle, "through a Process")
	add(p.Mode == mirror, "mirrors")
	add(p.Become != "", "by "+p.Become)
	add(p.Identity != anonymous, "under an identity")
	add(p.cancel > 0 && p.cancel <= earlyCancel, "canceled in the first 50 ms")
	return all
}

func (p plan) String() string {
	about := append([]string{fmt.Sprintf("%s: %s, %d bytes", p.Kind, cmp.Or(p.Mode, "-"), p.Size)}, p.features()...)
	return fmt.Sprintf("#%d (%s)", p.ID, strings.Join(about, ", "))
}
