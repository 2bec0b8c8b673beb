package main

// runForward checks that what came through a forward is true, and whole if it ended well.
func (op *operation) runForward() {
	op.last = op.call(op.firstCaller(), order{Verb: doForward, Cancel: op.plan.cancel})
	switch got := op.last.Stdout; {
	case !got.begins(op.content()):
		op.breach(damagedFile, "the %d bytes that came are not those that were sent", got.Size)
	case op.last.succeeded() && got.Size < op.plan.Size:
		op.breach(lostOutput, "the connection ended with io.EOF after %d bytes", got.Size)
	}
}
