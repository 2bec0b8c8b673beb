// Package pool shares connections to hosts. [Pool.Acquire] gives a [Slot], the right
// to one session on a connection; what the session is used for is not known here.
//
//	pool.go         which connections exist, and when one is opened or closed
//	queue.go        waiting for a slot, first come first served for each host
//	fairqueue.go    taking identities in rotation, where hosts wait for each other
//	slot.go         a slot, and what its release means for the connection
//	dial.go         one dial at a time for a host, shared by its waiters
//	handshakes.go   the cap on concurrent handshakes with one server
//	descriptors.go  fitting in the limit on file descriptors
//
// Pool.mu guards the pool and all its hosts, connections, dials, waiters and slots.
// Unexported methods expect it to be held unless they say that they take it. It is
// never held while a driver or an [Observer] is called. Lock order: a dial's deadline
// lock, then Pool.mu. The lock of the handshake limits is held with no other.
package pool
