package main

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/inhaul/inhaul/transport"
)

func (op *operation) runCommand() {
	o := order{Verb: doRun, Cancel: op.plan.cancel}
	switch {
	case op.plan.Kind == lock:
		o.Verb = doLocked
	case op.plan.byHandle:
		o.Verb = doHandle
	}
	r := op.call(op.firstCaller(), o)
	op.last = r
	since := time.Now()
	if from, silent := op.link.silentFrom(r, endWithin); silent {
		since = from
	}
	op.expectGone(r.Effect, since)
	op.judgeWork(r, r.ExitCode, transport.JobOffset{})
}

// judgeWork checks the exit status and the output that a call delivered, from an offset.
func (op *operation) judgeWork(r report, status int, from transport.JobOffset) {
	if op.plan.Mode.isScript() {
		// One that is being ended may print anything.
		if r.exited() {
			op.judgeScript(r, status)
		}
		return
	}
	if r.exited() && (op.plan.Mode.hangs() || status != op.plan.Status || r.succeeded() != (status == 0)) {
		op.breach(falseSuccess, "the status is given as %d, and the error as %q", status, r.Err)
	}
	op.judgeOutput(r, from)
}

// judgeOutput checks the output of work.sh. Even a part must be true.
func (op *operation) judgeOutput(r report, from transport.JobOffset) {
	stdout, stderr := []byte("."), []byte(nil)
	if op.plan.Mode == prints || op.plan.Mode == trickles {
		stdout, stderr = append(stdout, op.content()...), op.content()[:op.plan.Size/8]
	}
	stdout, stderr = stdout[min(int(from.Stdout), len(stdout)):], stderr[min(int(from.Stderr), len(stderr)):]
	noisy := op.mayAddWords(r)
	switch {
	case noisy && op.plan.PTY: // which has one stream
	case !r.Stdout.begins(stdout) || !noisy && !r.Stderr.begins(stderr):
		op.breach(damagedFile, "the output, %d and %d bytes from %v, is not the command's; it begins %.80q and %.80q: %s",
			r.Stdout.Size, r.Stderr.Size, from, r.Stdout.Text, r.Stderr.Text, r.Err)
	case r.exited() && (r.Stdout.Size < len(stdout) || r.Stderr.Size < len(stderr)):
		op.breach(lostOutput, "the output is %d and %d bytes of %d and %d", r.Stdout.Size, r.Stderr.Size, len(stdout), len(stderr))
	}
}

// mayAddWords reports whether a program that is not the library's may have said on stderr why
// the output was cut short: su's "Killed", ssh's "Connection closed", or the "Terminated" of a
// Raw command's own shell.
func (op *operation) mayAddWords(r report) bool {
	by := op.link.target.Route
	if r.exited() {
		return by == systemSSH && r.OutputOpen
	}
	return by == systemSSH || by == container || op.plan.Raw || slices.Contains([]string{"su", "sudosu", "runuser", "doas"}, op.plan.Become)
}

// auditLedger checks what the work wrote down.
func (op *operation) auditLedger() {
	if op.plan.Mode == builtins {
		return // It keeps none.
	}
	ledger, _ := op.readFile(op.link.host.file("ledger", op.plan.tag()))
	begun, ended := bytes.Count(ledger, []byte("begin")), bytes.Count(ledger, []byte("end"))
	if op.plan.Mode == generated {
		ended = begun // Its end is judged by its output.
	}
	switch r := op.last; {
	case begun > 1:
		op.breach(doubleRun, "it began %d times", begun)
	case begun > 0 && r.Effect == transport.NotStarted:
		op.breach(doubleRun, "it began, yet trying again was said to be safe: %s", r.Err)
	case ended == 0 && r.Effect == transport.Exited:
		op.breach(falseSuccess, "it did not reach its end, yet was said to have exited: %q", r.Err)
	}
	// The ledger names no key after become, on dropbear or on a local host.
	named, own := bytes.Contains(ledger, []byte(anonymous.keyName())), bytes.Contains(ledger, []byte(op.plan.Identity.keyName()+"\n"))
	if named && !own || begun > 0 && op.plan.Identity == outsider {
		op.breach(wrongIdentity, "it was for %q, and its ledger says %q", op.plan.Identity, ledger)
	}
	// Nothing keeps a Raw command from taking the end of its link for the end of its input.
	if op.plan.Mode == reads && (!op.plan.Raw || op.last.exited()) {
		input, found := op.readFile(op.link.host.file("ledger", op.plan.tag()+".input"))
		if (found || ended > 0) && !bytes.Equal(input, op.content()) {
			op.breach(damagedFile, "its input ended after %d bytes: %s", len(input), op.last.Err)
		}
	}
}

func (w *world) readFile(path string) (content []byte, found bool) {
	content, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		w.check(err)
	}
	return content, err == nil
}
