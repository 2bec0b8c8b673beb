// Package call is the life of one operation on one host, from the queue to its error.
// The runner says what the work is; this package gets it a connection, holds it to
// its limits, repeats it if that is safe, and says why it failed.
//
//	group.go      the calls of one Client: admitting, listing and ending them
//	call.go       the steps of a call
//	limits.go     which limit applies in which phase, and what is left of it
//	retry.go      whether to try again, and whether to keep the connection
//	errorkind.go  why a call ended: facts in, a transport.Error out
//	errortext.go  that error's message, made last
//	eventlog.go   what the hooks are told
//	inspect.go    snapshots and diagnoses of a call in flight
//	hold.go       tunnels and listeners, which outlast their calls
//	scope.go      a time limit over many calls, for one host of a fleet
//
// Lock order: Group.mu, Call.mu, a Scope's mu, then the locks of the watchdog and of
// packages events and streams. Group.mu alone is held while the pool is called, and none
// while a driver is.
package call
