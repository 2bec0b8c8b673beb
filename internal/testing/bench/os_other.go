//go:build !linux

package main

import (
	"errors"
	"math"
	"syscall"
	"time"
)

// Every task fails on adoptOrphans, so the others' results are never shown.

var errNeedsLinux = errors.New("the benchmark needs Linux")

func childAttr() *syscall.SysProcAttr                { return nil }
func adoptOrphans() error                            { return errNeedsLinux }
func reapOrphans(time.Duration) bool                 { return false }
func ownCPU() float64                                { return math.NaN() }
func childrenUsage() (cpuSeconds, peakBytes float64) { return math.NaN(), math.NaN() }
func shrinkBacklog(uintptr) error                    { return errNeedsLinux }
