package transporttest

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

// The tests that break a working transport, in one way each, are in package
// memtransport, which has one.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A stuck transport ignores every context until it is closed.
type stuck chan struct{}

func (s stuck) Dial(context.Context, inventory.Host) (transport.Conn, error) { return s, nil }
func (s stuck) Err() error                                                   { return nil }
func (s stuck) Close() error                                                 { <-s; return nil }

func (s stuck) Run(context.Context, transport.Command) (int, error) {
	<-s
	return 0, nil
}

func TestEveryCaseGivesUpOnAStuckTransport(t *testing.T) {
	for _, tc := range slices.Concat(connCases(), commandCases(), streamCases(), stopCases()) {
		if tc.name == "Endpoint" || tc.name == "Sharer" {
			continue // it asks nothing of a transport that is no Resolver, or no Sharer
		}
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				tr, start := make(stuck), time.Now()
				failures := runCase(t.Context(), tr, inventory.Host{Name: "stuck"}, tc.run)
				if took := time.Since(start); !slices.Contains(failures, "the case did not finish in 1m0s") || took > caseLimit+endsBy {
					t.Errorf("after %v the failures are %q, want the case's limit among them", took, failures)
				}
				close(tr)
				time.Sleep(time.Hour) // for the abandoned case to end
			})
		})
	}
}
