//go:build !unix

package sshtransport

import (
	"errors"
	"os"
	"os/exec"

	"github.com/inhaul/inhaul/internal/proctree"
)

// sshconfig refuses ProxyUseFdpass on these systems, so neither function is called.

func startWithSocket(*exec.Cmd, ...proctree.Option) (*proctree.Tree, proctree.Pipes, error) {
	return nil, proctree.Pipes{}, errors.ErrUnsupported
}

func receiveFile(*os.File) (*os.File, error) { return nil, errors.ErrUnsupported }
