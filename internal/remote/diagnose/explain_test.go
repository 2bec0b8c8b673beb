package diagnose_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/inhaul/inhaul/internal/remote/diagnose"
	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/transport"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	hidden  = "" // a system call, as Yama leaves it
	address = 0x7ffd0000aa00
	atCwd   = 0xffffff9c
)

func call(number int, first, second uint64) string {
	return fmt.Sprintf("%d %#x %#x 0x0 0x0 0x0 0x0 0x7ffd00001000 0x7f0000002000", number, first, second)
}

func stat(pid, parent int, name, state string, ticks int) string {
	return fmt.Sprintf("%d %d (%s) %s %d 10 10 0 -1 4194304 1 0 0 0 %d 0 0 0 20 0 1 0", pid, pid, name, state, parent, ticks)
}

// proc returns the facts of a process with one thread. wait is "STATE WCHAN", and
// a file is "NUMBER MODE TARGET".
func proc(pid, parent int, name, wait, call string, files ...string) []string {
	facts := []string{"proc " + stat(pid, parent, name, wait[:1], 0), fmt.Sprintf("task %d %d %s %s", pid, pid, wait, call)}
	for _, file := range files {
		f := strings.SplitN(file, " ", 3)
		facts = append(facts, fmt.Sprintf("fd %d l%s------- 1 0 0 64 Jan  1 00:00 %s -> %s", pid, f[1], f[0], f[2]))
	}
	return facts
}

func tcp(protocol, peer, state string, inode int) string {
	return fmt.Sprintf("socket %s    0: 0100007F:1F90 %s %s 00000000:00000000 00:00000000 00000000  1000 0 %d 1 0", protocol, peer, state, inode)
}

// tree returns the facts of a whole look at a shell, pid 10, and what is under it.
func tree(parts ...[]string) []string {
	return slices.Concat(proc(10, 9, "sh", "S do_wait", call(61, 1<<32-1, address), "0 r- pipe:[1]", "1 -w pipe:[2]"),
		slices.Concat(parts...), []string{"listed"})
}

func and(facts ...string) []string { return facts }

type example struct {
	name         string
	facts        []string
	want, target string // "KIND: DETAIL"
}

