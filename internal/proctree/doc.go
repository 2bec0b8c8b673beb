// Package proctree runs local child processes whose whole tree can be ended.
//
// On Linux a tree is the child's session, every process that carries the tree's
// marker (an environment variable whose name starts with INHAUL_TREE_), their
// descendants, and the sessions that any of these founded. Only a process that
// clears its environment, starts a session and is orphaned, all three, escapes.
// On other Unix systems a tree is the child's process group; on Windows, the child.
//
// A program that is PID 1 or a subreaper inherits the orphans of its trees. They
// are reaped one by one, so the status of any other child is never taken: see [Reaper].
package proctree
