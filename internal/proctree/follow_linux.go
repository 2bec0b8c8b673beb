package proctree

// Follow is [Tree.Adopt] for processes whose tree has been released: a session (0
// for none) and single processes, which later Sweeps reap. The caller has only just
// learned their numbers, so that none can have gone to a stranger.
func (r *Reaper) Follow(session int, pids ...int) {
	(&Tree{listed: true, reaper: r}).adopt(session, pids)
}
