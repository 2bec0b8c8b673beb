package main

import (
	"slices"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

// A route is a way to reach a host.
type route string

const (
	direct    route = "SSH"
	jump      route = "SSH through a jump host"
	local     route = "local"
	systemSSH route = "the system's ssh"
	container route = "podman, via SSH"
	chroot    route = "chroot, via SSH"
)

// enclosed reports whether the route leads into a container or a chroot.
func (r route) enclosed() bool { return r == container || r == chroot }

// builtIn reports whether the route is the built-in SSH driver's alone.
func (r route) builtIn() bool { return r == direct || r == jump }

// A profile describes one host of the soak.
type profile struct {
	lab.Options
	name             string
	routes           []route // one for each link
	reboots, starves bool
	// forwards is for the first host alone, where a controller can be both ends of one.
	forwards bool
	// scarce means that each login is short of descriptors or processes. Such a host
	// suffers no other fault, so that a call which waits out its limit has no excuse.
	scarce bool
}

// blind reports whether the host has no way to find a process tree. Linux's ps needs /proc.
func (p profile) blind() bool { return p.Processes == lab.NoProcessTable || p.HideProc }

// groupless reports whether the host can make no process group: it has dash, and no setsid.
func (p profile) groupless() bool { return p.Processes != lab.WithProc && p.BinSh == "" }

// becomeMethods returns those that work on the host, by a route.
func (p profile) becomeMethods(by route) []string {
	switch {
	case firstRelease || p.Tools != lab.GNU || p.Processes != lab.WithProc:
		return []string{"sudo"}
	case p.RootLogin && by != local:
		return []string{"sudo", "su", "doas", "sudosu", "runuser"}
	}
	return []string{"sudo", "su", "doas", "sudosu"}
}

// scarceLogin is a .bashrc. The user namespace makes a login's processes count alone.
const scarceLogin = `if ((RANDOM % 2)); then
	ulimit -n $((8 + RANDOM % 28))
else
	exec unshare --map-current-user dash -c "ulimit -p $((2 + RANDOM % 24)); $BASH_EXECUTION_STRING"
fi`

// allProfiles returns hosts that cover each server, sh, set of tools and view of processes.
// The first is also where the controllers run, and the jump host.
func allProfiles() []profile {
	one, two := []route{direct}, []route{direct, direct}
	all := []profile{
		{name: "debian", Options: lab.Options{RootLogin: true}, routes: slices.Concat(two, two, []route{jump, local, local, local}), forwards: true},
		{name: "openssh10", Options: lab.Options{Kind: lab.OpenSSHNew, Shell: lab.Zsh, BinSh: lab.Bash, Sudo: lab.SudoPassword, Cgroup: true},
			routes: slices.Concat(two, []route{jump, systemSSH}), starves: true},
		{name: "alpine", Options: lab.Options{Kind: lab.Dropbear, Shell: lab.Ash, BinSh: lab.Ash, Tools: lab.Busybox, NoSFTP: true},
			routes: slices.Concat(two, []route{jump})},
		{name: "unsteady", Options: lab.Options{Shell: lab.Sh, Cgroup: true}, routes: slices.Concat(two, []route{jump, systemSSH}), reboots: true, starves: true},
		{name: "containers", Options: lab.Options{Shell: lab.Sh, Cgroup: true}, routes: []route{container, chroot}},
		{name: "bsd", Options: lab.Options{Shell: lab.Tcsh, Processes: lab.PsOnly, StrictTools: true, NoSFTP: true}, routes: one},
		{name: "macos", Options: lab.Options{Shell: lab.Zsh, BinSh: lab.Bash, Processes: lab.PsOnly}, routes: one},
		{name: "android", Options: lab.Options{Shell: lab.Sh, BinSh: lab.Mksh, Tools: lab.Toybox, NoSFTP: true}, routes: one},
		{name: "ksh93", Options: lab.Options{Shell: lab.Sh, BinSh: lab.Ksh93, NoSFTP: true}, routes: one},
		{name: "yash", Options: lab.Options{Shell: lab.Sh, BinSh: lab.Yash, Tools: lab.Busybox}, routes: one},
		{name: "posh", Options: lab.Options{Shell: lab.Sh, BinSh: lab.Posh}, routes: one},
		{name: "no-proc", Options: lab.Options{Shell: lab.Sh, HideProc: true}, routes: one},
		{name: "blind", Options: lab.Options{Shell: lab.Sh, Processes: lab.NoProcessTable}, routes: one},
		{name: "scarce-dash", Options: lab.Options{LoginScript: scarceLogin}, routes: one, scarce: true},
		{name: "scarce-bash", Options: lab.Options{BinSh: lab.Bash, LoginScript: scarceLogin}, routes: one, scarce: true},
	}
	if firstRelease {
		for i := range all {
			all[i].routes = slices.DeleteFunc(slices.Clone(all[i].routes), func(r route) bool { return !r.builtIn() && r != local })
		}
	}
	return all
}
