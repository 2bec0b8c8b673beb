package inventory

import (
	"cmp"
	"encoding/json"
	"fmt"
	"unique"
)

// Via returns the host on which h's docker, podman, kubectl or chroot runs, and
// false if that program runs on this machine. In an inventory it is the host
// that inhaul_via names. Like a jump host, it has h's Identity, if h has one.
func (h Host) Via() (Host, bool) {
	via, ok := h.route.Via.get()
	if ok {
		via.Identity = cmp.Or(h.Identity, via.Identity)
	}
	return via, ok
}

// WithVia returns h with a copy of via as its [Host.Via]. The program then runs
// there, with via's settings and its Become. The zero Host stands for this machine.
func (h Host) WithVia(via Host) Host {
	h.route.Via = hostValue{}
	if via != (Host{}) {
		h.route.Via.handle = unique.Make(via)
	}
	return h
}

func (h Host) validateVia() error {
	via, ok := h.Via()
	if !ok {
		return nil
	}
	if c := cmp.Or(h.Connection, SSH); c == SSH || c == Local {
		return fmt.Errorf("a connection of type %s cannot go via %q: that is for containers and chroots", c, via.Name)
	}
	if err := via.Validate(); err != nil {
		return fmt.Errorf("via %q: %w", via.Name, err)
	}
	return nil
}

// route is embedded in Host, so that encoding/json reads and writes its field.
// The method Host.Via hides the field from other packages.
type route struct {
	Via hostValue `json:",omitzero"`
}

// A hostValue holds a Host, or none, within another. Unlike pointers, two are ==
// when their hosts are.
type hostValue struct{ handle unique.Handle[Host] }

func (v hostValue) get() (Host, bool) {
	if v == (hostValue{}) {
		return Host{}, false
	}
	return v.handle.Value(), true
}

func (v hostValue) GoString() string {
	if h, ok := v.get(); ok {
		return h.GoString()
	}
	return "nil"
}

func (v hostValue) MarshalJSON() ([]byte, error) {
	h, _ := v.get()
	return h.MarshalJSON()
}

func (v *hostValue) UnmarshalJSON(data []byte) error {
	var via Host
	if err := json.Unmarshal(data, &via); err != nil {
		return err
	}
	*v = Host{}.WithVia(via).route.Via
	return nil
}
