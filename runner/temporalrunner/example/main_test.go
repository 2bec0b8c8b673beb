//go:build unix

package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/runner/temporalrunner/internal/devserver"
)

func TestMain(m *testing.M) { lab.Main(m) }

func TestTry(t *testing.T) {
	// The runner reads ~/.ssh/config, and the tools may be in the real home's cache.
	t.Setenv("XDG_CACHE_HOME", cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(os.Getenv("HOME"), ".cache")))
	t.Setenv("HOME", t.TempDir())
	var out strings.Builder
	err := run(t.Context(), []string{"try"}, &out)
	if errors.Is(err, devserver.ErrMissing) {
		err = fmt.Errorf("%w: %w", lab.ErrUnavailable, err)
	}
	lab.Check(t, err)
	const want = `of 5 hosts, 4 have succeeded and 1 failed
ams1: hello from eu
ams2: hello from eu
nyc1: hello from us
nyc2: hello from us
syd1: no worker on the task queue inhaul-ap within 5s (Work.LaunchTimeout); command not started
`
	if !strings.HasSuffix(out.String(), want) {
		t.Errorf("it printed:\n%s\nwant at the end:\n%s", &out, want)
	}
}
