package proctree

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// A process is one reading of /proc/PID/stat. Pid and birth together identify it.
type process struct {
	pid, parent, group, session int
	birth                       uint64 // clock ticks since boot
	dead                        bool   // a zombie with no thread left
}

func procFile(pid int, name string) ([]byte, error) {
	return os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + name)
}

func readProcess(pid int) (process, bool) {
	stat, err := procFile(pid, "stat")
	if err != nil {
		return process{}, false
	}
	return parseStat(pid, stat)
}

func parseStat(pid int, stat []byte) (process, bool) {
	// Fields are counted from after the name, which may hold spaces and brackets.
	const state, parent, group, session, threads, start = 0, 1, 2, 3, 17, 19
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= start {
		return process{}, false
	}
	ok := true
	number := func(i int) int {
		n, err := strconv.Atoi(fields[i])
		ok = ok && err == nil
		return n
	}
	p := process{pid: pid, parent: number(parent), group: number(group), session: number(session)}
	p.dead = (fields[state] == "Z" || fields[state] == "X") && number(threads) <= 1
	var err error
	p.birth, err = strconv.ParseUint(fields[start], 10, 64)
	return p, ok && err == nil
}

// birthOf reports false if /proc is absent, or shows another PID namespace,
// whose numbers would name the wrong processes.
func birthOf(child int) (uint64, bool) {
	if self, err := os.Readlink("/proc/self"); err != nil || self != strconv.Itoa(os.Getpid()) {
		return 0, false
	}
	p, ok := readProcess(child)
	return p.birth, ok && p.parent == os.Getpid()
}

// current reads p again, and reports false if its pid is free or has been reused.
func (p process) current() (process, bool) {
	now, ok := readProcess(p.pid)
	return now, ok && now.birth == p.birth
}

func (p process) stillRuns() bool {
	now, ok := p.current()
	return ok && !now.dead
}

func (p process) signal(sig syscall.Signal) {
	if p.pid <= 1 {
		return
	}
	// The handle is a pidfd, so what is checked after opening it is what gets the signal.
	handle, err := os.FindProcess(p.pid)
	if err != nil {
		return
	}
	if p.stillRuns() {
		_ = handle.Signal(sig) // a failure shows as a survivor
	}
	_ = handle.Release()
}
