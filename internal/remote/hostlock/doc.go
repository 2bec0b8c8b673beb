// Package hostlock is the protocol of runner.Lock: a command that takes a lock on a
// host and holds it. lock.sh is the host's side, and package memtransport has another.
//
// # Claims
//
// Each contender makes a directory of its own, DIR/inhaul-lock.NAME@NONCE, writes a
// claim in it, and then looks for other claims in force. If there is none it has the
// lock; otherwise it withdraws. Of two contenders at least one sees the other, and
// nobody has to break or remove another's claim, so users need no rights to each
// other's files. flock is not used: many hosts lack it, and it would free the lock
// while the holder's commands still run.
//
// A claim is the file "claim", with one line. Clients of different versions have to
// agree on it:
//
//	BOOT SINCE EXPIRES held|gone HOLDER
//
// It is in force until the host's clock passes EXPIRES, and only in the boot BOOT.
//
// # Lines from the client
//
//	(empty)   renew the claim
//	release   remove it, and exit
//
// # Lines from the host
//
//	held, renewed, released
//	busy AGE LEFT held|gone HOLDER   another claim is in force, for LEFT more seconds
//	contended                        another was made at the same moment; try again
//	error TEXT
package hostlock
