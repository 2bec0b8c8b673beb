package proctree

import (
	"os"
	"time"
)

func (t *Tree) isolate() {}

func (t *Tree) wait() { t.waitAndReap() }

func exitStatus(state *os.ProcessState) (code int, signaled bool) { return state.ExitCode(), false }

// kill has no use for a grace period: Windows has no signal that asks.
func (t *Tree) kill(time.Duration) []int {
	_ = t.cmd.Process.Kill() // a failure shows as a survivor
	if pollUntil(time.Now().Add(killWait), t.hasExited) {
		return nil
	}
	return []int{t.Pid()}
}

func (t *Tree) killChild(bool) { _ = t.cmd.Process.Kill() }
