package temporalrunner

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

func TestDirSinkKeepsTheFirstResultUnderAnyName(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	sink, ctx := DirSink(""), t.Context()
	names := []string{"web1", "WEB1", "../../../web1", "a/b", "a_b", "..", strings.Repeat("é", 255)}
	for _, name := range names {
		if _, err := sink.Get(ctx, name, name); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%q before its Put: %v", name, err)
		}
		lab.Check(t, sink.Put(ctx, Result{Run: name, Host: name, Stdout: []byte("\xff" + name)}))
		lab.Check(t, sink.Put(ctx, Result{Run: name, Host: name, Stdout: []byte("second")}))
		wantSuccess(t, must(sink.Get(ctx, name, name))(t), "\xff"+name)
	}

	files := must(filepath.Glob(filepath.Join(home, ".inhaul", "results", "*", "*")))(t)
	if len(files) != len(names) {
		t.Fatalf("the files are %q", files)
	}
	for _, file := range files {
		if mode := must(os.Stat(file))(t).Mode(); mode != 0o600 && runtime.GOOS != "windows" {
			t.Errorf("%s has the mode %v", file, mode)
		}
		lab.Check(t, os.Truncate(file, 10))
	}
	if _, err := sink.Get(ctx, "web1", "web1"); err == nil || !strings.Contains(err.Error(), "is damaged") {
		t.Errorf("a damaged file gave %v", err)
	}
	if err := DirSink(files[0]).Put(ctx, Result{Run: "run", Host: "web1"}); err == nil {
		t.Error("a result was stored under a plain file")
	}
}
