package localtransport_test

import (
	"testing"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport/localtransport"
	"github.com/inhaul/inhaul/transport/transporttest"
)

func TestMain(m *testing.M) { lab.Main(m) }

func TestConformance(t *testing.T) {
	for _, sh := range []lab.Shell{lab.Dash, lab.Bash, lab.Ash} {
		t.Run(string(sh), func(t *testing.T) {
			t.Parallel()
			if !lab.Isolate(t, lab.Isolation{Unprivileged: true, BinSh: sh}) {
				return
			}
			transporttest.Run(t, localtransport.New(), inventory.Host{Name: "here"})
			lab.Local(t).WaitNoProcesses(t)
		})
	}
}
