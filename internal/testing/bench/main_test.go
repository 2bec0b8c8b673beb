package main

import (
	"encoding/gob"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) != "" {
		os.Exit(childMain())
	}
	lab.Main(m)
}

func TestBadFlags(t *testing.T) {
	unmarked := filepath.Join(t.TempDir(), "page.md")
	if err := os.WriteFile(unmarked, []byte("# Notes\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for want, args := range map[string][]string{
		"matches no case":        {"-run", "nothing"},
		"missing closing )":      {"-run", "("},
		"choose cases with -run": {"warm"},
		"<!-- bench:machine -->": {"-write", unmarked},
	} {
		if err := run(t.Context(), args, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", args, err, want)
		}
	}
}

func TestGreetingsProveTheWork(t *testing.T) {
	const a, b = "greeting 127.0.0.1 40000 127.1.0.2 2222\n", "h: greeting 127.0.0.1 40002 127.1.0.3 2222\n"
	for output, ok := range map[string]bool{a + b: true, a: false, a + a: false, a + b + b: false, a + greet: false} {
		if err := checkGreetings([]byte(output), 2, 1); (err == nil) != ok {
			t.Errorf("%q: got %v", output, err)
		}
	}
}

func TestNamingTheCause(t *testing.T) {
	causes := make(map[string]cause)
	for _, f := range allFaults() {
		causes[f.cause.name] = f.cause
	}
	for _, tt := range []struct {
		cause string
		ending
		want bool
	}{
		{"connecting", ending{Said: "Connection timed out during banner exchange"}, true},
		{"connecting", ending{Said: "command timeout"}, false},
		{"starting", ending{Said: "command timeout"}, false},
		{"running", ending{Said: "command timeout"}, true},
		{"running", ending{Said: "exit status 255"}, false},
		{"the link", ending{Said: "Timeout, server not responding."}, true},
		{"the link", ending{Said: "Timed out, Killed by signal 9"}, false},
		{"success", ending{Succeeded: true}, true},
		{"success", ending{Succeeded: true, Said: "command timeout"}, false},
		{"success", ending{}, false},
	} {
		if tt.CameBack = true; causes[tt.cause].named(tt.ending) != tt.want {
			t.Errorf("%+v: got %v", tt, !tt.want)
		}
	}
}

// needRealHosts skips the test where the lab cannot start one.
func needRealHosts(t *testing.T) {
	lab.Need(t, "ssh")
	lab.Check(t, lab.Start(t, lab.Options{}).Close())
}

func TestMeasuresOnARealHost(t *testing.T) {
	needRealHosts(t)
	t.Parallel()
	s := settings{scale: scale{quick: true}, only: *regexp.MustCompile(""), profile: t.TempDir()}
	c := warmCase(s.scale, "warm", distant, 2)
	stage := c.stage
	c.stage = func(r *rig) []contender {
		return append(stage(r),
			contender{name: "absent", task: toolTask{Steps: [][]string{{"no-such-peer"}}}},
			contender{name: "idler", task: toolTask{Home: r.dir(), Steps: [][]string{{"true"}}}.greeting(1, 1)})
	}
	res := s.measure(t.Context(), c)
	for _, name := range []string{inhaul, xcrypto, controlMaster} {
		// Nothing is faster than the proxy lets it be.
		if f := res.figures[name]; f[latency] < distant.Seconds() || f[cpu] <= 0 || f[peak] < mib {
			t.Errorf("%s: got %v, %v", name, f, res.errs[name])
		}
	}
	if err := res.errs["absent"]; !errors.Is(err, errLeftOut) {
		t.Errorf("a missing peer: got %v", err)
	}
	if err := res.failure(); err == nil || !strings.HasPrefix(err.Error(), "warm: idler: 0 hosts answered") {
		t.Errorf("a peer that did nothing: got %v", err)
	}
	if profiles, _ := filepath.Glob(s.profile + "/warm.*"); len(profiles) != 2 {
		t.Errorf("got the profiles %q", profiles)
	}
}

func TestScoresAHang(t *testing.T) {
	needRealHosts(t)
	t.Parallel()
	faults := slices.DeleteFunc(allFaults(), func(f fault) bool { return f.cause.name != "the link" })
	res := settings{only: *regexp.MustCompile("^(inhaul|ssh)$")}.compareHangs(t.Context(), faults, hangContenders())
	res.each(func(_ fault, contender string, got score) {
		// ssh notices the dead link, but its command runs on.
		if want, ok := map[string]string{inhaul: "✓✓✓", "ssh": "✓✗✓"}[contender]; ok && got.String() != want {
			t.Errorf("%s: got %v, want %s: %s %v", contender, got, want, got.note, got.err)
		}
	})
}

func TestCasesStageAndTheirTasksCanBeSent(t *testing.T) {
	needRealHosts(t)
	t.Parallel()
	registerTasks()
	for _, c := range allCases(scale{quick: true}) {
		r := newRig()
		err := r.try(func() {
			for _, who := range c.stage(r) {
				r.check(gob.NewEncoder(io.Discard).Encode(request{Task: who.task}))
			}
		})
		if r.close(); err != nil {
			t.Errorf("%s: %v", c.name, err)
		}
	}
}

func TestATransferHasToArrive(t *testing.T) {
	r := newRig()
	defer r.close()
	p := passage{source: r.dir(), dest: r.dir()}
	r.file(p.source, "a", "right")
	who := p.sealed(r).by(inhaul, nil)
	for _, tt := range []struct {
		name, content string
		ok            bool
	}{{"a", "right", true}, {"a", "wrong", false}, {"b", "right", false}} {
		r.check(who.prepare())
		if who.verify() == nil {
			t.Error("nothing arrived, and it passed")
		}
		r.file(p.dest, tt.name, tt.content)
		if err := who.verify(); (err == nil) != tt.ok {
			t.Errorf("%+v: got %v", tt, err)
		}
	}
}
