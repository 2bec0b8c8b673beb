package hostfs

import (
	"crypto/rand"
	"slices"

	"github.com/inhaul/inhaul/transport"
)

//go:generate go run ../shell/shrink script=fs.sh

// A Verb says what a request does.
type Verb string

// The verbs, with their operands. Each gets one answer, unless more are named.
const (
	Stat      Verb = "stat"      // PATH: a record
	Lstat     Verb = "lstat"     // PATH: a record
	ReadLink  Verb = "readlink"  // PATH: the target
	List      Verb = "list"      // DIR…: for each, the records of its entries
	Open      Verb = "open"      // PATH DIGITS: a record; then the content, if the size has at most DIGITS digits
	Blocks    Verb = "blocks"    // PATH SKIP COUNT: that many blocks; then a record
	Mkdir     Verb = "mkdir"     // PATH MODE
	MkdirAll  Verb = "mkdirall"  // PATH MODE
	Remove    Verb = "remove"    // PATH
	RemoveAll Verb = "removeall" // PATH
	Rename    Verb = "rename"    // PATH NEW
	Symlink   Verb = "symlink"   // PATH TARGET
	Chmod     Verb = "chmod"     // PATH MODE
	Chown     Verb = "chown"     // PATH USER GROUP, of which one may be empty
)

// BlockSize is the unit of [Blocks].
const BlockSize = 64 << 10

const (
	programVariable = "INHAUL_PROGRAM"
	nonceVariable   = "INHAUL_NONCE"
	programName     = "inhaul-fs"
)

// Pattern matches the text of every request's command, in a memtransport rule.
const Pattern = `/bin/sh -c 'eval "$` + programVariable + `"' ` + programName + " *"

// A Request is one thing to ask of a host.
type Request struct {
	Verb     Verb
	Operands []string
	nonce    string
}

// NewRequest returns a request. Its paths have to start with a slash or a dot.
func NewRequest(verb Verb, operands ...string) Request {
	return Request{Verb: verb, Operands: operands, nonce: rand.Text()}
}

// Command returns the command that carries out r. The script goes in the environment,
// which leaves a text that people can read in logs.
func (r Request) Command() transport.Command {
	return transport.Command{
		Args:      append([]string{"/bin/sh", "-c", `eval "$` + programVariable + `"`, programName, string(r.Verb)}, r.Operands...),
		Env:       transport.Env{programVariable: script, nonceVariable: r.nonce},
		PublicEnv: []string{programVariable, nonceVariable},
	}
}

// RequestOf is the inverse of [Request.Command].
func RequestOf(cmd transport.Command) (r Request, ok bool) {
	at := slices.Index(cmd.Args, programName)
	if at < 0 || len(cmd.Args) < at+3 {
		return Request{}, false
	}
	return Request{Verb: Verb(cmd.Args[at+1]), Operands: cmd.Args[at+2:], nonce: cmd.Env[nonceVariable]}, true
}
