package lab

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// ownMark is in the environment of what the lab itself starts inside a host.
const ownMark = "INHAUL_LAB_OWN=1"

const zombie = "Z"

// A Process is one process, with the IDs that it has inside its host.
type Process struct {
	PID, PPID int
	UID       int    // effective
	State     string // as in ps: "R", "S", "D", "T" or "Z"
	Name      string // the kernel's short name, which a zombie keeps
	Argv      []string

	program string // the executable's base name
	marked  bool   // has ownMark
}

// Command returns the arguments, joined by spaces.
func (p Process) Command() string { return strings.Join(p.Argv, " ") }

// String describes the process in one line.
func (p Process) String() string {
	return fmt.Sprintf("pid %d ppid %d uid %d %s (%s) %.200q", p.PID, p.PPID, p.UID, p.State, p.Name, p.Command())
}

func (p Process) isDaemon() bool {
	// A process that is exiting has a name but no executable.
	names := []string{"sshd", "sshd-session", "sshd-auth", "dropbear"}
	return slices.Contains(names, p.program) || p.program == "" && slices.Contains(names, p.Name)
}

// readProcesses lists the processes in a proc file system.
func readProcesses(proc string) ([]Process, error) {
	entries, err := os.ReadDir(proc)
	var all []Process
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if p, ok := readProcess(proc+"/"+entry.Name(), pid); ok {
				all = append(all, p)
			}
		}
	}
	return all, err
}

// readProcess returns false if the process is gone. It reads nothing that
// blocks on a dead mount.
func readProcess(dir string, pid int) (Process, bool) {
	status, err := os.ReadFile(dir + "/status")
	p := Process{PID: pid}
	for line := range strings.Lines(string(status)) {
		switch fields := strings.Fields(line); {
		case len(fields) < 2:
		case fields[0] == "Name:":
			p.Name = strings.Join(fields[1:], " ")
		case fields[0] == "State:":
			p.State = fields[1]
		case fields[0] == "PPid:":
			p.PPID, _ = strconv.Atoi(fields[1])
		case fields[0] == "Uid:" && len(fields) > 2:
			p.UID, _ = strconv.Atoi(fields[2])
		}
	}
	p.Argv = readStrings(dir + "/cmdline")
	p.marked = slices.Contains(readStrings(dir+"/environ"), ownMark)
	if exe, err := os.Readlink(dir + "/exe"); err == nil {
		p.program = path.Base(exe)
	}
	return p, err == nil && p.State != "X"
}

// readStrings returns the NUL-terminated strings of a file, if it can be read.
func readStrings(file string) []string {
	data, err := os.ReadFile(file)
	if err != nil || len(data) == 0 {
		return nil
	}
	return strings.Split(strings.TrimSuffix(string(data), "\x00"), "\x00")
}

// A procView is a proc file system, and the lab's one process there besides 1.
type procView struct {
	dir string
	own int
}

// A ProcessTable shows the processes of a [Server] or, from [Local], of an
// isolated test. It leaves out process 1, the SSH server, the test itself and
// what [Server.Run] started. Its waits give up after 30 seconds.
type ProcessTable struct {
	view func() (procView, error)
}

// scan lists all but the lab's own processes, and the SSH server's too.
func (pt ProcessTable) scan() ([]Process, error) {
	view, err := pt.view()
	if err != nil {
		return nil, err
	}
	all, err := readProcesses(view.dir)
	return slices.DeleteFunc(all, func(p Process) bool { return p.PID == 1 || p.PID == view.own }), err
}

func (pt ProcessTable) list(zombies bool) ([]Process, error) {
	all, err := pt.scan()
	return slices.DeleteFunc(all, func(p Process) bool {
		// conmon is podman's. It stays for minutes after an exec whose client was killed.
		return p.marked || p.Name == "conmon" || p.isDaemon() || (p.State == zombie) != zombies
	}), err
}

// Processes returns the live processes.
func (pt ProcessTable) Processes() ([]Process, error) { return pt.list(false) }

// All returns every process, those that the lab has started too, such as a container's.
func (pt ProcessTable) All() ([]Process, error) { return pt.scan() }

// Zombies returns the processes that have ended and were not waited for.
func (pt ProcessTable) Zombies() ([]Process, error) { return pt.list(true) }

// Find returns the live processes whose [Process.Command] is exactly command,
// such as "sleep 100". A shell that was given that text does not match.
func (pt ProcessTable) Find(t testing.TB, command string) []Process {
	t.Helper()
	live, err := pt.Processes()
	Check(t, err)
	return slices.DeleteFunc(live, func(p Process) bool { return p.Command() != command })
}

// Eventually waits until done reports true, and fails the test after 30 seconds.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	if !poll(patience, done) {
		t.Fatalf("gave up waiting until %s", what)
	}
}

// WaitProcess waits until [ProcessTable.Find] finds a process, and returns it.
func (pt ProcessTable) WaitProcess(t testing.TB, command string) Process {
	t.Helper()
	var found []Process
	if !poll(patience, func() bool { found = pt.Find(t, command); return len(found) > 0 }) {
		live, _ := pt.Processes()
		t.Fatalf("no process %q after %v; there are:%s", command, patience, describe(live))
	}
	return found[0]
}

// WaitNoProcesses waits until there is no live process, or fails the test and
// lists them. To check that there is none right now, use Processes.
func (pt ProcessTable) WaitNoProcesses(t testing.TB) {
	t.Helper()
	var live []Process
	empty := 0
	poll(patience, func() bool {
		var err error
		live, err = pt.Processes()
		Check(t, err)
		// A process that forks and exits can slip through a single scan.
		if empty++; len(live) > 0 {
			empty = 0
		}
		return empty == 2
	})
	if len(live) > 0 {
		t.Fatalf("processes left after %v:%s", patience, describe(live))
	}
}

// Signal sends sig to one process, named by its PID inside.
func (pt ProcessTable) Signal(pid int, sig syscall.Signal) error {
	if pid <= 1 {
		return errors.New("lab: only a pid above 1 can be signalled")
	}
	view, err := pt.view()
	if err != nil {
		return err
	}
	return signalProcess(fmt.Sprint(view.dir, "/", pid), sig)
}

func describe(processes []Process) string {
	var text strings.Builder
	for _, p := range processes {
		fmt.Fprint(&text, "\n\t", p)
	}
	return text.String()
}
