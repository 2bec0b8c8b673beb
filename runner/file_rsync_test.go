//go:build unix

package runner_test

import (
	"maps"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/runner"
)

func TestMirrorMakesWhatRsyncMakes(t *testing.T) {
	t.Parallel()
	lab.Need(t, "rsync")
	s := startFileSite(t, lab.Options{})
	there, here := s.workDir(t)
	prepare := onDisk(there, here, lab.UserUID)
	trees := rapid.Custom(func(t *rapid.T) fileModel { return drawTree(t, []string{"a", "b c", "x.log", "[d]*"}) })
	sent, compared := time.Unix(1e9, 0), 0
	patterns := []string{
		"none", "*.log", "/a", "a/", "a/x.log", "/a/*", "a/**", "**/a", "a/**/a", "/*/a", "a/***", "? c", "[a-b]*", "[!a]", "[[:alpha:]].log",
		`\[d\]\*`, "/**/x.log", "a**g", "*.log|/b c/", "{a,b c}",
	}
	for seed := range 2 * len(patterns) {
		dir, exclude := t.TempDir(), strings.Split(patterns[seed/2], "|")
		source, old := trees.Example(2*seed), trees.Example(2*seed+1)
		source.writeTo(t, dir+"/source", -1, sent)
		old.writeTo(t, dir+"/theirs", -1, time.Unix(2e8, 0))
		remote, read := prepare(t, old)
		res, err := s.client.Upload(t.Context(), s.host, runner.Upload{Local: dir + "/source", Remote: remote, Delete: true, DeleteAnyway: true, Exclude: exclude})
		if err != nil {
			// rsync fails too, or removes what the pattern names. Here nothing changes.
			if got := read(); !strings.Contains(err.Error(), "spares") && !strings.Contains(err.Error(), "a directory") || !maps.Equal(got, old) {
				t.Errorf("seed %d, %q: %v, and left %q", seed, exclude, err, got)
			}
			continue
		}
		args := []string{"-rlpt", "--delete", dir + "/source/", dir + "/theirs"}
		for _, pattern := range exclude {
			args = append(args, "--exclude", pattern)
		}
		if out, err := exec.CommandContext(t.Context(), "rsync", args...).CombinedOutput(); err != nil {
			t.Fatalf("seed %d, %q: rsync: %v: %s", seed, exclude, err, out)
		}
		if got, want := read(), readModel(t, os.DirFS(dir), "theirs"); !maps.Equal(got, want) {
			t.Errorf("seed %d, %q:\n got %q\nwant %q", seed, exclude, got, want)
		}
		for _, change := range res.Changes.All() {
			info, err := os.Lstat(here + strings.TrimPrefix(remote, there) + "/" + change.Path)
			if change.Action != "attributes" && err == nil && info.Mode().IsRegular() && !info.ModTime().Equal(sent) {
				t.Errorf("seed %d: %q has the time %v", seed, change.Path, info.ModTime())
			}
		}
		compared++
	}
	if compared < len(patterns) {
		t.Errorf("only %d mirrors were compared", compared)
	}
	t.Logf("%d mirrors were compared", compared)
}
