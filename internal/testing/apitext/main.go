// Apitext prints a package's exported API, one sorted line for each constant,
// variable, function, type, field and method. scripts/api.sh keeps that in api/.
//
// Usage:
//
//	apitext IMPORT_PATH EXPORT_FILE
//
// "go list -export" gives the file. Go's own cmd/api is not used because it
// reads only the standard library, nor "go doc" because it includes comments.
package main

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"log"
	"os"
	"slices"
	"strings"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: apitext IMPORT_PATH EXPORT_FILE")
	}
	open := func(string) (io.ReadCloser, error) { return os.Open(os.Args[2]) }
	pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", open).Import(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	if _, err := fmt.Println(strings.Join(describe(pkg), "\n")); err != nil {
		log.Fatal(err)
	}
}

// A listing is the lines that describe one package.
type listing struct {
	pkg   *types.Package
	lines []string
}

func describe(pkg *types.Package) []string {
	l := &listing{pkg: pkg}
	for _, name := range pkg.Scope().Names() {
		if token.IsExported(name) {
			l.addObject(pkg.Scope().Lookup(name))
		}
	}
	slices.Sort(l.lines)
	return l.lines
}

func (l *listing) add(format string, args ...any) {
	l.lines = append(l.lines, fmt.Sprintf(format, args...))
}

func (l *listing) qualify(other *types.Package) string {
	if other == l.pkg {
		return ""
	}
	return other.Name()
}

func (l *listing) text(t types.Type) string { return types.TypeString(t, l.qualify) }

func (l *listing) addObject(obj types.Object) {
	declaration := types.ObjectString(obj, l.qualify)
	if constant, ok := obj.(*types.Const); ok {
		l.add("%s = %s", declaration, constant.Val().ExactString())
	} else if name, ok := obj.(*types.TypeName); ok && !name.IsAlias() {
		l.addType(name.Type())
	} else {
		l.add("%s", declaration)
	}
}

// addType lists a defined type. Its unexported parts show only by what they forbid.
func (l *listing) addType(t types.Type) {
	switch underlying := t.Underlying().(type) {
	case *types.Struct:
		if types.Comparable(t) {
			l.add("type %s struct (comparable)", l.text(t))
		} else {
			l.add("type %s struct", l.text(t))
		}
		l.addFields(t, underlying)
	case *types.Interface:
		l.add("type %s interface", l.text(t))
		for method := range underlying.Methods() {
			l.add("type %s interface, %s", l.text(t), l.method(method))
		}
		return
	default:
		l.add("type %s %s", l.text(t), l.text(underlying))
	}
	onValue := types.NewMethodSet(t)
	for selection := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		method, receiver := selection.Obj(), l.text(t)
		if onValue.Lookup(method.Pkg(), method.Name()) == nil {
			receiver = "*" + receiver
		}
		if method.Exported() {
			l.add("type %s, method (%s) %s", l.text(t), receiver, l.method(method))
		}
	}
}

func (l *listing) addFields(owner types.Type, fields *types.Struct) {
	for i := range fields.NumFields() {
		field := fields.Field(i)
		if inner, ok := field.Type().Underlying().(*types.Struct); ok && field.Embedded() && !field.Exported() {
			l.addFields(owner, inner) // Its exported fields are promoted.
		}
		if !field.Exported() {
			continue
		}
		line := field.Name() + " " + l.text(field.Type())
		if field.Embedded() {
			line = "embedded " + l.text(field.Type())
		}
		if tag := fields.Tag(i); tag != "" {
			line += " `" + tag + "`"
		}
		l.add("type %s struct, %s", l.text(owner), line)
	}
}

func (l *listing) method(method types.Object) string {
	return method.Name() + strings.TrimPrefix(l.text(method.Type()), "func")
}
