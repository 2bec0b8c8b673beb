//go:build linux

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
)

// screenInFile returns a screen, and a function that reads both its streams.
func screenInFile(t *testing.T) (*screen, func() string) {
	f, err := os.Create(filepath.Join(t.TempDir(), "screen"))
	check(t, err)
	t.Cleanup(func() { _ = f.Close() })
	return newScreen(f, f, func(err error) { t.Error(err) }), func() string {
		data, err := os.ReadFile(f.Name())
		check(t, err)
		return string(data)
	}
}

func TestLinesDoNotDependOnHowOutputIsCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		chunks := rapid.SliceOf(rapid.SliceOf(rapid.SampledFrom([]byte("a\r\n\x1bé")))).Draw(t, "chunks")
		var whole, got strings.Builder
		w := &lineWriter{prefix: "h: ", print: func(s string) { got.WriteString(s) }}
		for _, chunk := range chunks {
			whole.Write(chunk)
			_, _ = w.Write(chunk)
		}
		w.flush()
		if want := prefixLines("h: ", whole.String()); got.String() != want {
			t.Fatalf("got %q, want %q", &got, want)
		}
	})
}

func TestALineWithoutEndIsBrokenBetweenCharacters(t *testing.T) {
	var got strings.Builder
	w := &lineWriter{print: func(s string) { got.WriteString(s) }}
	long := strings.Repeat("€", maxLine)
	_, _ = w.Write([]byte(long))
	equal(t, "holds too much", len(w.partial) > maxLine, false)
	w.flush()
	equal(t, "all is printed", strings.ReplaceAll(got.String(), "\n", "") == long, true)
}

func TestTheStatusFitsAnyTerminal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := status{total: rapid.IntRange(1, 40000).Draw(t, "total"), wave: "wave 2/9", age: time.Hour}
		s.done = rapid.IntRange(0, s.total).Draw(t, "done")
		for range rapid.IntRange(0, slowestShown).Draw(t, "hosts") {
			s.slowest = append(s.slowest, slowHost{
				name: rapid.StringMatching(`[a-zé]{1,90}`).Draw(t, "name"), phase: "handshake via gate", detail: "détail", age: time.Minute,
				moved: rapid.Int64Range(0, 1<<50).Draw(t, "moved"), total: rapid.Int64Range(0, 1<<50).Draw(t, "size"),
			})
		}
		width, height := rapid.IntRange(1, 200).Draw(t, "width"), rapid.IntRange(1, 50).Draw(t, "height")
		lines := s.draw(stream{}, width, height)
		for _, line := range lines {
			if utf8.RuneCountInString(line) >= width || len(lines) > max(1, height/2) {
				t.Fatalf("%q does not fit", lines)
			}
		}
	})
}

func TestFoldingWaitsOnlyForALull(t *testing.T) {
	screen, printed := screenInFile(t)
	synctest.Test(t, func(t *testing.T) {
		f := &folder{screen: screen}
		finish := func(name string, then time.Duration) {
			f.add(outcome{Host: inventory.Host{Name: name}, Value: report{Stdout: []byte("1\n2\n3\n4\n")}})
			time.Sleep(then)
			f.flushIfDue()
		}
		finish("a1", foldQuiet/2)
		finish("a2", foldQuiet/2)
		equal(t, "while hosts keep finishing", printed(), "")
		finish("a3", foldQuiet)
		finish("a4", foldQuiet)
		equal(t, "after two lulls", printed(), "a[1-3] (3): ok\n  1\n  2\n  3\n  4\na4: ok\n= the same output as a1\n")
		for range 2*foldAtMost/foldQuiet + 1 {
			finish("busy", foldQuiet/2)
		}
		matches(t, printed(), "busy")
	})
}

func TestProgressWithoutATerminalIsALineNowAndThen(t *testing.T) {
	screen, printed := screenInFile(t)
	synctest.Test(t, func(t *testing.T) {
		client, err := runner.New()
		check(t, err)
		defer client.Close()
		a := &app{options: &options{progress: "on"}, screen: screen, client: client, hosts: make([]inventory.Host, 2)}
		v := a.newView()
		v.begin(inventory.Host{Name: "db"})
		time.Sleep(reportEvery * 3 / 2)
		v.finish()
		equal(t, "printed", printed(), "inhaul: 0/2 done, 1 running, 10s; slowest: db (waiting, 10s)\n")
	})
}
