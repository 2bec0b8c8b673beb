package main

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/syntax"
)

func TestGeneratedScriptsAreUpToDate(t *testing.T) {
	directive := regexp.MustCompile(`(?ms)^package (\w+)$.*^//go:generate go run \S*/shrink ([^\n]+)`)
	checked := 0
	err := filepath.WalkDir("../../../..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" {
			return err
		}
		source, err := os.ReadFile(path)
		found := directive.FindStringSubmatch(string(source))
		if found == nil {
			return err
		}
		checked++
		dir := filepath.Dir(path)
		want, err := generate(dir, found[1], strings.Fields(found[2]))
		if got, _ := os.ReadFile(filepath.Join(dir, output)); err == nil && !bytes.Equal(got, want) {
			t.Errorf("%s is out of date: run go generate ./...", filepath.Join(dir, output))
		}
		return err
	})
	if err != nil || checked == 0 {
		t.Errorf("checked %d packages: %v", checked, err)
	}
}

func TestAShrunkScriptHasWhatItNeedsAndNoMore(t *testing.T) {
	statements := func(source string) []*syntax.Stmt {
		file, err := syntax.NewParser().Parse(strings.NewReader(source), "")
		if err != nil {
			t.Fatal(err)
		}
		return file.Stmts
	}
	library := statements(`
inner() { echo "inner # ; $1"; } # comment
outer() {
	(
		(inner "$1")
	)
}
on_exit() { echo bye; }
unused() { :; }
replaced() { echo theirs; }`)
	script := statements(`
replaced() { echo ours; }
unused=1
trap 'on_exit' EXIT
true &
case $unused in
1) outer "${unused}x" ;;
esac
for word in a; do
	echo $word \
		b
done
replaced`)
	line, err := shrink(append(needed(library, script), script...))
	if err != nil {
		t.Fatal(err)
	}
	got, err := exec.CommandContext(t.Context(), "sh", "-c", line).CombinedOutput()
	if want := "inner # ; 1x\na b\nours\nbye\n"; err != nil || string(got) != want {
		t.Errorf("%q printed %q, %v; want %q", line, got, err, want)
	}
	for _, unwanted := range []string{"\n", "comment", "unused()", "theirs"} {
		if strings.Contains(line, unwanted) {
			t.Errorf("%q has %q", line, unwanted)
		}
	}
}
