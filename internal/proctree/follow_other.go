//go:build !linux

package proctree

// Follow does nothing: only on Linux are orphans traced.
func (r *Reaper) Follow(int, ...int) {}
