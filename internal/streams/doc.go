// Package streams stands between a driver and the caller's readers, writers, file
// systems and progress functions. Any of these may block or panic, and the call
// still has to return on time.
//
//	set.go        the streams of one call, and closing them all
//	guard.go      calling one stream so that it can be cut off
//	interrupt.go  freeing a blocked Read
//	input.go      a command's stdin over several attempts, and a job's
//	output.go     a command's stdout and stderr
//	capture.go    the head and tail that a result keeps
//	prompts.go    answering a command's questions
//	redact.go     quoting output without secrets
//	fs.go         the caller's fs.FS
//	progress.go   the caller's progress function
//
// Lock order: a guard's busy token, then the locks of package tasks. Every mutex
// here is held with no other, and never while the caller's code runs.
package streams
