package proctree

import (
	"os"
	"os/exec"
)

// Pipes are the caller's ends of a child's standard streams. Closing one frees
// a Read or Write that is blocked on it; on Unix they also take deadlines.
type Pipes struct {
	Stdin, Stdout, Stderr *os.File
}

// Close closes whichever of the three are still open.
func (p Pipes) Close() {
	for _, f := range []*os.File{p.Stdin, p.Stdout, p.Stderr} {
		_ = f.Close() // a pipe fails only by being nil or closed already
	}
}

// StartPiped is [Start] with a pipe on each standard stream. The caller closes
// the pipes: Kill and Release do not, so that the last output can still be read.
func StartPiped(cmd *exec.Cmd, opts ...Option) (*Tree, Pipes, error) {
	var ours, theirs Pipes
	defer func() { theirs.Close() }()
	var err error
	theirs.Stdin, ours.Stdin, err = os.Pipe()
	if err == nil {
		ours.Stdout, theirs.Stdout, err = os.Pipe()
	}
	if err == nil {
		ours.Stderr, theirs.Stderr, err = os.Pipe()
	}
	var t *Tree
	if err == nil {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = theirs.Stdin, theirs.Stdout, theirs.Stderr
		t, err = Start(cmd, opts...)
	}
	if err != nil {
		ours.Close()
		return nil, Pipes{}, err
	}
	return t, ours, nil
}
