package supervisor

import "github.com/inhaul/inhaul/transport"

// Payload returns one line of printable ASCII, for other scripts that have a
// command to start. Evaluating it calls "enter DIR" if cmd has a directory, appends
// the argument list to "$@", and exports the environment and mark. It needs $nl to
// hold a newline.
func Payload(cmd transport.Command, mark string) string { return job(cmd, mark) }

// Word returns s as one word of such a line.
func Word(s string) string { return word(s) }
