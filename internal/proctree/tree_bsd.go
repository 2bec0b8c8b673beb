//go:build unix && !linux

package proctree

import (
	"syscall"
	"time"
)

func setDeathSignal(*syscall.SysProcAttr) {}

func (t *Tree) wait() { t.waitAndReap() }

func (t *Tree) kill(grace time.Duration) []int { return t.killGroup(grace) }
