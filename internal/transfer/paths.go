package transfer

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

const (
	tempPrefix = ".inhaul-"
	digestSize = 16
)

// Split returns the directory that holds path, and its name there. Unlike package
// path it leaves ".." alone, whose meaning depends on symbolic links.
func Split(path string) (dir, name string) {
	i := strings.LastIndexByte(path, '/')
	if i < 0 {
		return ".", path
	}
	return trimSlashes(path[:i+1]), path[i+1:]
}

// Join returns the path of name in dir.
func Join(dir, name string) string {
	switch {
	case name == "":
		return dir
	case dir == "." || dir == "":
		return name
	}
	return strings.TrimSuffix(dir, "/") + "/" + name
}

func parentOf(path string) string {
	dir, _ := Split(path)
	return dir
}

func trimSlashes(path string) string {
	if trimmed := strings.TrimRight(path, "/"); trimmed != "" || path == "" {
		return trimmed
	}
	return "/"
}

// digest returns a short name that stands for text, however long that is.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:digestSize/2])
}

// TempName returns a new, random name for a temporary file or directory.
func TempName() string { return tempName(digest(rand.Text())) }

func tempName(id string) string { return tempPrefix + id + ".tmp" }

// partialDir returns the directory in which the partial file for a destination is kept.
func partialDir(to string) string {
	dir, name := Split(to)
	return Join(dir, tempPrefix+digest(name)+".part")
}

// isTemporary reports whether name is one that a transfer makes for its own use.
func isTemporary(name string) bool {
	id, ok := strings.CutPrefix(name, tempPrefix)
	return ok && len(id) > digestSize && (id[digestSize:] == ".tmp" || id[digestSize:] == ".part")
}

// StageInDirs implements [Store.Stage] with staging directories, in which the
// temporary paths have their final names. It calls newDir once for each directory that
// holds some of paths, for the path of a private directory in it.
func StageInDirs(paths []string, newDir func(parent string) (string, error)) ([]string, error) {
	staged, stagingDirs := make([]string, len(paths)), map[string]string{}
	for i, path := range paths {
		parent, name := Split(path)
		if stagingDirs[parent] == "" {
			dir, err := newDir(parent)
			if err != nil {
				return nil, err
			}
			stagingDirs[parent] = dir
		}
		staged[i] = Join(stagingDirs[parent], name)
	}
	return staged, nil
}
