package pool

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inhaul/inhaul/internal/tasks"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
)

func TestFairQueueTakesIdentitiesInRotation(t *testing.T) {
	var q fairQueue[string]
	tickets := map[string]*ticket{}
	for _, item := range []string{"a1", "a2", "a3", "a4", "b1", "c1", "b2", "d1"} {
		tickets[item] = q.push(item[:1], item)
	}
	q.remove(tickets["a2"])
	q.remove(tickets["c1"])
	var order []string
	for q.Len() > 0 {
		order = append(order, q.pop())
	}
	if want := "a1 b1 d1 a3 b2 a4"; strings.Join(order, " ") != want || len(q.lanes) != 0 {
		t.Errorf("the order is %q, want %q; %d lanes are left", order, want, len(q.lanes))
	}
}

const keepIdle = time.Minute

// A rig is a Pool in fake time, whose hosts may have one connection with one session.
type rig struct {
	*testing.T
	*Pool
}

func inRig(t *testing.T, maxConns int, test func(rig)) {
	synctest.Test(t, func(t *testing.T) {
		policy := Policy{SessionsPerConn: 1, ConnsPerHost: 1, MaxIdle: 8, MaxConns: maxConns, KeepIdle: keepIdle}
		r := rig{t, New(memtransport.New(), policy, tasks.NewTracker(nil), nil)}
		test(r)
		r.Close(errors.New("closed"))
		r.wantConns(0)
	})
}

type unobserved struct{}

func (unobserved) Enter(transport.Phase, string) {}
func (unobserved) Retrying(error)                {}
func (unobserved) Connected(time.Duration, bool) {}

// try waits for a slot for a second.
func (r rig) try(host inventory.Host) (*Slot, error) {
	ctx, cancel := context.WithTimeout(r.Context(), time.Second)
	defer cancel()
	return r.Acquire(ctx, Request{Host: host, ConnectLimit: time.Minute, Observer: unobserved{}})
}

func (r rig) slot(name string) *Slot {
	r.Helper()
	slot, err := r.try(inventory.Host{Name: name})
	if err != nil {
		r.Fatal(err)
	}
	return slot
}

func (r rig) wantConns(want int) {
	r.Helper()
	synctest.Wait()
	if got := r.Stats(); got.Conns != want {
		r.Errorf("%+v, want %d connections", got, want)
	}
}

func TestReleaseDecidesWhetherAConnectionIsReused(t *testing.T) {
	for health, reused := range map[Health]bool{Healthy: true, Full: false, Broken: false, Dead: false} {
		inRig(t, 8, func(r rig) {
			first := r.slot("web1")
			first.Release(health)
			second := r.slot("web1")
			if second.Reused != reused || (second.Conn == first.Conn) != reused {
				r.Errorf("after health %d, Reused is %v", health, second.Reused)
			}
			second.Release(Healthy)
			time.Sleep(keepIdle - time.Second)
			r.wantConns(1)
			time.Sleep(time.Second)
			r.wantConns(0)
		})
	}
}

func TestDetachedSlotLeavesRoomForOtherWork(t *testing.T) {
	inRig(t, 8, func(r rig) {
		long := r.slot("web1")
		if _, err := r.try(inventory.Host{Name: "web1"}); !errors.Is(err, transport.ErrTimeout) {
			r.Fatalf("a full host gave %v", err)
		}
		long.Detach()
		other := r.slot("web1")
		r.wantConns(2)
		if _, err := r.try(inventory.Host{Name: "web1"}); !errors.Is(err, transport.ErrTimeout) {
			r.Fatalf("a third connection gave %v", err)
		}
		other.Release(Healthy)
		long.Release(Healthy)
	})
}

func TestPinKeepsAConnectionWithoutTakingASession(t *testing.T) {
	inRig(t, 8, func(r rig) {
		slot := r.slot("web1")
		first := slot.Pin()
		second := first.Another()
		slot.Release(Healthy)
		time.Sleep(2 * keepIdle)
		next := r.slot("web1")
		if next.Conn != slot.Conn {
			r.Error("the pinned connection was not used")
		}
		next.Release(Broken)
		first.Release()
		r.wantConns(1)
		second.Release()
		r.wantConns(0)
	})
}

func TestBacklogOfOneIdentityDoesNotDelayAnother(t *testing.T) {
	inRig(t, 1, func(r rig) {
		held := r.slot("held")
		served := make(chan string, 4)
		for _, name := range []string{"a1", "a2", "a3", "b1"} {
			go func() {
				slot, err := r.try(inventory.Host{Name: name, Identity: name[:1]})
				if err != nil {
					r.Error(err)
					return
				}
				served <- name
				slot.Release(Healthy)
			}()
			synctest.Wait()
		}
		held.Release(Healthy)
		if got := <-served + <-served + <-served + <-served; got != "a1b1a2a3" {
			r.Errorf("the order is %s", got)
		}
	})
}
