// Package diagnose says what a process tree is waiting for. The sh library's
// describe_processes gathers facts on the host, without root, from /proc or else from
// ps; [Explain] reasons about them.
//
// # Facts
//
// Each is one line of at most [MaxFact] bytes. The cheapest and most telling come
// first, so that a list which is cut short is still of use.
//
//	arch MACHINE                   as from uname -m
//	proc PID STAT                  /proc/PID/stat
//	task PID TID STATE WCHAN CALL  one thread; CALL is /proc/PID/task/TID/syscall
//	listed                         no process is missing above
//	fd PID LINE                    one line of ls -l /proc/PID/fd
//	path PID TID PATH              the path given to the thread's system call
//	cwd PID PATH                   the working directory
//	arg PID PATH                   an argument that is an absolute path
//	mount PID TYPE POINT           a mount that has a server behind it
//	socket PROTOCOL LINE           one line of /proc/net/PROTOCOL
//	later PID STAT                 /proc/PID/stat again, a moment later
//	blocked PID HOLDER             from /proc/locks
//	held PID PATH                  a file that any process of the host has locked
//	pidfile PID PATH               a package manager's lock of that sort
//	name PID NAME                  of a holder
//
// A host without /proc gives only these, and "listed":
//
//	ps PID PARENT STAT WCHAN NAME        as from ps
//	ps-later PID PARENT STAT WCHAN NAME  the same, a moment later
//
// Any of them may be missing. Yama, on by default in Ubuntu, hides CALL and path
// from all but root, and some kernels have no WCHAN. Either is enough for most
// answers.
package diagnose
