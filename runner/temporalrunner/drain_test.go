package temporalrunner

import (
	"cmp"
	"testing"
	"time"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
)

func TestDrainReachesTheHostAndOpenOutputComesBack(t *testing.T) {
	for name, c := range map[string]struct {
		drain    transport.Drain
		stdout   string
		open     bool
		activity string // which a worker of the first release has only for the default
	}{
		"briefly": {transport.DrainBriefly, "early", true, "inhaul.Shard"},
		"fully":   {transport.DrainFully, "early late", false, "inhaul.Shard2"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newMemSite(t, sharedServer(t), 1, 0)
			s.fleet.On("*", "work", memtransport.Reply("early"), memtransport.ExitLeavingChild(0),
				memtransport.Sleep(transport.DrainLimit+time.Second), memtransport.Reply(" late"))
			s.serve(s.eu)
			h := s.start(Work{Command: runner.Command{Shell: "work", Drain: c.drain}})

			res := s.results(h)["eu0"]
			wantSuccess(t, res, c.stdout)
			if res.OutputOpen != c.open {
				t.Errorf("OutputOpen is %v, want %v", res.OutputOpen, c.open)
			}
			var first string
			for _, e := range s.histories(h.ID())[0].Events {
				first = cmp.Or(first, e.GetActivityTaskScheduledEventAttributes().GetActivityType().GetName())
			}
			if first != c.activity {
				t.Errorf("the activity is %q, want %q", first, c.activity)
			}
		})
	}
}
