// Package facts gathers what a host knows of itself. facts.sh prints raw text on the
// host, probes.go sorts that by probe, and parse.go reads each probe's lines.
package facts

import (
	"net/netip"
	"time"
)

//go:generate go run ../shell/shrink script=facts.sh

// maxExcerpt is how much of a host's text a problem quotes.
const maxExcerpt = 200

// Program defines the sh function gather_facts, whose arguments name the facts.
const Program = script

// Facts and its parts have the fields of runner.Facts and its parts, which describe them.
type Facts struct {
	OS        OS
	Kernel    Kernel
	CPU       CPU
	Memory    Memory
	Addresses []Address
	Mounts    []Mount
	Uptime    time.Duration
	Problems  []Problem
}

// The parts of [Facts].
type (
	// OS is the operating system.
	OS struct {
		ID            string
		Like          []string
		Version, Name string
	}
	// Kernel is what uname says.
	Kernel struct{ Name, Release, Machine, Hostname string }
	// CPU is the processors.
	CPU struct {
		Count int
		Model string
	}
	// Memory is the sizes of memory and swap.
	Memory struct{ Total, Available, SwapTotal, SwapFree uint64 }
	// Address is one network address.
	Address struct {
		Interface string
		Prefix    netip.Prefix
	}
	// Mount is one mounted file system.
	Mount struct {
		Point, Source, Type   string
		ReadOnly              bool
		Size, Used, Available uint64
	}
	// Problem is a fact that could not be read.
	Problem struct {
		Fact, Mount string
		Stuck       bool
		Survivors   []int
		Message     string
	}
)
