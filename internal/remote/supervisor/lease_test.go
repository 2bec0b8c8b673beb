package supervisor

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

func TestTheHostGivesUpAfterTheClientAndSoonAfter(t *testing.T) {
	span := rapid.Map(rapid.Int64Range(100, 2e6), func(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond })
	rapid.Check(t, func(t *rapid.T) {
		now := time.Unix(0, 0)
		limits := transport.Limits{Command: span.Draw(t, "command"), LostAfter: span.Draw(t, "lost after")}
		l := newLease(transport.Command{Limits: limits}, now)
		expires := now.Add(span.Draw(t, "the last command's lease"))
		for range 50 {
			grant, again := l.renew(now, expires)
			if grant%time.Second != 0 || again <= 0 {
				t.Fatalf("granted %v, to ask again in %v", grant, again)
			}
			if grant > 0 {
				expires = now.Add(grant)
			}
			// The link may go silent at any moment until the next renewal.
			last := now.Add(min(again, l.deadline.Sub(now)))
			if patience := min(limits.LostAfter, l.deadline.Sub(last)); expires.Sub(last) < patience+leaseMargin {
				t.Fatalf("the host would wait %v, where the client waits %v", expires.Sub(last), patience)
			}
			if late := expires.Sub(now) - min(limits.LostAfter*5/4, l.deadline.Sub(now)); late > 2500*time.Millisecond {
				t.Fatalf("the host would wait %v too long", late)
			}
			if now = last; !now.Before(l.deadline) {
				return
			}
		}
	})
}

func TestALeaseWithNoLimits(t *testing.T) {
	now := time.Unix(0, 0)
	l := newLease(transport.Command{Limits: transport.Limits{Command: watchdog.Never, LostAfter: watchdog.Never}}, now)
	if grant, again := l.renew(now, time.Time{}); grant < longest || grant.Seconds() > 1<<31 || again < longest {
		t.Errorf("granted %v, to ask again in %v", grant, again)
	}
}
