package sshconfig

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// glob returns the paths under dir that match pattern, sorted. It follows
// glob(3) where filepath.Glob does not: a wildcard matches no leading dot, ! negates
// a class, an unclosed class is literal, and .. is left to the file system.
func glob(dir, pattern string) []string {
	const separator = string(filepath.Separator)
	paths := []string{strings.TrimSuffix(dir, separator)}
	for part := range strings.SplitSeq(filepath.ToSlash(pattern), "/") {
		if part == "" {
			continue
		}
		var next []string
		for _, parent := range paths {
			for _, name := range matchingNames(parent+separator, part) {
				next = append(next, parent+separator+name)
			}
		}
		// One too many is enough for the reader to refuse them.
		paths = next[:min(len(next), maxFiles+1)]
	}
	slices.Sort(paths)
	return paths
}

func matchingNames(dir, pattern string) []string {
	goPattern := strings.ReplaceAll(pattern, "[!", "[^")
	if _, err := path.Match(goPattern, ""); err != nil || !strings.ContainsAny(pattern, `*?[\`) {
		if _, err := os.Lstat(dir + pattern); err != nil {
			return nil
		}
		return []string{pattern}
	}
	entries, _ := os.ReadDir(dir) // an unreadable directory has no matches
	var names []string
	for _, entry := range entries {
		name := entry.Name()
		if matched, _ := path.Match(goPattern, name); matched && (name[0] != '.' || pattern[0] == '.') {
			names = append(names, name)
		}
	}
	return names
}
