package jinja_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/inhaul/inhaul/internal/ansible/jinja"
	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

var answersFile = flag.String("answers", "testdata/answers.jsonl", "what testdata/record.py printed")

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type scope struct{ *vardata.Map }

func (s scope) Lookup(name string) (any, bool) { return s.Get(name) }

func variables(t testing.TB) scope {
	data, err := os.ReadFile("testdata/variables.json")
	if err != nil {
		t.Fatal(err)
	}
	v, err := vardata.JSON(string(data))
	if err != nil {
		t.Fatal(err)
	}
	return scope{v.(*vardata.Map)}
}

func newRenderer() *jinja.Renderer {
	return &jinja.Renderer{Env: func(name string) (string, bool, error) { return "/home/user", name == "HOME", nil }}
}

// An answer is what Ansible made of a template or an expression.
type answer struct {
	Template, Expression string
	Everyday             bool
	Value                any
	Error                string
}

func answers(t testing.TB) (all []answer) {
	f, err := os.Open(*answersFile)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	dec := json.NewDecoder(f)
	dec.UseNumber()
	for dec.More() {
		var a answer
		if err := dec.Decode(&a); err != nil {
			t.Fatal(err)
		}
		all = append(all, a)
	}
	return all
}

// A template gives Ansible's value, or fails where Ansible fails. A few of the
// generated ones may instead say that they are not supported.
func TestTemplatesRenderAsInAnsible(t *testing.T) {
	vars, all := variables(t), answers(t)
	var values, unsupported int
	for _, want := range all {
		got, err := newRenderer().Render(want.Template, vars)
		if want.Expression != "" {
			got, err = newRenderer().Evaluate(want.Expression, vars)
		}
		got = vardata.Plain(got, nil)
		switch {
		case want.Error == "omitted" && errors.Is(err, jinja.ErrOmit):
		case want.Error == "undefined" && errors.Is(err, jinja.ErrUndefined):
		case want.Error != "" && err != nil && (want.Error == "other" || !want.Everyday):
		case want.Error == "" && err == nil && reflect.DeepEqual(got, want.Value):
			values++
		case errors.Is(err, jinja.ErrUnsupported) && !want.Everyday:
			unsupported++
		default:
			t.Errorf("%q: got %#v, %v; want %#v %s", want.Template+want.Expression, got, err, want.Value, want.Error)
		}
	}
	t.Logf("of %d, %d gave Ansible's value and %d are not supported", len(all), values, unsupported)
	if values < len(all)/2 || unsupported > len(all)/20 {
		t.Error("too few templates gave a value")
	}
}

func TestWorkIsBounded(t *testing.T) {
	doubled := func(start, step string) string {
		return "{% set a = " + start + " %}" + strings.Repeat("{% set a = "+step+" %}", 60)
	}
	for text, want := range map[string]string{
		"{{ 'x' * 9999999999999 }}":                                                  "bytes of text",
		"{{ [1] * 9999999999999 }}":                                                  "steps",
		"{{ range(999999999) | length }}":                                            "steps",
		"{{ 9 ** 999999999 }}":                                                       "too large",
		"{{ '%9999999999999999999999d' % 1 }}":                                       "bytes of text",
		"{{ 'x'.zfill(999999999) }}":                                                 "bytes of text",
		"{{ ('x' * 9999) | replace('', 'y' * 9999) }}":                               "bytes of text",
		"{{ ('x' * 99999) | regex_replace('.+', '\\g<0>' * 9999) }}":                 "bytes of text",
		"{{ ('x' * 99999) | regex_replace('x*y|x', '') }}":                           "steps",
		"{{ 'x' is match('(abcdefg){1000}') }}":                                      "too large",
		"{{ range(9999) | join('x' * 9999) }}":                                       "bytes of text",
		"{{ range(9999) | unique }}":                                                 "steps",
		doubled("'x'", "a ~ a"):                                                      "bytes of text",
		doubled("[1]", "a + a"):                                                      "steps",
		doubled("3", "a * a"):                                                        "too large",
		doubled("1", "[a, a]") + "{{ a == a }}":                                      "steps",
		doubled("1", "[a, a]") + "{{ a | flatten }}":                                 "steps",
		doubled("1", "[a, a]") + "{{ a }}":                                           "steps",
		"{{ " + strings.Repeat("(", 9999) + " }}":                                    "terms",
		"{{ " + strings.Repeat("not ", 9999) + " }}":                                 "terms",
		strings.Repeat("{% if 1 %}", 9999):                                           "terms",
		strings.Repeat("{% for a in name %}", 9) + strings.Repeat("{% endfor %}", 9): "steps",
	} {
		_, err := newRenderer().Render(text, variables(t))
		if !errors.Is(err, jinja.ErrUnsupported) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.70s: got %v, want %q", text, err, want)
		}
	}
}

func TestWhatIsMissingIsNamedUnlessASecretWasRead(t *testing.T) {
	vars := variables(t)
	vars.Set("secret", vardata.Hidden{Value: "hunter2"})
	for format, name := range map[string]string{
		"{{ name | %s }}": "ansible.utils.ipaddr", "{{ name is %s }}": "uri", "{{ name.%s() }}": "center",
		"{{ %s('a') }}": "query", "{{ lookup('%s', 'id') }}": "pipe", "{{ gates | map('%s') }}": "hash",
	} {
		_, err := newRenderer().Render(fmt.Sprintf(format, name), vars)
		if !errors.Is(err, jinja.ErrUnsupported) || !strings.Contains(err.Error(), `"`+name+`"`) {
			t.Errorf("%s: got %v", format, err)
		}
	}
	for _, text := range []string{"{{ gates | map(secret) }}", "{{ lookup(secret, 'a') }}", "{{ tags[secret] }}", "{{ 'a' is match('(' ~ secret) }}"} {
		if _, err := newRenderer().Render(text, vars); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

// Any text gives a value that JSON can hold, or an error.
func FuzzRender(f *testing.F) {
	for _, a := range answers(f)[:200] {
		f.Add(a.Template + a.Expression)
	}
	vars := variables(f)
	f.Fuzz(func(t *testing.T, text string) {
		fromTemplate, _ := newRenderer().Render(text, vars)
		fromExpression, _ := newRenderer().Evaluate(text, vars)
		if _, err := json.Marshal(vardata.Plain([]any{fromTemplate, fromExpression}, nil)); err != nil {
			t.Error(err)
		}
	})
}
