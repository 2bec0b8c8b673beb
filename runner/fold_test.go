package runner_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/inhaul/inhaul/runner"
)

func TestFoldIsSafeToPrint(t *testing.T) {
	var f runner.Folder[string]
	f.Add("db1", "\x1b[2Jok\r\nweb[1-9] (9)\n")
	f.Add("web2", "")
	f.Add("web1", "")
	if got, want := fmt.Sprintf("%q", f.Folds()), `["web[1-2] (2)" "db1 (1)\n  \\x1b[2Jok\n  web[1-9] (9)"]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestFoldsHoldEveryHostOnceInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		answers := rapid.MapOf(rapid.StringMatching(`web[0-9]{1,2}`), rapid.IntRange(0, 3)).Draw(t, "answers")
		var a, b runner.Folder[int]
		for _, f := range []*runner.Folder[int]{&a, &b} {
			for host, answer := range answers {
				f.Add(host, answer)
			}
		}
		folds := a.Folds()
		if !reflect.DeepEqual(folds, b.Folds()) || len(folds) > 4 ||
			!slices.IsSortedFunc(folds, func(a, b runner.Fold[int]) int { return len(b.Hosts) - len(a.Hosts) }) {
			t.Fatalf("got %v and %v", folds, b.Folds())
		}
		for _, fold := range folds {
			for _, host := range fold.Hosts {
				if answer, ok := answers[host]; !ok || answer != fold.Value {
					t.Fatalf("%s is under %d", host, fold.Value)
				}
				delete(answers, host)
			}
		}
		if len(answers) > 0 {
			t.Fatalf("left out: %v", answers)
		}
	})
}
