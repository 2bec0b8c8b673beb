package inventory

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/inhaul/inhaul/internal/text/textfile"
)

const maxFileSize = 64 << 20

// These methods reach the files of WithFS, or else the operating system's.

func (c *config) stat(name string) (fs.FileInfo, error) {
	if c.fsys != nil {
		return fs.Stat(c.fsys, path.Clean(name))
	}
	return os.Stat(name)
}

// readDir returns entries sorted by name.
func (c *config) readDir(name string) ([]fs.DirEntry, error) {
	if c.fsys != nil {
		return fs.ReadDir(c.fsys, path.Clean(name))
	}
	return os.ReadDir(name)
}

func (c *config) readFile(name string) ([]byte, error) {
	if c.fsys != nil {
		return textfile.ReadFS(c.fsys, path.Clean(name), maxFileSize)
	}
	return textfile.Read(name, maxFileSize)
}

func (c *config) join(dir, name string) string {
	if c.fsys != nil {
		return path.Join(dir, name)
	}
	return filepath.Join(dir, name)
}

func (c *config) dir(name string) string {
	if c.fsys != nil {
		return path.Dir(name)
	}
	return filepath.Dir(name)
}

// absolute returns name as it is if there is no working directory to start from.
func (c *config) absolute(name string) string {
	if c.fsys != nil {
		return path.Clean(name)
	}
	if abs, err := filepath.Abs(name); err == nil {
		return abs
	}
	return name
}
