package lab

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
)

// A network is a network namespace, and the veth pair that leads to it.
type network struct {
	namespace *os.File
	link      string     // the name of the outer end
	addr      netip.Addr // the address of the inner end
}

// newNetwork derives the names and addresses from a reserved port, which no
// other host on this machine has.
func newNetwork(port int) (*network, error) {
	offset := port % (1 << 15) * 4
	subnet := netip.AddrFrom4([4]byte{198, 18 + byte(offset>>16), byte(offset >> 8), byte(offset)})
	outer := subnet.Next()
	if err := checkUnused(outer); err != nil {
		return nil, err
	}
	n := &network{link: fmt.Sprint("inhaul", port), addr: outer.Next()}
	err := onOwnThread(func() (err error) {
		n.namespace, err = unshareNetwork()
		return err
	})
	if err != nil {
		return nil, err
	}
	err = ip(
		fmt.Sprintf("link add name %s type veth peer name eth0 netns /proc/%d/fd/%d", n.link, os.Getpid(), n.namespace.Fd()),
		fmt.Sprintf("address add %s/30 dev %s", outer, n.link),
		fmt.Sprintf("link set dev %s up", n.link),
	)
	if err == nil {
		err = onOwnThread(func() error {
			if err := setNamespace(n.namespace); err != nil {
				return err
			}
			return ip(fmt.Sprintf("address add %s/30 dev eth0", n.addr), "link set dev eth0 up", "link set dev lo up")
		})
	}
	if err != nil {
		n.namespace.Close() // The pair goes with it.
		return nil, err
	}
	return n, nil
}

// checkUnused refuses an address on a network that the machine is really on.
func checkUnused(addr netip.Addr) error {
	addrs, err := net.InterfaceAddrs()
	for _, a := range addrs {
		if subnet, ok := a.(*net.IPNet); ok && subnet.Contains(addr.AsSlice()) {
			return fmt.Errorf("%w: this machine already uses %v", ErrUnavailable, subnet)
		}
	}
	return err
}

func (n *network) close() error {
	return errors.Join(ip("link delete dev "+n.link), n.namespace.Close())
}

// ip runs iproute2 commands in the calling thread's network namespace.
func ip(commands ...string) error {
	program, err := findProgram(systemPath, "ip")
	if err != nil {
		return err
	}
	cmd := exec.Command(program, "-batch", "-")
	cmd.Stdin = strings.NewReader(lines(commands...))
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("lab: ip %q: %w: %s", commands, err, out)
	}
	return nil
}
