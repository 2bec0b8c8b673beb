package doctest

import (
	"errors"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A module offers its packages to snippets.
type module struct {
	dir      string
	paths    map[string][]string // import paths by package name, the likeliest first
	exports  map[string]string   // files of export data by import path
	importer types.Importer
}

// findModules returns the directory of each nested module, by its last element.
func findModules(t *testing.T) map[string]string {
	t.Helper()
	dirs := map[string]string{}
	err := filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && (d.Name() == ".git" || d.Name() == "testdata"):
			return fs.SkipDir
		case d.Name() == "go.mod" && path != filepath.Join(root, "go.mod"):
			dirs[filepath.Base(filepath.Dir(path))] = filepath.Dir(path)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return dirs
}

// loadModule offers the standard library, the root's packages, and the module's
// own with all that they import.
func loadModule(t *testing.T, dir string) *module {
	t.Helper()
	m := &module{dir: dir, paths: map[string][]string{}, exports: map[string]string{}}
	m.importer = importer.ForCompiler(token.NewFileSet(), "gc", m.openExport)
	const format = `-f={{if and (not .ForTest) (ne .Name "main")}}{{.Name}} {{.ImportPath}}{{end}}`
	for _, listing := range [][]string{{root, "./..."}, {root, "std"}, {dir, "-deps", "-test", "./..."}} {
		lines, err := goList(listing[0], append([]string{format}, listing[1:]...)...)
		if err != nil {
			t.Fatal(err)
		}
		for _, line := range lines {
			name, path, _ := strings.Cut(line, " ")
			if importable(path) && !slices.Contains(m.paths[name], path) {
				m.paths[name] = append(m.paths[name], path)
			}
		}
	}
	return m
}

// importable reports whether a user's code may import path.
func importable(path string) bool {
	parts := strings.Split(path, "/")
	return !slices.Contains(parts, "internal") && !slices.Contains(parts, "vendor")
}

// find returns the path of the package with this name that has the most of members.
func (m *module) find(name string, members []string) (path string) {
	most := -1
	for _, candidate := range m.paths[name] {
		pkg, err := m.importer.Import(candidate)
		if err != nil {
			continue
		}
		n := len(slices.DeleteFunc(slices.Clone(members), func(member string) bool { return pkg.Scope().Lookup(member) == nil }))
		if n == len(members) {
			return candidate
		}
		if n > most {
			path, most = candidate, n
		}
	}
	return path
}

func (m *module) openExport(path string) (io.ReadCloser, error) {
	if !importable(path) {
		return nil, errors.New("users cannot import it")
	}
	if m.exports[path] == "" {
		lines, err := goList(m.dir, "-deps", "-export", "-f={{.ImportPath}} {{.Export}}", path)
		if err != nil {
			return nil, err
		}
		for _, line := range lines {
			path, file, _ := strings.Cut(line, " ")
			m.exports[path] = file
		}
	}
	return os.Open(m.exports[path])
}

func goList(dir string, args ...string) ([]string, error) {
	var stderr strings.Builder
	cmd := exec.Command("go", append([]string{"list"}, args...)...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%v: %w: %s", cmd, err, &stderr)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n"), nil
}
