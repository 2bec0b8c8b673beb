//go:build !unix

package transfer

import (
	"io/fs"
	"os"
)

func addSystemInfo(*Entry, fs.FileInfo) {}

func lockDir(string) (unlock func(), ok bool) { return nil, false }

// syncPath flushes a file to disk. A directory cannot be flushed here.
func syncPath(path string) error {
	if info, err := os.Stat(path); err != nil || info.IsDir() {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}
