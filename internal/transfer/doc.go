// Package transfer copies files and trees between this machine and a host. It has
// all the rules, so that every transport behaves alike; a transport supplies only
// a [Store], whose calls take batches so that a tree costs few round trips.
//
// A transfer goes through these steps:
//
//	scan     list the source, and refuse what cannot be copied safely
//	compare  look at the destination, and drop what is there already
//	prepare  make directories, and a private stage in each that gets a file
//	copy     write content to the stages, checking each piece against the host's checksum
//	commit   give the files their modes and times, and rename them into place
//
// Nothing is written before prepare, and no file is replaced before commit. A dry run
// stops after compare, and a mirror deletes after commit. copier.steps has the full list.
//
// # Fast paths
//
// Each leaves to the plain steps whatever it did not do, so a host that lacks a tool, or
// has one that fails, gets the same files.
//
//	survey.go    describes and sums a large tree's destination in one exchange
//	archive.go   sends small files as tar archives, which compress.go shrinks on a slow link
//	patch.go     builds a large file from its old version and the blocks that differ
//	sharing.go   sums a large source once for all the transfers that send it at a time
//
// # Resuming
//
// A large file is written to a private directory whose name follows from the
// destination's, and stays there if the transfer is interrupted. The next try takes
// it over by renaming it, and keeps as much as has the source's checksums. The
// first try may still be writing to it, so it is taken over only for a source of
// the same size and time, which writes the same bytes.
package transfer
