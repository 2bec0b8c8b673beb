package diagnose

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

// A wait is the sort of call that a thread is asleep in.
type wait int

const (
	unknownWait wait = iota
	childWait
	timeWait
	lockWait
	fifoWait // opening one
	pipeRead
	pipeWrite
	streamWait // on a terminal or a socket
	pollWait   // on a set of descriptors
	eventWait  // on a set that is kept in the kernel
	fileWait   // in a file system
)

// sleepsIn reads a wchan. The names vary with the kernel's version and with what
// its compiler inlined, which also adds suffixes such as ".constprop.0".
func sleepsIn(wchan string) wait {
	name, _, _ := strings.Cut(wchan, ".")
	switch name {
	case "do_wait", "kernel_wait4", "kernel_waitid", "kernel_clone", "_do_fork", "do_fork", "wait_for_vfork_done":
		return childWait
	case "hrtimer_nanosleep", "do_nanosleep", "common_nsleep", "hrtimer_nanosleep_restart":
		return timeWait
	case "locks_lock_inode_wait", "flock_lock_inode_wait", "posix_lock_inode_wait", "flock_lock_file_wait", "fcntl_setlk", "do_lock_file_wait":
		return lockWait
	case "wait_for_partner", "fifo_open":
		return fifoWait
	case "pipe_read", "anon_pipe_read", "fifo_pipe_read":
		return pipeRead
	case "pipe_write", "anon_pipe_write", "fifo_pipe_write":
		return pipeWrite
	case "wait_woken", "n_tty_read", "sk_wait_data", "sk_stream_wait_memory", "sk_stream_wait_connect", "inet_stream_connect",
		"__inet_stream_connect", "inet_wait_for_connect", "inet_csk_accept", "__skb_wait_for_more_packets":
		return streamWait
	case "poll_schedule_timeout", "do_poll", "do_sys_poll", "do_select", "core_sys_select":
		return pollWait
	case "ep_poll", "do_epoll_wait":
		return eventWait
	}
	if family(wchan) != nil {
		return fileWait
	}
	return sleepsInByPS(name)
}

// sleepsInByPS reads the wait channels of FreeBSD and OpenBSD, and Linux's as ps
// cuts them. Without /proc there is no file or peer to name, so it knows only
// the waits that need none.
func sleepsInByPS(name string) wait {
	switch name {
	case "wait", "do_wai", "ppwait":
		return childWait
	case "nanslp", "nanosle", "nanoslp", "hrtime":
		return timeWait
	}
	return unknownWait
}

// A call is a system call in progress.
type call struct {
	number int
	args   [6]uint64
	wide   bool // made by a 64-bit program
	known  bool
}

// parseCall reads "NUMBER ARG×6 STACK COUNTER".
func parseCall(text string) call {
	var c call
	fields := strings.Fields(text)
	if len(fields) != len(c.args)+3 {
		return call{}
	}
	var err error
	if c.number, err = strconv.Atoi(fields[0]); err != nil {
		return call{}
	}
	for i := range c.args {
		if c.args[i], err = strconv.ParseUint(fields[i+1], 0, 64); err != nil {
			return call{}
		}
	}
	stack, _ := strconv.ParseUint(fields[len(c.args)+1], 0, 64)
	c.wide, c.known = stack > math.MaxUint32, true
	return c
}

// lowestAddress tells a pointer from a descriptor or a count.
const lowestAddress = 1 << 16

// descriptor returns the first argument, if that can be one, or else -1.
func (c call) descriptor() int {
	if !c.known || c.args[0] >= lowestAddress {
		return -1
	}
	return int(c.args[0])
}

// polled returns how many descriptors a poll has, or how far a select's reach;
// or -1. The first takes an array and its length, the second the number first.
func (c call) polled() int {
	switch {
	case !c.known || c.args[0] >= lowestAddress && c.args[1] >= lowestAddress:
		return -1
	case c.args[0] >= lowestAddress:
		return int(c.args[1])
	}
	return int(c.args[0])
}

// waitsIn says what t is asleep in: by its wchan, or else by its call's number.
func (s *snapshot) waitsIn(p *process, t thread) wait {
	c := parseCall(t.call)
	// Before Linux 5.5, one function waited for every event of a pipe.
	if t.wchan != "" && t.wchan != "pipe_wait" || !c.wide {
		return sleepsIn(t.wchan)
	}
	name, file := callName(s.arch, c.number), p.file(c.descriptor())
	onPipe := isPipe(file) || t.wchan != ""
	switch {
	case name == "read" && onPipe:
		return pipeRead
	case name == "write" && onPipe:
		return pipeWrite
	case name == "path" && t.wchan != "":
		return fifoWait
	case (name == "read" || name == "write") && strings.HasPrefix(file, "/") && !isTerminal(file), name == "path":
		return fileWait
	case name == "read", name == "write":
		return streamWait
	case name == "fcntl" && (c.args[1] == 7 || c.args[1] == 38), name == "flock": // F_SETLKW, F_OFD_SETLKW
		return lockWait
	}
	return map[string]wait{"wait": childWait, "sleep": timeWait, "socket": streamWait, "poll": pollWait, "epoll": eventWait}[name]
}

// callName names the group of a 64-bit program's system call.
func callName(arch string, number int) string {
	type numbers struct{ amd64, generic []int }
	for name, n := range map[string]numbers{
		"read":   {[]int{0, 17, 19}, []int{63, 65, 67}},
		"write":  {[]int{1, 18, 20}, []int{64, 66, 68}},
		"path":   {[]int{2, 4, 6, 21, 80, 137, 257, 262, 332}, []int{43, 48, 49, 56, 79, 291}},
		"socket": {[]int{42, 43, 44, 45, 46, 47, 288}, []int{202, 203, 206, 207, 211, 212, 242}},
		"poll":   {[]int{7, 23, 270, 271}, []int{72, 73}},
		"epoll":  {[]int{232, 281}, []int{22}},
		"sleep":  {[]int{35, 230}, []int{101, 115}},
		"wait":   {[]int{61, 247}, []int{95, 260}},
		"flock":  {[]int{73}, []int{32}},
		"fcntl":  {[]int{72}, []int{25}},
	} {
		if arch == "x86_64" && slices.Contains(n.amd64, number) || (arch == "aarch64" || arch == "riscv64") && slices.Contains(n.generic, number) {
			return name
		}
	}
	return ""
}
