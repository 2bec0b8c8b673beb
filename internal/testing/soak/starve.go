package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"
)

// starvedGroup is within the host's own cgroup.
const starvedGroup = "/sys/fs/cgroup/starved"

// gatherScript moves the SSH server and the account's processes there. Some may just have ended.
const gatherScript = `mkdir -p ` + starvedGroup + ` || exit
for pid in $(pgrep ^sshd; pgrep -u lab); do echo "$pid" >` + starvedGroup + `/cgroup.procs; done 2>/dev/null; true`

// starve lets the host run for only a twentieth of the time. Its processes get no
// signal, and their clocks run on.
func (h *host) starve(ctx context.Context, lasts time.Duration) error {
	const frozen, running = 190 * time.Millisecond, 10 * time.Millisecond
	if out, err := h.Run(gatherScript); err != nil {
		return fmt.Errorf("starving %s: %w: %s", h.name, err, out)
	}
	until := time.Now().Add(lasts)
	h.mu.Lock()
	h.starvedUntil = until.Add(frozen)
	h.mu.Unlock()
	var err error
	for control := h.Path(starvedGroup + "/cgroup.freeze"); err == nil && time.Now().Before(until) && ctx.Err() == nil; pause(ctx, running) {
		err = os.WriteFile(control, []byte("1"), 0)
		pause(ctx, frozen)
		err = errors.Join(err, os.WriteFile(control, []byte("0"), 0))
	}
	return err
}