func examples() []example {
	mounts := and("mount 11 nfs4 /srv", "mount 11 fusectl /sys/fs/fuse/connections", `mount 11 fuse.sshfs /mnt/a\040b`, "mount 11 fuse.rclone /mnt/a")
	sleep := proc(12, 10, "sleep", "S hrtimer_nanosleep", call(230, 0, 0), "1 -w pipe:[7]")
	peer := and(tcp("tcp", "070200C0:01BB", "01", 5))
	amd64 := and("arch x86_64")
	return []example{
		{"a path on one of several mounts", tree(proc(11, 10, "df", "S request_wait_answer", call(137, address, address)), mounts, and("path 11 11 /mnt/a b")),
			"mount: df (pid 11) is blocked on the fuse.sshfs mount /mnt/a b", "/mnt/a b"},
		{"a relative path", tree(proc(11, 10, "stat", "S request_wait_answer", call(332, atCwd, address)), mounts, and("cwd 11 /mnt/x", "path 11 11 ../a/f")),
			"mount: stat (pid 11) is blocked on the fuse.rclone mount /mnt/a", "/mnt/a"},
		{"a read, in code that any file system shares", tree(proc(11, 10, "cat", "D folio_wait_bit_common", call(0, 3, address), "3 r- /srv/big"), mounts),
			"mount: cat (pid 11) is blocked on the nfs4 mount /srv", "/srv"},
		{"the only NFS mount", tree(proc(11, 10, "df", "D rpc_wait_bit_killable", hidden), mounts),
			"mount: df (pid 11) is blocked on the nfs4 mount /srv", "/srv"},
		{"a mount named by an argument", tree(proc(11, 10, "ls", "S request_wait_answer", hidden), mounts, and("arg 11 /mnt/a/x")),
			"mount: ls (pid 11) is blocked on the fuse.rclone mount /mnt/a", "/mnt/a"},
		{"mounts that cannot be told apart", tree(proc(11, 10, "df", "S request_wait_answer", hidden), mounts),
			"mount: df (pid 11) is blocked on one of the fuse mounts /mnt/a b, /mnt/a", ""},
		{"a look cut short before the mounts", proc(11, 10, "df", "D __fuse_simple_request", hidden),
			"mount: df (pid 11) is blocked on a mount of type fuse", ""},
		{"a slow local disk", tree(proc(11, 10, "sync", "D io_schedule", call(74, 3, 0), "3 -w /srvx/f"), mounts),
			"other: sync (pid 11) is in an uninterruptible wait in the kernel's io_schedule", ""},
		{"an idle FUSE server", tree(proc(11, 10, "sshfs", "S fuse_dev_do_read", call(0, 3, address)), mounts),
			"other: sshfs (pid 11) is waiting in the kernel's fuse_dev_do_read", ""},
		{"one thread of several", tree(proc(11, 10, "java", "S futex_wait", hidden), and("task 11 14 D nfs_wait_on_request "), mounts),
			"mount: java (pid 11) is blocked on the nfs4 mount /srv", "/srv"},

		{"a lock of another user's", tree(proc(11, 10, "flock", "S locks_lock_inode_wait", hidden, "1 -w /log", "3 r- /run/x"), and("blocked 11 7", "name 7 cron")),
			"lock: flock (pid 11) is waiting for a lock on /run/x, held by cron (pid 7)", "/run/x"},
		{"a lock whose taker has gone", tree(proc(11, 10, "rpm", "S fcntl_setlk", hidden, "3 rw /db", "4 rw /db.lock"), and("blocked 11 7", "held 8 /db.lock", "name 8 daemon")),
			"lock: rpm (pid 11) is waiting for a lock on /db.lock, held by daemon (pid 8)", "/db.lock"},
		{"a lock that is all but hidden", tree(proc(11, 10, "rpm", "S fcntl_setlk", hidden, "3 rw /a", "4 rw /b"), and("blocked 11 7")),
			"lock: rpm (pid 11) is waiting for a lock, taken by pid 7", ""},
		{"yum between tries", tree(proc(11, 10, "yum", "S do_select", call(23, 0, 0)), and("pidfile 7 /run/yum.pid", "name 7 yum-cron")),
			"lock: yum (pid 11) is waiting for a lock on /run/yum.pid, held by yum-cron (pid 7)", "/run/yum.pid"},
		{"apt asleep with its own lock", tree(proc(11, 10, "apt", "S hrtimer_nanosleep", hidden), and("held 11 /var/lib/dpkg/lock", "held 7 /var/lib/postgresql/lock")),
			"sleep: apt (pid 11) is sleeping", ""},

		{"stdin", tree(proc(11, 10, "cat", "S anon_pipe_read", hidden, "0 r- pipe:[1]", "1 -w pipe:[2]"), sleep),
			"input: cat (pid 11) is waiting for input on stdin", "pipe:[1]"},
		{"a terminal", tree(proc(11, 10, "ssh", "S wait_woken", call(0, 4, address), "3 rw socket:[5]", "4 rw /dev/tty"), peer),
			"input: ssh (pid 11) is waiting for input on its terminal", "/dev/tty"},
		{"a line editor", tree(proc(11, 10, "psql", "S poll_schedule_timeout.constprop.0", call(270, 1, address), "0 rw /dev/pts/1")),
			"input: psql (pid 11) is waiting for input on its terminal", "/dev/pts/1"},
		{"a line editor with a connection", tree(proc(11, 10, "psql", "S do_select", call(270, 1, address), "0 rw /dev/pts/1", "3 rw socket:[5]"), peer),
			"input: psql (pid 11) is waiting for input on its terminal", "/dev/pts/1"},
		{"a terminal or a socket", tree(proc(11, 10, "ssh", "S wait_woken", hidden, "3 rw socket:[5]", "4 rw /dev/tty"), peer),
			"other: ssh (pid 11) is waiting in the kernel's wait_woken", ""},
		{"a write to a terminal", tree(amd64, proc(11, 10, "yes", "S wait_woken", call(1, 1, address), "1 rw /dev/pts/1")),
			"other: yes (pid 11) is waiting in the kernel's wait_woken", ""},

		{"a download in a pipeline", tree(proc(11, 10, "curl", "S do_poll", call(7, address, 1), "0 r- pipe:[1]", "1 -w pipe:[8]", "3 rw socket:[5]"),
			proc(13, 10, "tar", "S pipe_read", call(0, 0, address), "0 r- pipe:[8]"), sleep, peer),
			"network: curl (pid 11) is waiting on its connection to 192.0.2.7:443", "192.0.2.7:443"},
		{"connecting over IPv6", tree(proc(11, 10, "pull", "S ep_poll", hidden, "3 rw socket:[5]", "4 rw socket:[6]"), peer, and(tcp("tcp6", "B80D0120000000000000000001000000:0050", "02", 6))),
			"network: pull (pid 11) is trying to connect to [2001:db8::1]:80", "[2001:db8::1]:80"},
		{"a big-endian host", tree(proc(11, 10, "wget", "S sk_wait_data", hidden, "3 rw socket:[5]"), and(tcp("tcp", "C0000207:0050", "01", 5), "arch s390x")),
			"network: wget (pid 11) is waiting on its connection to 192.0.2.7:80", "192.0.2.7:80"},
		{"an accept", tree(proc(11, 10, "nc", "S inet_csk_accept", call(43, 3, 0), "3 rw socket:[6]"), and(tcp("tcp", "00000000:0000", "0A", 6))),
			"network: nc (pid 11) is waiting for a connection on 127.0.0.1:8080", "127.0.0.1:8080"},
		{"a server", tree(proc(11, 10, "nginx", "S ep_poll", hidden, "3 rw socket:[5]", "4 rw socket:[6]"), peer, and(tcp("tcp", "00000000:0000", "0A", 6))),
			"other: nginx (pid 11) is waiting in the kernel's ep_poll", ""},
		{"a parent with an idle connection", tree(proc(11, 10, "deploy", "S do_poll", hidden, "3 rw socket:[5]"), proc(13, 11, "sleep", "S do_nanosleep", hidden), peer),
			"sleep: sleep (pid 13) is sleeping", ""},

		{"a FIFO with no name", tree(proc(11, 10, "cat", "S wait_for_partner", hidden)),
			"pipe: cat (pid 11) is opening a FIFO that has no other end", ""},
		{"a FIFO with a silent writer", tree(proc(11, 10, "cat", "S pipe_read", call(0, 3, address), "0 r- pipe:[1]", "3 r- /run/q")),
			"pipe: cat (pid 11) is waiting to read from the FIFO /run/q", "/run/q"},
		{"a parent that waits before it reads", tree(proc(11, 10, "python", "S do_wait", hidden, "3 r- pipe:[8]"), proc(13, 11, "tar", "S pipe_write", hidden, "1 -w pipe:[8]")),
			"pipe: tar (pid 13) is waiting to write to a pipe that it shares with python (pid 11)", "pipe:[8]"},
		{"a command substitution", tree(proc(11, 10, "bash", "S pipe_read", hidden, "0 r- pipe:[1]", "3 r- pipe:[7]"), sleep),
			"sleep: sleep (pid 12) is sleeping", ""},
		{"a pipe from sudo, which hides its files", tree(proc(11, 10, "sudo", "S 0", hidden), proc(13, 10, "cat", "S pipe_read", hidden, "0 r- pipe:[8]")),
			"other: sudo (pid 11) is waiting, and the host does not show for what", ""},

		{"a stopped process", tree(sleep, proc(11, 10, "vi", "T do_signal_stop", hidden)), "suspended: vi (pid 11) is suspended by a signal", ""},
		{"a loop with no turn on the processor", tree(sleep, proc(11, 10, "awk", "R 0", "running"), and("later "+stat(11, 10, "awk", "R", 0))),
			"busy: awk (pid 11) is busy on the processor", ""},
		{"a loop of short commands", tree(and("later " + stat(10, 9, "sh", "S", 9))), "busy: sh (pid 10) is busy on the processor", ""},
		{"a process that only woke up", tree(proc(11, 10, "awk", "R 0", "running"), and("later "+stat(11, 10, "awk", "S", 1))),
			"other: awk (pid 11) was running", ""},
		{"a sleep beside what is not understood", tree(sleep, proc(11, 10, "java", "S futex_wait", hidden)),
			"other: java (pid 11) is waiting in the kernel's futex_wait", ""},
		{"a sleep, with processes missing", sleep, "other: not all of its processes could be looked at", ""},
		{"a zombie", tree(proc(11, 10, "done", "Z 0", hidden)), "other: sh (pid 10) is waiting for a child process", ""},

		{"no wchan, on amd64", tree(amd64, proc(11, 10, "cat", "S 0", call(0, 0, address), "0 r- pipe:[1]")), "input: cat (pid 11) is waiting for input on stdin", "pipe:[1]"},
		{"no wchan, on arm64", tree(and("arch aarch64"), proc(11, 10, "df", "S 0", call(43, address, address)), mounts, and("path 11 11 /srv")),
			"mount: df (pid 11) is blocked on the nfs4 mount /srv", "/srv"},
		{"no wchan, and a 32-bit program", tree(amd64, proc(11, 10, "old", "S 0", "35 0x0 0x0 0x0 0x0 0x0 0x0 0xffd01000 0xf7002000")),
			"other: old (pid 11) is waiting, and the host does not show for what", ""},
		{"an old kernel's pipe", tree(amd64, proc(11, 10, "cat", "S pipe_wait", call(257, atCwd, address)), and("path 11 11 /q")),
			"pipe: cat (pid 11) is opening the FIFO /q, which has no other end", "/q"},
		{"a name that is not plain", tree(proc(11, 10, "a) T (\x1b[2J\xff", "S do_nanosleep", hidden)), `sleep: a) T (\x1b[2J\xff (pid 11) is sleeping`, ""},
	}
}

