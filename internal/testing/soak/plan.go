package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/runner"
)

// The limits are short, so that they fire often.
const (
	grace     = 500 * time.Millisecond
	lostAfter = 2 * time.Second
	keepIdle  = time.Second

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

// A sort is a kind of operation.
type sort string

const (
	command  sort = "commands"
	upload   sort = "uploads"
	download sort = "downloads"
	job      sort = "jobs"
)

// A mode is what work.sh does, or the shape of a transfer.
type mode string

const (
	prints   mode = "print"
	trickles mode = "trickle"
	reads    mode = "read"
	sleeps   mode = "sleep"
	stubborn mode = "stubborn"

	oneFile mode = "file"
	stream  mode = "stream"
	tree    mode = "tree"
)

func (m mode) hangs() bool { return m == sleeps || m == stubborn }

// A plan is one operation, and the faults that go with it.
type plan struct {
	ID         int
	Sort       sort
	Mode       mode
	Skip, Size int // its slice of the blob
	Status     int
	PTY, Sudo  bool
	Limits     runner.Limits

	link     int           // modulo the number of links
	mortal   bool          // its first call goes to the mortal controller
	cancel   time.Duration // when its first call is canceled, if at all
	replaces bool          // a transfer's destination exists
	races    bool          // both controllers start the job at once
	stops    bool          // the job is ended by Stop, and not by its limit
	oneCall  bool          // the job is run by JobHandle.Run

	strikes []strike      // on its link, one after the other
	outage  time.Duration // for which its server is stopped, if at all
	death   death         // of the mortal controller
	delay   time.Duration // before the outage or the death
}

// tag names the operation on the host. It is also how long its sleeps last.
func (p plan) tag() string { return fmt.Sprintf("%s%d", tagPrefix, p.ID) }

const tagPrefix = "99999."

func (p plan) String() string {
	text := fmt.Sprintf("#%d (%s: %s, %d bytes", p.ID, p.Sort, p.Mode, p.Size)
	if p.PTY {
		text += ", terminal"
	}
	if p.Sudo {
		text += ", sudo"
	}
	return text + ")"
}

type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// spread returns a number from low to high, with every magnitude as likely.
func (d dice) spread(low, high int) int {
	return int(float64(low) * math.Pow(float64(high)/float64(low), d.Float64()))
}

func (d dice) millis(low, high int) time.Duration {
	return time.Duration(d.spread(low*1000, high*1000)) * time.Microsecond
}

func pick[T any](d dice, among ...T) T { return among[d.IntN(len(among))] }

func randomPlan(seed uint64, id int) plan {
	d := dice{rand.New(rand.NewPCG(seed, uint64(id)))}
	p := plan{ID: id, Limits: usualLimits(), link: d.IntN(1 << 16), mortal: d.oneIn(4), Size: d.spread(1, 1<<19) - 1}
	switch p.Sort = pick(d, command, command, command, command, command, command, upload, upload, download, job); p.Sort {
	case command:
		p.Mode = pick(d, prints, prints, prints, prints, prints, trickles, reads, reads, sleeps, stubborn)
		p.Sudo = d.oneIn(10)
		if p.PTY = p.Mode != reads && d.oneIn(12); p.PTY {
			p.Size = 0 // A terminal would edit the bytes.
		}
	case job:
		p.Mode = pick(d, prints, prints, trickles, trickles, reads, sleeps, stubborn)
		p.races, p.stops, p.oneCall = d.oneIn(3), p.Mode.hangs() && d.oneIn(2), d.oneIn(5)
		p.Limits.Command = time.Hour
	default:
		p.Mode, p.replaces = pick(d, oneFile, oneFile, stream, tree), d.oneIn(2)
	}
	p.shape(d)
	p.addFaults(d)
	return p
}

// shape chooses the sizes and limits that suit the mode.
func (p *plan) shape(d dice) {
	switch {
	case p.Mode == oneFile && d.oneIn(40):
		p.Size = resumable + d.IntN(1<<20)
	case !p.PTY && p.Sort != job && d.oneIn(40):
		p.Size = d.spread(1<<19, 3<<20)
	}
	p.Skip = d.IntN(blobSize - p.Size - 1)
	if d.oneIn(8) {
		p.Status = 1 + d.IntN(100)
	}
	switch {
	case !p.Mode.hangs() || p.stops && !p.oneCall:
	case d.oneIn(3):
		p.Limits.Idle = d.millis(200, 1500)
	default:
		p.Limits.Command = d.millis(50, 2500)
	}
	if d.oneIn(8) {
		p.cancel = d.millis(1, 1000)
	}
	if !d.oneIn(3) {
		p.Limits.WaitForHost = p.Limits.Connect
	}
}

func (p *plan) addFaults(d dice) {
	if p.Size >= resumable {
		direction := map[sort]lab.Direction{upload: lab.ToServer, download: lab.ToClient}[p.Sort]
		p.strikes = append(p.strikes, strike{kind: cut, direction: direction, after: int64(d.IntN(p.Size))})
	}
	// A further strike meets the handshake that follows the one before.
	for reach, odds := 2*p.Size+8000, 8; d.oneIn(odds); reach, odds = 8000, 3 {
		s := strike{kind: pick(d, cut, cut, reset, reset, halfOpen, blip, blip, freeze, blackout), after: int64(d.IntN(reach))}
		s.direction = pick(d, lab.ToServer, lab.ToClient)
		switch s.kind {
		case blip, blackout:
			s.hold = d.millis(100, 4000)
		case freeze, halfOpen:
			// Some last until the host has had to act by itself.
			s.hold = pick(d, d.millis(1500, 4000), endWithin+2*time.Second)
		default:
		}
		s.resets = d.oneIn(2)
		p.strikes = append(p.strikes, s)
	}
	p.delay = d.millis(5, 500)
	switch {
	case d.oneIn(120):
		p.outage = d.millis(20, 1500)
	case p.mortal && d.oneIn(20):
		p.death = pick(d, killed, killed, killed, closed)
	}
}
