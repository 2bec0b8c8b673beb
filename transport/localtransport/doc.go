// Package localtransport runs commands as child processes of this program, with
// the behaviour that they have over SSH: the same supervisor ends the whole tree
// on a limit, a cancel or the death of this program, and become and terminals
// work alike. Commands start in this program's directory and environment.
// Raw commands are supervised too, as there is no device here to spare.
//
// It needs /bin/sh, so on Windows every dial fails. A program that is PID 1 needs
// no init beside it: the orphans of its commands are reaped.
package localtransport
