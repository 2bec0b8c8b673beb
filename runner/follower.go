package runner

// A follower keeps an operation in step with its host's dials.
type follower struct {
	op   *operation
	dial *dial
	seen int // of its steps
}

// catchUp returns the steps that are new. The caller holds the pool's lock.
func (f *follower) catchUp(current *dial) []step {
	var news []step
	if f.dial != nil {
		news = f.dial.steps[f.seen:len(f.dial.steps):len(f.dial.steps)]
	}
	if current != f.dial && current != nil {
		news = append(news, current.steps...)
	}
	if f.dial = current; current != nil {
		f.seen = len(current.steps)
	}
	return news
}

// report tells the operation the news. served says that it has its slot.
func (f *follower) report(news []step, served bool) {
	for _, s := range news {
		switch {
		case s.connected && served:
			f.op.connected()
		case s.connected:
			f.op.passedOver(s.took)
		case s.failed != nil:
			f.op.failedAttempt(s.failed)
		default:
			f.op.enter(s.phase, s.via)
		}
	}
}
