package vardata

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"go.uber.org/goleak"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func marshal(t *testing.T, v any) []byte {
	data, err := json.Marshal(Plain(v, nil))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func FuzzJSONAgreesWithTheStandardLibrary(f *testing.F) {
	f.Add(`{"a": [1, -0.5e3, true, null, "\"\u00e9\\"], "": {}, "a": [[]]}`)
	f.Add(" 12\n")
	f.Fuzz(func(t *testing.T, text string) {
		var got, want any
		v, err := JSON(text)
		if json.Unmarshal([]byte(text), &want) != nil || !utf8.ValidString(text) || len(text) > MaxDepth || strings.Contains(text, "ansible") {
			return
		}
		if err != nil || json.Unmarshal(marshal(t, v), &got) != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %#v and %v, want %#v", got, err, want)
		}
	})
}

func FuzzLiteral(f *testing.F) {
	f.Add(`{'a': (1_0, -.5e3, r"\"" '\x41\7'), 0x1f: {None}} # c`)
	f.Fuzz(func(t *testing.T, text string) {
		marshal(t, Literal(text))
		if !strings.ContainsAny(text, `'\`) {
			if got := Literal("'" + text + "'"); got != text {
				t.Fatalf("in quotes, %q reads as %#v", text, got)
			}
		}
	})
}

// checkFastPath fails if the fast path takes text and reads it otherwise than
// the library does, lines and order included.
func checkFastPath(t interface{ Fatalf(string, ...any) }, text string) (taken bool) {
	got, taken := parseBlock(text)
	if !taken || !utf8.ValidString(text) {
		return false
	}
	if want, err := parseYAML(text); err != nil || !slices.Equal(got.Repeated, want.Repeated) || !same(got.Value, want.Value) {
		t.Fatalf("%q: got %v, want %v and %v", text, Plain(got.Value, nil), Plain(want.Value, nil), err)
	}
	return true
}

func same(a, b any) bool {
	switch a := a.(type) {
	case *Map:
		b, ok := b.(*Map)
		return ok && slices.EqualFunc(a.Entries(), b.Entries(), func(x, y Entry) bool {
			return x.Key == y.Key && x.Line == y.Line && x.Coerced == y.Coerced && same(x.Value, y.Value)
		})
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, same)
	}
	return a == b
}

const blockSample = `# hosts
---
all:
  vars:
    list:
    - a: 1
    text: |+
      # kept

    quoted: "{{ x }}"
  hosts:
    w[1:2]:22:
      port: 0644 # octal
    b: {}
    b:
`

func TestTheFastPathAgreesWithTheLibrary(t *testing.T) {
	if !checkFastPath(t, blockSample) {
		t.Error("the fast path was not taken")
	}
	line := rapid.StringMatching(`( {2}){0,2}(- )?[ab]:( (x|1|no|#c|x #c|x: y|'x'|"x|x"|\[x,|x\]|\{\}|\||&n x|\*n|-x))?|( *(x|#c|---)?)`)
	rapid.Check(t, func(t *rapid.T) {
		checkFastPath(t, strings.Join(rapid.SliceOfN(line, 1, 6).Draw(t, "lines"), "\n"))
	})
}

func FuzzFastPathAgreesWithTheLibrary(f *testing.F) {
	f.Add(blockSample)
	f.Add("a:\n  b: 'x'\n  c: [1,\n   2]\nd: &n e\n  f\n")
	f.Fuzz(func(t *testing.T, text string) { checkFastPath(t, text) })
}
