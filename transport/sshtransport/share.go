package sshtransport

import (
	"slices"

	"github.com/inhaul/inhaul/inventory"
)

// Reset implements [transport.Sharer]. The next dial of each host logs in to its jump
// hosts again, even one that has just refused.
func (t *Transport) Reset(hosts ...inventory.Host) {
	names := map[string][]string{} // by identity
	for _, host := range hosts {
		names[host.Identity] = append(names[host.Identity], host.Name)
	}
	t.refusals.jumps.deleteFunc(func(key refusalKey) bool {
		return len(hosts) == 0 || names[key.identity] != nil || names[""] != nil
	})

	js := &t.jumps
	js.mu.Lock()
	defer js.mu.Unlock()
	for _, j := range js.current {
		if len(hosts) == 0 {
			js.detach(j)
		}
		// Finding a host's jump hosts could run Match exec, so its next dial does that.
		for _, name := range slices.Concat(names[j.key.identity], names[""]) {
			j.reset[name] = true
		}
	}
}

// DropIdentity implements [transport.Sharer]. It forgets the identity's keys and refusals.
// Each of its jump connections closes with the last connection that passes through.
func (t *Transport) DropIdentity(identity string) {
	t.identityKeys.Delete(identity)
	t.refusals.jumps.deleteFunc(func(key refusalKey) bool { return key.identity == identity })

	js := &t.jumps
	js.mu.Lock()
	defer js.mu.Unlock()
	for j := range js.all {
		if j.key.identity == identity {
			js.detach(j)
		}
	}
}

// applyResets detaches the jump connections on the way to r's host, if it has been
// reset since any of them was made.
func (js *jumps) applyResets(r *route) {
	js.mu.Lock()
	defer js.mu.Unlock()
	var onTheWay []*jump
	reset := false
	for hop := r.jump; hop != nil; hop = hop.jump {
		if j := js.current[hop.jumpKey()]; j != nil {
			onTheWay, reset = append(onTheWay, j), reset || j.reset[r.host.Name]
		}
	}
	if reset {
		for _, j := range onTheWay {
			js.detach(j)
		}
	}
}

// detach gives j no new users, and ends it when it has none. js.mu is held.
func (js *jumps) detach(j *jump) {
	if js.current[j.key] == j {
		delete(js.current, j.key)
	}
	if j.users == 0 {
		js.drop(j)
	}
}
