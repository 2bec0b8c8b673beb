package temporalrunner

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
)

// A Sink keeps whole results, outside Temporal. Its methods are called concurrently,
// and a worker gives each 30 seconds. Nothing runs twice whatever a sink does or loses.
type Sink interface {
	// Put stores res under its Run and Host, and returns once that would survive a
	// crash. If there is a result under them already, it keeps that one and returns nil.
	// After four errors the result counts as [Progress].Unstored.
	Put(ctx context.Context, res Result) error
	// Get returns a stored result, or an error that matches [fs.ErrNotExist].
	Get(ctx context.Context, run, host string) (Result, error)
}

// DirSink returns a sink that keeps each result as a JSON file, which only its owner
// can read, in a directory for its run under dir. An empty dir means .inhaul/results in
// the home directory. Machines may share dir. Nothing is ever removed from it.
func DirSink(dir string) Sink { return &dirSink{root: dir} }

type dirSink struct {
	root  string
	files atomic.Int64 // put in place so far

	mu        sync.Mutex
	syncedDir string
	syncedTo  int64 // the count of files when its sync began
}

func defaultDir() (string, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("the default sink needs a home directory: %w", err)
	}
	return filepath.Join(home, ".inhaul", "results"), nil
}

func (d *dirSink) path(run, host string) (_ string, err error) {
	dir := d.root
	if dir == "" {
		dir, err = defaultDir()
	}
	return filepath.Join(dir, fileName(run), fileName(host)+".json"), err
}

// fileName returns a name that is safe on any file system, and that no other text has.
func fileName(text string) string {
	plain := strings.Map(func(r rune) rune {
		if r == '-' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' {
			return r
		}
		return '_'
	}, text)
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%.80s-%x", plain, sum[:8])
}

func (d *dirSink) Put(_ context.Context, res Result) error {
	path, err := d.path(res.Run, res.Host)
	if err != nil {
		return err
	}
	dir := filepath.Dir(path)
	if _, err := os.Lstat(path); err == nil {
		return d.commit(dir)
	}
	f, err := os.CreateTemp(dir, ".part-")
	if errors.Is(err, fs.ErrNotExist) {
		if err = cmp.Or(os.MkdirAll(dir, 0o700), syncDir(filepath.Dir(dir))); err == nil {
			f, err = os.CreateTemp(dir, ".part-")
		}
	}
	if err != nil {
		return err
	}
	if err = cmp.Or(json.NewEncoder(f).Encode(res), f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
		return err
	}
	return d.commit(dir)
}

// commit syncs dir, so that its new names survive a crash. Concurrent callers share a sync.
func (d *dirSink) commit(dir string) error {
	own := d.files.Add(1)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.syncedDir == dir && d.syncedTo >= own {
		return nil
	}
	files := d.files.Load()
	if err := syncDir(dir); err != nil {
		return err
	}
	d.syncedDir, d.syncedTo = dir, files
	return nil
}

func syncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // it has no such call
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return cmp.Or(f.Sync(), f.Close())
}

func (d *dirSink) Get(_ context.Context, run, host string) (res Result, err error) {
	path, err := d.path(run, host)
	if err != nil {
		return res, err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return res, err
	}
	if err := json.Unmarshal(data, &res); err != nil {
		return Result{}, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return res, nil
}
