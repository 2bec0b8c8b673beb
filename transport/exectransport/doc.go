// Package exectransport reaches a host by running a program, whose stdin, stdout and
// stderr are the channel: docker, podman, kubectl, chroot, the system's ssh, or any
// other that a [Program] describes.
//
// Killing "docker exec" leaves its process running inside, and "kubectl exec" can exit 0
// when its stream is cut. Here each command runs under the supervisor of package
// shelltransport, so a cancel, a limit, a dead link or the death of the calling program
// ends its tree inside, and only the supervisor's own word counts as an exit status.
// Sessions are kept, so a warm command does not start the program again. A Raw command
// has no supervisor, and so none of this: its status is the program's.
//
// A host with an [inventory.Host.Via] has its program run on that other host.
//
// It uses the programs that users already have, and not their client libraries,
// which would weigh on every importer of package runner.
package exectransport
