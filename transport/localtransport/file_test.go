package localtransport_test

import (
	"testing"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport/localtransport"
	"github.com/inhaul/inhaul/transport/transporttest"
)

func TestFileConformance(t *testing.T) {
	for name, become := range map[string]inventory.Become{"direct": {}, "become": {Enabled: true, User: lab.OtherUser}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if !lab.Isolate(t, lab.Isolation{Unprivileged: true, Sudo: lab.SudoNoPassword, BinSh: lab.Bash}) {
				return
			}
			transporttest.RunFiles(t, localtransport.New(), inventory.Host{Name: "here", Become: become})
			lab.Local(t).WaitNoProcesses(t)
		})
	}
}
