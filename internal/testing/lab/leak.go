package lab

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// Main runs the tests and exits. If they pass but leave a goroutine or, on
// Linux, a descriptor or a child process, it lists those and fails.
func Main(m *testing.M, options ...goleak.Option) {
	before := descriptors()
	status := m.Run()
	if status == 0 {
		var left error
		poll(2*time.Second, func() bool {
			runtime.GC() // which closes the pipes that io.Copy keeps for splice
			left = errors.Join(leakedDescriptors(before), leakedChildren())
			return left == nil
		})
		if err := errors.Join(left, goleak.Find(options...)); err != nil {
			fmt.Fprintf(os.Stderr, "FAIL: the tests leaked:\n%v\n", err)
			status = 1
		}
	}
	os.Exit(status)
}

// descriptors returns a description of each open descriptor.
func descriptors() map[string]bool {
	open := make(map[string]bool)
	entries, _ := os.ReadDir("/proc/self/fd") // Only Linux has it.
	for _, entry := range entries {
		target, err := os.Readlink("/proc/self/fd/" + entry.Name())
		// The runtime opens its poller at first use, and keeps it.
		if err == nil && !strings.HasPrefix(target, "anon_inode:[event") {
			open[entry.Name()+" -> "+target] = true
		}
	}
	return open
}

func leakedDescriptors(before map[string]bool) error {
	var errs []error
	for _, fd := range slices.Sorted(maps.Keys(descriptors())) {
		if !before[fd] {
			errs = append(errs, errors.New("descriptor "+fd))
		}
	}
	return errors.Join(errs...)
}

func leakedChildren() error {
	self := os.Getpid()
	// Process 1 is also the parent of every orphan, started by it or not.
	if runtime.GOOS != "linux" || self == 1 {
		return nil
	}
	all, err := readProcesses("/proc")
	for _, p := range all {
		if p.PPID == self {
			err = errors.Join(err, fmt.Errorf("child process: %v", p))
		}
	}
	return err
}
