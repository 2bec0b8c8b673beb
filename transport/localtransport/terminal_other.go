//go:build !unix

package localtransport

import (
	"errors"
	"os/exec"

	"github.com/inhaul/inhaul/internal/proctree"
)

func startOnTerminal(*exec.Cmd, ...proctree.Option) (*child, error) {
	return nil, errors.New("local terminals need Linux or macOS")
}