func TestExplain(t *testing.T) {
	for _, tt := range examples() {
		t.Run(tt.name, func(t *testing.T) {
			d := diagnose.Explain(tt.facts)
			if got := string(d.Kind) + ": " + d.Detail; got != tt.want || d.Target != tt.target {
				t.Errorf("got  %s, about %q\nwant %s, about %q", got, d.Target, tt.want, tt.target)
			}
		})
	}
}

func TestExplainKeepsTheRawFactsButNoArgument(t *testing.T) {
	reading := call(0, 3, address)
	d := diagnose.Explain(slices.Concat(proc(11, 10, "cat", "D nfs_wait", reading, "3 r- /srv/f"), and("mount 11 nfs /srv", "arg 11 /srv/token"), tree()))
	want := []transport.Process{
		{PID: 10, Parent: 9, Name: "sh", State: "S", Wchan: "do_wait", Syscall: call(61, 1<<32-1, address)},
		{PID: 11, Parent: 10, Name: "cat", State: "D", Wchan: "nfs_wait", Syscall: reading, File: "/srv/f"},
	}
	if d.PID != 11 || !reflect.DeepEqual(d.Processes, want) {
		t.Errorf("got %+v", d)
	}
}

func TestExplainOfNoProcess(t *testing.T) {
	for _, facts := range [][]string{nil, and("listed", "sh: ls: not found", "proc 1", "task 1 1 T"), proc(11, 10, "done", "Z 0", hidden)} {
		if d := diagnose.Explain(facts); d != nil {
			t.Errorf("%q gave %+v", facts, d)
		}
	}
}

