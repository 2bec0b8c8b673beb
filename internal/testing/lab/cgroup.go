package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// newCgroup makes a cgroup (version 2) for one host, within this process's own.
func newCgroup() (*os.File, error) {
	mount := "/sys/fs/cgroup"
	if _, err := os.Stat(mount + "/cgroup.controllers"); err != nil {
		mount += "/unified"
	}
	memberships, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	_, own, _ := strings.Cut("\n"+string(memberships), "\n0::")
	own, _, _ = strings.Cut(own, "\n")
	if _, err := os.Stat(mount + own + "/cgroup.controllers"); err != nil {
		return nil, fmt.Errorf("%w: there is no cgroup v2: %w", ErrUnavailable, err)
	}
	dir, err := os.MkdirTemp(mount+own, "inhaul-lab-")
	if err != nil {
		return nil, fmt.Errorf("%w: cannot make a cgroup: %w", ErrUnavailable, err)
	}
	if err := os.Chmod(dir, 0o755); err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	return os.Open(dir)
}

// removeCgroup removes a host's cgroup, and all within it, once its processes have gone.
// It does nothing to nil.
func removeCgroup(cgroup *os.File) (err error) {
	if cgroup == nil {
		return nil
	}
	defer cgroup.Close()
	var dirs []string
	_ = filepath.WalkDir(cgroup.Name(), func(name string, entry fs.DirEntry, err error) error { // Remove reports what this misses
		if err == nil && entry.IsDir() {
			dirs = append(dirs, name)
		}
		return nil
	})
	for _, dir := range slices.Backward(dirs) {
		if !poll(patience, func() bool { err = os.Remove(dir); return err == nil || errors.Is(err, fs.ErrNotExist) }) {
			return err
		}
	}
	return nil
}
