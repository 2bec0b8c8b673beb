package inventory

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	viaVar = "inhaul_via"
	// maxVias is how many hosts a chain of inhaul_via may go through.
	maxVias = 16
)

// via resolves inhaul_via. It returns the host that the variable names, if any,
// without resolving that host: it might be waiting for this one.
func (r *resolver) via() *node {
	if given := r.node.via; given != nil {
		r.requireTrust(setting{name: "WithVia"}, "going via another host")
		r.host = r.host.WithVia(*given)
		return nil
	}
	s := r.get(viaVar)
	if s.isSet() {
		r.host = r.host.WithVia(Host{})
	}
	if s.text == "" {
		return nil
	}
	r.requireTrust(s, "going via another host")
	next := r.node.inv.find(s.text)
	if _, ok := containerPlugins[r.host.Connection]; !ok {
		r.fail(s, errors.New("it is only for the connections docker, podman, kubectl and chroot: for a jump host, give ssh -J"))
	} else if next == nil {
		r.fail(s, fmt.Errorf("%s is not a host of the inventory", s.quoted()))
	}
	if r.err != nil {
		return nil
	}
	return next
}

// followVias returns n's host with the chain of hosts that its inhaul_via leads through.
func (n *node) followVias() Host {
	chain := []*node{n}
	for next := n.details().via; next != nil; next = next.details().via {
		again := slices.Contains(chain, next)
		chain = append(chain, next)
		if again {
			return n.failVia(fmt.Errorf("the hosts form a cycle: %s", describeChain(chain)))
		}
		if len(chain) > 1+maxVias {
			return n.failVia(fmt.Errorf("the chain goes through more than %d hosts", maxVias))
		}
	}
	h := chain[len(chain)-1].details().host()
	for _, before := range slices.Backward(chain[:len(chain)-1]) {
		h = before.details().host().WithVia(h)
	}
	return h
}

func (n *node) failVia(err error) Host {
	d := *n.details()
	d.err = fmt.Errorf("%s: %w", viaVar, err)
	return d.host()
}

func describeChain(chain []*node) string {
	names := make([]string, len(chain))
	for i, n := range chain {
		names[i] = n.name
	}
	return strings.Join(names, " via ")
}
