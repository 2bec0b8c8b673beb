package main

import (
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// unlockWithin is the promised bound of Unlock.
	unlockWithin = 15 * time.Second
	// rivalOffset gives a rival an ID that no operation has.
	rivalOffset = 1_000_000_000
)

// contend has both controllers take one lock at once, and run a command under it.
func (op *operation) contend() {
	rival := *op
	rival.plan.ID += rivalOffset
	rival.plan.disposable, rival.plan.cancel = !op.plan.disposable, 0
	var other sync.WaitGroup
	other.Go(rival.runCommand)
	op.runCommand()
	other.Wait()
	rival.auditLedger()
}

// auditLock reads the lock's ledger, where each command wrote its tag as it began and as it ended.
func (op *operation) auditLock() {
	ledger, _ := op.readFile(op.link.host.file("ledger", op.plan.LockName))
	if turns := slices.Compact(strings.Fields(string(ledger))); len(turns) > 2 {
		op.breach(twoHolders, "their commands overlapped: %q", ledger)
	}
}
