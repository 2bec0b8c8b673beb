package shell_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

// No real process can be made to wait just so long for a processor. This one is in the state
// $1 for $2 sleeps, and is then a zombie. The clock has run out, and no signal is sent.
const slowToDie = `
. lib/host.sh; . lib/processes.sh; . lib/tree.sh
state=$1 sleeps=$2 has_proc=yes root=PID members=PID
kill() { return 1; }
sleep() { sleeps=$((sleeps - 1)); }
select_tree() { found=$root; }
read_stat() { if [ $sleeps -gt 0 ]; then stat=$state; else stat=Z; fi; }
kill_tree
echo $members`

func TestAKilledProcessThatWaitsForAProcessorIsNoSurvivor(t *testing.T) {
	lab.Need(t, "dash")
	for _, tc := range []struct {
		name, state, sleeps, survivors string
	}{
		{"it waits for a processor", "R", "5", ""},
		{"it runs on", "R", "1000", "PID"},
		{"it is blocked in the kernel", "D", "5", "PID"},
	} {
		out, err := exec.CommandContext(t.Context(), "dash", "-c", slowToDie, "dash", tc.state, tc.sleeps).CombinedOutput()
		lab.Check(t, err)
		if got := strings.TrimSpace(string(out)); got != tc.survivors {
			t.Errorf("%s: the survivors are %q, want %q", tc.name, got, tc.survivors)
		}
	}
}
