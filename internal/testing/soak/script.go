package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
)

// scriptText returns the plan's script as the library gets it.
func (p plan) scriptText() string { return p.scriptWith(p.tag(), p.tag()) }

func (p plan) scriptWith(ledger, linger string) string {
	if p.Mode == builtins {
		return p.Script.Text
	}
	return fmt.Sprintf("f=%s/ledger/%s linger=%s\necho \"begin ${SOAK_IDENTITY-}\" >>\"$f\"\n%s", homeDir, ledger, linger, p.Script.Text)
}

// A reference is what a script does under plain sh.
type reference struct {
	stdout, stderr []byte
	status         int
}

// runReference runs the script on its host with /bin/sh and nothing of the library's.
// As ssh does, it reads until both streams close.
func (op *operation) runReference() (reference, error) {
	h := op.link.host
	h.power.RLock()
	defer h.power.RUnlock()
	ctx, cancel := context.WithTimeout(context.Background(), hungAfter)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", op.plan.scriptWith(op.plan.tag()+".reference", "0"), "sh")
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, hungAfter
	if op.plan.PTY {
		cmd.Stderr = &stdout
	}
	if err := h.StartAsUser(cmd); err != nil {
		return reference{}, err
	}
	err := cmd.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		err = nil
	}
	return reference{stdout.Bytes(), stderr.Bytes(), cmd.ProcessState.ExitCode()}, err
}

// judgeScript compares a call that says that the script has exited with plain sh.
func (op *operation) judgeScript(r report, status int) {
	want, err := op.runReference()
	if err != nil {
		op.check(fmt.Errorf("plain sh on %s: %w, for:\n%s", op.link.host.name, err, op.plan.Script.Text))
		return
	}
	stdout, stderr := r.Stdout.Text, r.Stderr.Text
	if op.plan.PTY {
		stdout = bytes.ReplaceAll(stdout, []byte("\r"), nil)
	}
	if op.mayAddWords(r) {
		stderr = stderr[:commonPrefix(stderr, want.stderr)]
		if op.plan.PTY {
			stdout = stdout[:commonPrefix(stdout, want.stdout)]
		}
	}
	op.tally.compared(r.OutputOpen)
	describe := func() string {
		return fmt.Sprintf("status %d, stdout %s, stderr %s, for:\n%s",
			status, difference(stdout, want.stdout), difference(stderr, want.stderr), op.plan.Script.Text)
	}
	switch {
	case status != want.status || r.succeeded() != (status == 0) || !bytes.HasPrefix(want.stdout, stdout) || !bytes.HasPrefix(want.stderr, stderr):
		op.breach(unlikeSh, "sh exits with %d; the error is %q, %s", want.status, r.Err, describe())
	case len(stdout)+len(stderr) < len(want.stdout)+len(want.stderr) && (!r.OutputOpen || !op.plan.Script.Late):
		op.breach(lostOutput, "%s", describe())
	}
}

// commonPrefix returns how many bytes a and b begin with alike.
func commonPrefix(a, b []byte) int {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// difference says where got departs from want.
func difference(got, want []byte) string {
	same := commonPrefix(got, want)
	if same == len(got) && same == len(want) {
		return "the same"
	}
	return fmt.Sprintf("%.80q in place of %.80q after %d bytes", got[same:], want[same:], same)
}
