package supervisor

import (
	"strconv"
	"time"

	"github.com/inhaul/inhaul/transport"
)

const (
	// leaseMargin lets the client's own limits fire first, with their reasons.
	leaseMargin = time.Second
	// longest stands in for "no limit", in a range that every sleep accepts.
	longest = 1000 * 24 * time.Hour
)

// A lease decides when the host may end a command by itself: once the link has
// been silent for longer than the client would put up with, or past the deadline.
type lease struct {
	deadline  time.Time
	lostAfter time.Duration
}

func newLease(cmd transport.Command, now time.Time) lease {
	l := lease{deadline: now.Add(min(cmd.Limits.Command, longest)), lostAfter: min(cmd.Limits.LostAfter, longest)}
	if cmd.LeaveRunning {
		l.lostAfter = longest
	}
	return l
}

// renew returns the whole seconds to grant now, given when the host's timer
// expires, and when to ask again. It grants nothing while the timer is about
// right, which saves the host two forks on most commands of a burst.
func (l lease) renew(now, expires time.Time) (grant, again time.Duration) {
	left := l.deadline.Sub(now)
	if left <= 0 {
		return 0, longest
	}
	interval := min(l.lostAfter/4, 30*time.Second)
	least := min(l.lostAfter, left) + leaseMargin
	most := min(l.lostAfter+interval, left) + leaseMargin + 1500*time.Millisecond
	has := expires.Sub(now)
	if has <= least || has > most {
		grant = most.Truncate(time.Second)
		has = grant
	}
	if has >= left+leaseMargin {
		return grant, longest
	}
	return grant, has - least
}

// renewal returns the line, if any, that renews s's lease, and when to ask again.
func (s *session) renewal(l lease) (lines []string, again time.Duration) {
	now := time.Now()
	grant, again := l.renew(now, s.expires)
	if grant == 0 {
		return nil, again
	}
	s.expires = now.Add(grant)
	return []string{"lease " + strconv.Itoa(int(grant.Seconds()))}, again
}
