package main

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/inhaul/inhaul/transport"
)

func (op *operation) runCommand() {
	r := op.call(op.firstCaller(), order{Verb: doRun, Cancel: op.plan.cancel})
	op.last = r
	exited := r.succeeded() || r.Kind == transport.ErrExit
	if exited {
		op.judgeExit(r, r.ExitCode)
	}
	op.judgeOutput(r, transport.JobOffset{}, exited)

	since := time.Now()
	if from, silent := op.link.silentFrom(r, endWithin); silent {
		since = from
	}
	op.expectGone(r.Effect, since)
}

// judgeExit checks the claim that the work ran to its end with this status.
func (op *operation) judgeExit(r report, status int) {
	if op.plan.Mode.hangs() || status != op.plan.Status || r.succeeded() != (status == 0) {
		op.breach(falseSuccess, "the status is given as %d, and the error as %q", status, r.Err)
	}
}

// judgeOutput checks what a call delivered, from an offset. Even a part must be true.
func (op *operation) judgeOutput(r report, from transport.JobOffset, whole bool) {
	stdout, stderr := []byte("."), []byte(nil)
	if op.plan.Mode == prints || op.plan.Mode == trickles {
		stdout, stderr = append(stdout, op.content()...), op.content()[:op.plan.Size/8]
	}
	stdout, stderr = stdout[min(int(from.Stdout), len(stdout)):], stderr[min(int(from.Stderr), len(stderr)):]
	switch {
	case !r.Stdout.begins(stdout) || !r.Stderr.begins(stderr):
		op.breach(damagedFile, "the output, %d and %d bytes from %v, is not the command's: %s", r.Stdout.Size, r.Stderr.Size, from, r.Err)
	case whole && (r.Stdout.Size < len(stdout) || r.Stderr.Size < len(stderr)):
		op.breach(falseSuccess, "the output is %d and %d bytes of %d and %d", r.Stdout.Size, r.Stderr.Size, len(stdout), len(stderr))
	}
}

// auditLedger checks what work.sh wrote down.
func (op *operation) auditLedger() {
	ledger, _ := op.readFile(op.link.host.file("ledger", op.plan.tag()))
	begun, ended := bytes.Count(ledger, []byte("begin")), bytes.Count(ledger, []byte("end"))
	switch r := op.last; {
	case begun > 1:
		op.breach(doubleRun, "it began %d times", begun)
	case begun > 0 && r.Effect == transport.NotStarted:
		op.breach(doubleRun, "it began, yet trying again was said to be safe: %s", r.Err)
	case ended == 0 && r.Effect == transport.Exited:
		op.breach(falseSuccess, "it did not reach its end, yet was said to have exited: %q", r.Err)
	}
	if op.plan.Mode == reads {
		if input, found := op.readFile(op.link.host.file("ledger", op.plan.tag()+".input")); (found || ended > 0) && !bytes.Equal(input, op.content()) {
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
