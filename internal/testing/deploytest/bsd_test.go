package deploytest_test

import (
	_ "embed"
	"errors"
	"io/fs"
	"testing"
	"testing/fstest"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/runner"
)

//go:embed testdata/bsdstat
var bsdStat string

func TestAHostWithTheStatOfTheBSDs(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{NoSFTP: true, Files: map[string]string{"/usr/local/bin/stat": bsdStat}})
	client, host := newClient(t, sshDriver(t, s)), s.Host("web")
	tree := fstest.MapFS{"a": {Data: []byte("a")}, "sub/b": {Data: []byte("b")}}
	for _, changed := range []bool{true, false} {
		res, err := client.Upload(t.Context(), host, runner.Upload{FS: tree, Remote: "/tmp/tree"})
		if err != nil || res.Changed != changed {
			t.Fatalf("got %+v, %v", res, err)
		}
	}

	fsys := runner.NewFS(t.Context(), client, host, "/tmp/tree")
	entries, err := fsys.ReadDir(".")
	if err != nil || len(entries) != 2 || entries[0].Name() != "a" || !entries[1].IsDir() {
		t.Errorf("the directory has %v, %v", entries, err)
	}
	must(t, fsys.Symlink("nowhere", "dangling"))
	if info, err := fsys.Stat("dangling"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a dangling link leads to %v, %v", info, err)
	}
	if content, err := fsys.ReadFile("dangling"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a dangling link holds %q, %v", content, err)
	}
}
