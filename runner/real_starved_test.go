package runner_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/runner"
)

// starved is a cgroup that holds the logins of a site. While it is frozen, they get no
// processor and their clocks run on.
const starved = "/sys/fs/cgroup/starved"

func starvableSite(t *testing.T) site {
	t.Helper()
	s := newSite(t, lab.Options{Cgroup: true})
	s.server.MustRun(t, "mkdir "+starved+"; chown lab "+starved+"/cgroup.freeze; for pid in $(pgrep ^sshd); do echo $pid >"+starved+"/cgroup.procs; done")
	t.Cleanup(func() { s.thaw(t) })
	return s
}

func (s site) thaw(t *testing.T) {
	t.Helper()
	lab.Check(t, os.WriteFile(s.server.Path(starved+"/cgroup.freeze"), []byte("0"), 0))
}

func (s site) isFrozen() bool {
	state, _ := os.ReadFile(s.server.Path(starved + "/cgroup.events"))
	return strings.Contains(string(state), "frozen 1")
}

func TestATrapRunsOnAHostThatIsStarvedForTheWholeGracePeriod(t *testing.T) {
	t.Parallel()
	s := starvableSite(t)
	const cleansUp = `trap 'trap "" TERM; sleep 0.05; echo 1 >` + starved + `/cgroup.freeze; sleep 0.05; rm /tmp/staged; exit' TERM
		true >/tmp/staged; sleep 1001 & wait`
	call := s.start(t, runner.Shell(cleansUp))
	s.waitCount(t, 1, "sleep 1001")
	call.cancel()
	eventually(t, "the host is frozen", s.isFrozen)
	wantError(t, call.wait(t, 0), "canceled/command/unknown")
	time.Sleep(shortGrace) // so that every timer on the host has run out
	s.thaw(t)
	s.wantNothingLeft(t)
	s.server.MustRun(t, "test ! -e /tmp/staged")
}
