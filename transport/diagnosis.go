package transport

import "context"

// A Blocker is the sort of thing that a command is waiting for.
type Blocker string

// The blockers.
const (
	BlockedOnMount   Blocker = "mount"     // a file system that does not answer
	BlockedOnLock    Blocker = "lock"      // a file lock that another process holds
	BlockedOnInput   Blocker = "input"     // its terminal or stdin
	BlockedOnNetwork Blocker = "network"   // a peer
	BlockedOnPipe    Blocker = "pipe"      // a pipe or FIFO whose other end does nothing
	BlockedOnSleep   Blocker = "sleep"     // time
	BlockedBusy      Blocker = "busy"      // nothing: it is using the processor
	BlockedSuspended Blocker = "suspended" // a CONT signal
	BlockedOnOther   Blocker = "other"     // something else, or the facts do not say
)

// A Diagnosis says what a command was waiting for. Its text is bounded in size,
// and escaped: it is safe to print.
type Diagnosis struct {
	Kind Blocker `json:"kind"`
	// Detail is one sentence, such as "df (pid 812) is blocked on the fuse.sshfs
	// mount /mnt/share".
	Detail string `json:"detail"`
	// PID is the process that is the cause, or zero if none stands out.
	PID int `json:"pid,omitempty"`
	// Target is what it waits for: a mount point, a file, or an address.
	Target string `json:"target,omitempty"`
	// Processes is the command's tree as it was seen, parents first.
	Processes []Process `json:"processes,omitempty"`
}

// A Process is the raw facts about one process. Their form varies with the host's
// kernel, and any but PID may be missing. Arguments are left out: they may hold secrets.
type Process struct {
	PID     int    `json:"pid"`
	Parent  int    `json:"parent,omitempty"`
	Name    string `json:"name,omitempty"`
	State   string `json:"state,omitempty"`   // as in ps: "S", "D" and so on
	Wchan   string `json:"wchan,omitempty"`   // the kernel function that it sleeps in
	Syscall string `json:"syscall,omitempty"` // the number and arguments
	File    string `json:"file,omitempty"`    // what the system call is about
}

// A Look diagnoses a running command without disturbing it. It returns promptly
// once ctx ends, and fails once the command has.
type Look func(ctx context.Context) (*Diagnosis, error)
