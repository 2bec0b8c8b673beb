package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"strings"
	"testing"
)

func TestDescribeListsWhatIsExported(t *testing.T) {
	const source = `package p
const Limit Size = 3
var Default *Box[int]
func New[T any](value T) *Box[T] { return nil }
func hidden() {}
type Size int
func (Size) Big() bool { return true }
func (*Size) Grow(by ...int) {}
func (Size) hidden() {}
type Bytes = Size
type Box[T any] struct { Values []T; hidden int }
type inner struct { Depth int }
type Point struct { Size; inner; X int "json:\"x\"" }
type Closer interface { Close() error }`
	const want = `const Limit Size = 3
func New[T any](value T) *Box[T]
type Box[T any] struct
type Box[T any] struct, Values []T
type Bytes = Size
type Closer interface
type Closer interface, Close() error
type Point struct (comparable)
type Point struct, Depth int
type Point struct, X int ` + "`json:\"x\"`" + `
type Point struct, embedded Size
type Point, method (*Point) Grow(by ...int)
type Point, method (Point) Big() bool
type Size int
type Size, method (*Size) Grow(by ...int)
type Size, method (Size) Big() bool
var Default *Box[int]`

	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "p.go", source, 0)
	if err != nil {
		t.Fatal(err)
	}
	pkg, err := new(types.Config).Check("p", files, []*ast.File{file}, nil)
	if err != nil {
		t.Fatal(err)
	}
	if got := strings.Join(describe(pkg), "\n"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
