// Package hostfs is the protocol of runner.FS: a command for each request about a
// host's files, and the answers that it prints. fs.sh is the host's side, and package
// memtransport has another.
//
// A request is a verb and its operands, at the end of the command's arguments. All
// answers go to stdout, since under a terminal stderr is no stream of its own:
//
//	OUTPUT NONCE STATUS " " COMPLAINT NONCE
//
// STATUS is 0 or 1, and COMPLAINT is what a program that failed said in the C locale.
// A file is described by a record, which a newline ends:
//
//	MODE/SIZE/MTIME/UID/GID/USER/GROUP/INODE/./NAME/
package hostfs
