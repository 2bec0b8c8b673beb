package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

// A random makes the choices for one operation.
type random struct{ *rand.Rand }

func newRandom(seed uint64, id int) random { return random{rand.New(rand.NewPCG(seed, uint64(id)))} }

func (r random) oneIn(n int) bool { return r.IntN(n) == 0 }

// spread returns a number from low to high, with every magnitude as likely.
func (r random) spread(low, high int) int {
	return int(float64(low) * math.Pow(float64(high)/float64(low), r.Float64()))
}

func (r random) millis(low, high int) time.Duration {
	return time.Duration(r.spread(low*1000, high*1000)) * time.Microsecond
}

func pick[T any](r random, among ...T) T { return among[r.IntN(len(among))] }

// randomPlan chooses an operation that can be done on a host, by a route.
func randomPlan(r random, id int, on profile, by route) plan {
	p := plan{ID: id, Limits: usualLimits(), disposable: r.oneIn(4), Size: r.spread(1, 1<<19) - 1}
	if on.scarce {
		p.Kind, p.Mode, p.Size = command, builtins, 0
		p.Script.Text = fmt.Sprint("echo out; echo err >&2; exit ", pick(r, 0, 0, 3))
		return p
	}
	if !firstRelease && by != local && r.oneIn(6) {
		p.Identity, p.drops = pick(r, red, blue), r.oneIn(40)
	}
	switch p.Kind = chooseKind(r, on, by); p.Kind {
	case command:
		p.chooseCommand(r, on, by)
	case lock:
		p.Mode, p.Size, p.LockName = guarded, 2, fmt.Sprint("lock-", id)
	case forward:
		p.Mode = pick(r, tunnel, localForward, remoteForward)
	case job:
		p.Mode = pick(r, prints, prints, trickles, reads, generated, generated, sleeps, underTimeout, stubborn)
		p.races, p.stops, p.oneCall = r.oneIn(3), p.Mode.hangs() && r.oneIn(2), r.oneIn(5) || p.Mode == generated
		p.Limits.Command = time.Hour
	default:
		p.Mode, p.replaces = pick(r, oneFile, oneFile, stream, tree), r.oneIn(2)
		if !firstRelease && r.oneIn(4) {
			p.Mode = mirror
		}
	}
	if p.Mode == generated {
		g := grammar{random: r, terminal: p.PTY, asciiOnly: p.Kind == job && on.BinSh == lab.Yash, gnuTimeout: on.Tools == lab.Toybox}
		p.Script, p.Size = g.script(), 0
	}
	p.chooseSizeAndLimits(r)
	// A host ends its work at these two limits, which would hide what a cancel has left. A canceled
	// local command can do without both: the cancel ends its call, and it has no link to lose.
	if by == local && p.Kind == command && p.cancel > 0 && r.oneIn(2) {
		p.Limits.Command, p.Limits.LostAfter = time.Hour, time.Hour
	}
	p.chooseFaults(r, on, by)
	return p
}

func chooseKind(r random, on profile, by route) kind {
	switch {
	case firstRelease:
	case on.forwards && by.builtIn() && r.oneIn(6):
		return forward
	case !on.blind() && r.oneIn(40): // A lock counts on its holder's commands being ended.
		return lock
	}
	k := pick(r, command, command, command, command, command, command, command, upload, download, job)
	if k == job && on.groupless() && !firstRelease { // There a fault during its start ends a job, as docs/jobs.md says.
		return command
	}
	return k
}

func (p *plan) chooseCommand(r random, on profile, by route) {
	p.Mode = pick(r, generated, generated, generated, generated, generated, prints, prints, prints, prints, trickles, reads, reads, sleeps, underTimeout, stubborn)
	if p.PTY = p.Mode != reads && r.oneIn(8); p.PTY {
		p.Size = 0 // A terminal would edit the bytes.
	}
	// A Process has a Stdin, whose end a terminal would echo.
	p.byHandle = !firstRelease && !p.PTY && r.oneIn(10)
	switch {
	case !by.enclosed() && r.oneIn(10):
		p.Become = pick(r, on.becomeMethods(by)...)
	case p.Mode != generated && r.oneIn(10):
		p.Raw = true
	case by == jump && !on.forwards && !firstRelease && r.oneIn(20):
		p.Identity = outsider
	}
}

func (p *plan) chooseSizeAndLimits(r random) {
	switch {
	case p.Mode == oneFile && r.oneIn(60):
		p.Size = resumable + r.IntN(1<<20)
	case p.Size > 0 && p.Kind != job && p.Kind != lock && r.oneIn(60):
		p.Size = r.spread(1<<19, 3<<20)
	}
	p.Skip = r.IntN(blobSize - p.Size - 1)
	if r.oneIn(8) {
		p.Status = 1 + r.IntN(100)
	}
	switch {
	case !p.Mode.hangs() || p.stops && !p.oneCall:
	case r.oneIn(3):
		p.Limits.Idle = r.millis(200, 1500)
	default:
		p.Limits.Command = r.millis(50, 2500)
	}
	switch {
	case r.oneIn(8) || p.PTY && r.oneIn(3):
		p.cancel = 1 + time.Duration(r.Int64N(int64(earlyCancel)))
	case p.PTY && r.oneIn(2): // A terminal takes two sessions, and longer to start.
		p.cancel = r.millis(50, 400)
	case r.oneIn(16):
		p.cancel = r.millis(50, 1000)
	}
	if !r.oneIn(3) {
		p.Limits.WaitForHost = p.Limits.Connect
	}
}

func (p *plan) chooseFaults(r random, on profile, by route) {
	if by != local {
		p.chooseLinkFaults(r)
	}
	p.delay = r.millis(5, 500)
	switch {
	case r.oneIn(200):
		p.hostFault, p.lasts = restart, r.millis(20, 1500)
	case on.reboots && r.oneIn(100):
		p.hostFault = reboot
	case on.starves && r.oneIn(50):
		p.hostFault, p.lasts = starve, r.millis(500, 4000)
	case p.disposable && r.oneIn(40):
		p.death = pick(r, killed, killed, killed, closed)
	}
}

func (p *plan) chooseLinkFaults(r random) {
	if p.Size >= resumable {
		direction := map[kind]lab.Direction{upload: lab.ToServer, download: lab.ToClient}[p.Kind]
		p.linkFaults = append(p.linkFaults, linkFault{kind: cut, direction: direction, after: int64(r.IntN(p.Size))})
	}
	// A further fault meets the handshake that follows the one before.
	for reach, odds := 2*p.Size+8000, 14; r.oneIn(odds); reach, odds = 8000, 3 {
		f := linkFault{kind: pick(r, cut, cut, reset, reset, halfOpen, blip, blip, freeze, blackout), after: int64(r.IntN(reach))}
		f.direction = pick(r, lab.ToServer, lab.ToClient)
		switch f.kind {
		case blip, blackout:
			f.hold = r.millis(100, 4000)
		case freeze, halfOpen:
			// Some last until the host has had to act by itself.
			f.hold = pick(r, r.millis(1500, 4000), endWithin+2*time.Second)
		default:
		}
		f.resets = r.oneIn(2)
		p.linkFaults = append(p.linkFaults, f)
	}
}
