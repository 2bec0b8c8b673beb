package transport

// An Action is what a transfer does to one path.
type Action string

// The actions.
const (
	ActionCreate     Action = "create"     // nothing was there
	ActionUpdate     Action = "update"     // its content, target or type changes
	ActionDelete     Action = "delete"     // the source lacks it
	ActionAttributes Action = "attributes" // only its mode, owner or group changes
)

// A Change is what a transfer did to one file, link or directory, or in a dry run
// would do.
type Change struct {
	// Path has forward slashes, and starts at the top of the tree, which is ".".
	// For a single file it is the destination's name.
	Path   string `json:"path"`
	Action Action `json:"action"`
	// InTree is false for a transfer of a single file.
	InTree bool `json:"in_tree,omitempty"`
	// Diff is a unified diff of a file, if one was asked for. For a file that is not
	// text, or is over [MaxDiffFile] or [MaxDiffTotal], it is one line that says so.
	Diff string `json:"diff,omitempty"`
}

// The bounds of [Upload.Diff], in bytes.
const (
	MaxDiffFile  = 256 << 10 // each version of a file
	MaxDiffTotal = 1 << 20   // the diffs of one transfer together
)

// Changes is a transfer's changes, sorted by path. A [TransferResult] holds a pointer
// to it, so that results can be compared with ==.
type Changes []Change

// All returns the changes. It may be called on nil.
func (c *Changes) All() []Change {
	if c == nil {
		return nil
	}
	return *c
}
