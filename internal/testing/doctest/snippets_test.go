package doctest

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func TestSnippetsCompile(t *testing.T) {
	nested, loaded := findModules(t), map[string]*module{}
	for _, p := range readManual(t) {
		if p.name == "README.md" && len(p.snippets) == 0 {
			t.Error("README.md shows no Go")
		}
		for _, s := range p.snippets {
			dir := root
			for name, moduleDir := range nested {
				if strings.Contains(s.text, name+".") {
					dir = moduleDir
				}
			}
			if loaded[dir] == nil {
				loaded[dir] = loadModule(t, dir)
			}
			if err := s.compile(loaded[dir]); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestFaultySnippetsAreFound(t *testing.T) {
	m := loadModule(t, root)
	for text, want := range map[string]string{
		`r.Run(ctx, hosts, runner.Shell("x"))`: "x.md:3:12: cannot use hosts",
		"\nrunner.Shout()":                     "x.md:4:8: undefined: runner.Shout",
		"lab.Main(nil)":                        "undefined: lab",
		"if {":                                 "x.md:3",
		"func f() { _ = ctx }":                 "undefined: ctx",
		"package main\nfunc main() { fmt.Print() }": "undefined: fmt",
		"package main\nfunc main() { x := 1 }":      "not used",
	} {
		err := parsePage("x.md", "# X\n```go\n"+text+"\n```\n").snippets[0].compile(m)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

var (
	wholeProgram = regexp.MustCompile(`(?m)^package \w+$`)
	unused       = regexp.MustCompile(`declared and not used|imported.* and not used`)
)

// compile type-checks s as a package of m.
func (s snippet) compile(m *module) error {
	fset := token.NewFileSet()
	whole := wholeProgram.MatchString(s.text)
	file, err := s.parse(fset, whole)
	if err != nil {
		return err
	}
	if !whole {
		addImports(file, m)
	}
	var errs []error
	config := types.Config{Importer: m.importer, Error: func(err error) {
		if whole || !unused.MatchString(err.Error()) {
			errs = append(errs, err)
		}
	}}
	_, _ = config.Check("snippet", fset, []*ast.File{file}, nil)
	return errors.Join(errs...)
}

func (s snippet) parse(fset *token.FileSet, whole bool) (*ast.File, error) {
	parse := func(before, after string) (*ast.File, error) {
		source := fmt.Sprintf("%s\n//line %s:%d:1\n%s%s", before, s.page, s.line, s.text, after)
		return parser.ParseFile(fset, "", source, parser.SkipObjectResolution)
	}
	if whole {
		return parse("", "")
	}
	if file, err := parse("package snippet", ""); err == nil {
		return file, nil
	}
	return parse("package snippet; func _(ctx context.Context, r *runner.Client, host inventory.Host, hosts []inventory.Host) error { {",
		"}; return nil }")
}

// addImports imports a package for each X.Y that could mean one. Where X is a
// variable after all, it hides the import.
func addImports(file *ast.File, m *module) {
	members := map[string][]string{}
	ast.Inspect(file, func(n ast.Node) bool {
		if sel, ok := n.(*ast.SelectorExpr); ok {
			if x, ok := sel.X.(*ast.Ident); ok {
				members[x.Name] = append(members[x.Name], sel.Sel.Name)
			}
		}
		return true
	})
	for _, spec := range file.Imports {
		path, _ := strconv.Unquote(spec.Path.Value)
		if spec.Name != nil {
			delete(members, spec.Name.Name)
		} else if pkg, err := m.importer.Import(path); err == nil {
			delete(members, pkg.Name())
		}
	}
	imports := &ast.GenDecl{Tok: token.IMPORT}
	for name := range members {
		if path := m.find(name, members[name]); path != "" {
			imports.Specs = append(imports.Specs, &ast.ImportSpec{Path: &ast.BasicLit{Kind: token.STRING, Value: strconv.Quote(path)}})
		}
	}
	file.Decls = append([]ast.Decl{imports}, file.Decls...)
}
