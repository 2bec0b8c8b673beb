// Package shelltransport makes a complete driver out of a way to start a program on
// a host and reach its three streams: an SSH session, a container's exec, a cloud's
// agent, a socket.
//
// A driver supplies an [Opener]. The [Conn] starts /bin/sh through it and runs each
// command under a supervisor, which gives:
//
//   - the end of the command's whole process tree on a cancel, a limit, a dead link or
//     the death of the calling program, and the evidence for the error's effect;
//   - become, terminals, stdin of any length, and the drain of late output;
//   - a check of the link, so that the lost-after limit holds with no keepalive;
//   - diagnoses, file transfers and jobs;
//   - sessions that are used again, so that a warm command opens no channel.
//
// The host needs a POSIX sh and its usual utilities. Nothing is installed there.
//
// The one thing that the far end must do is end the program's stdin when the channel
// closes. It should not kill the program: the supervisor needs a moment to end the tree.
package shelltransport