// flaw says what is wrong with d, whatever it was made from.
func flaw(d *transport.Diagnosis) string {
	if d == nil {
		return ""
	}
	texts := []string{d.Detail, d.Target}
	for _, p := range d.Processes {
		texts = append(texts, p.Name, p.State, p.Wchan, p.Syscall, p.File)
	}
	switch {
	case d.Kind == "" || d.Detail == "":
		return "it is empty"
	case slices.ContainsFunc(texts, func(s string) bool { return hosttext.Line(s) != s || len(s) > 32*diagnose.MaxFact }):
		return "its text is unsafe or unbounded"
	case d.PID != 0 && !slices.ContainsFunc(d.Processes, func(p transport.Process) bool { return p.PID == d.PID }):
		return "its cause is not among its processes"
	}
	return ""
}

func TestExplainTakesAnyMixOfFacts(t *testing.T) {
	var pool []string
	for _, tt := range examples() {
		pool = append(pool, tt.facts...)
	}
	rapid.Check(t, func(t *rapid.T) {
		facts := rapid.SliceOfN(rapid.SampledFrom(pool), 0, 60).Draw(t, "facts")
		for i := range facts {
			if rapid.IntRange(0, 5).Draw(t, "damage") == 0 {
				facts[i] = facts[i][:rapid.IntRange(0, len(facts[i])).Draw(t, "cut")] + rapid.String().Draw(t, "tail")
			}
		}
		if d := diagnose.Explain(facts); flaw(d) != "" {
			t.Fatalf("%s: %+v", flaw(d), d)
		}
	})
}

func FuzzExplain(f *testing.F) {
	for _, tt := range examples() {
		f.Add(strings.Join(tt.facts, "\n"))
	}
	f.Add("proc " + stat(1, 2, "a", "S", 0) + "\nproc " + stat(2, 1, "b", "S", 0)) // each other's parent
	f.Fuzz(func(t *testing.T, text string) {
		if d := diagnose.Explain(strings.Split(text, "\n")); flaw(d) != "" {
			t.Fatalf("%s: %+v", flaw(d), d)
		}
	})
}
