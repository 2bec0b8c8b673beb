//go:build !unix

package proctree

import (
	"errors"
	"os/exec"
)

func startOnTerminal(*exec.Cmd, ...Option) (*Channel, error) {
	return nil, errors.New("local terminals need Linux or macOS")
}
