package main

import (
	"encoding/xml"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestTargets(t *testing.T) {
	figs := table{inhaul: {wall: 2, peak: 60 * mib}, pdsh: {wall: 5}, pssh: {wall: 3}}
	for _, tt := range []struct {
		name   string
		target target
		want   string
	}{
		{"the best peer counts", atLeast(2, "", speedup(wall, pdsh, pssh)), "MISSED (1.5)"},
		{"the bound itself is enough", atLeast(1.5, "", speedup(wall, pssh)), "reached (1.5)"},
		{"a cost under its bound", atMost(0.5, "", cost(wall, pdsh)), "reached (0.4)"},
		{"a cost over its bound", atMost(0.5, "", cost(wall, pssh)), "MISSED (0.667)"},
		{"a missing peer decides nothing", atLeast(1, "", speedup(wall, pdsh, clush)), "not measured"},
		{"a missing figure decides nothing", within(cpu, 1), "not measured"},
		{"a variant can miss it", within(wall, 4, pdsh), "MISSED"},
		{"a figure is not repeated", within(peak, 50*mib), "MISSED"},
	} {
		if got := tt.target.judge(figs); got != tt.want {
			t.Errorf("%s: got %q, want %q", tt.name, got, tt.want)
		}
	}
}

func TestFormat(t *testing.T) {
	for _, tt := range []struct{ got, want string }{
		{wall.format(138.4), "138 s"},
		{wall.format(0.99996), "1,000 ms"},
		{latency.format(0.0421), "42.1 ms each"},
		{cpuPerHost.format(0.00025), "250 µs CPU a host"},
		{held.format(1069 * kib), "1,069 KiB"},
		{peak.format(2048 * mib), "2,048 MiB"},
		{number(-0.00001234), "0"},
		{number(median([]float64{9, 1, 2, 4})), "3"},
		{number(medians([]figures{{wall: 9}, {wall: 1}, {wall: 2}})[wall]), "2"},
	} {
		if tt.got != tt.want {
			t.Errorf("got %q, want %q", tt.got, tt.want)
		}
	}
}

func sampleReport() report {
	return report{
		machine: "A machine.",
		results: []result{{
			benchCase: benchCase{
				name: "copy", work: "Up & down", method: "By hand.", rounds: 3, show: []measure{wall, cpu}, charted: true,
				targets: []target{atLeast(3, "times as fast", speedup(wall, pdsh))},
			},
			contenders: []string{inhaul, inhaul + ", twice", pdsh, pssh, clush},
			figures:    table{inhaul: {wall: 1, cpu: 0.1}, inhaul + ", twice": {wall: 2}, pdsh: {wall: 4, cpu: 3}},
			errs:       map[string]error{pssh: fmt.Errorf("%w: not installed", errLeftOut), clush: errors.New("exit status 7")},
		}},
		hangs: hangResult{
			faults:     []fault{{name: "Mute", cause: cause{name: "connecting"}}, {name: "Quiet", cause: cause{name: "running"}}},
			contenders: []string{inhaul, pdsh, pssh},
			scores: [][]score{
				{{cameBack: true, leftNothing: true, namedCause: true}, {}, {err: errLeftOut}},
				{{cameBack: true, leftNothing: true, namedCause: true}, {cameBack: true, namedCause: true}, {err: errLeftOut}},
			},
		},
	}
}

func TestWritesThePage(t *testing.T) {
	original, err := os.ReadFile("../../../docs/performance.md")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	path := filepath.Join(dir, "performance.md")
	stale := report{machine: "An older machine."}
	if err := errors.Join(os.WriteFile(path, original, 0o600), stale.write(path), sampleReport().write(path)); err != nil {
		t.Fatal(err)
	}
	page, _ := os.ReadFile(path)
	for _, line := range []string{
		"# Performance",
		"A machine.",
		"| Up & down | 1 s, 100 ms CPU<br>twice: 2 s | pdsh: 4 s, 3 s CPU<br>pssh: left out: not installed<br>clush: FAILED | at least 3 times as fast: **reached (4)** |",
		"| Mute | connecting | ✓✓✓ | hung | left out |",
		"| Quiet | running | ✓✓✓ | ✓✗✓ | left out |",
		"| **Came back** |  | 2 of 2 | 1 of 2 | 0 of 0 |",
		"| **All three** |  | 2 of 2 | 0 of 2 | 0 of 0 |",
		"| `copy` | Up & down | 3 | By hand. |",
		"## Running it",
	} {
		if !slices.Contains(strings.Split(string(page), "\n"), line) {
			t.Errorf("the page lacks the line %q", line)
		}
	}
	if strings.Contains(string(page), stale.machine) {
		t.Error("the older run is still there")
	}

	var svg struct {
		Texts []string `xml:"text"`
		Rects []struct {
			Width string `xml:"width,attr"`
		} `xml:"rect"`
	}
	drawing, err := os.ReadFile(filepath.Join(dir, chartFile))
	if err := errors.Join(err, xml.Unmarshal(drawing, &svg)); err != nil {
		t.Fatal(err)
	}
	if got, want := fmt.Sprint(svg.Texts[1:], svg.Rects[1:]), "[Up & down inhaul 1.0× inhaul, twice 2.0× pdsh 4.0×] [{52.5} {105.0} {210.0}]"; got != want {
		t.Errorf("the chart has %s, want %s", got, want)
	}
}

func TestOnlyAFailureFailsTheRun(t *testing.T) {
	if err := sampleReport().failure(); err == nil || err.Error() != "copy: clush: exit status 7" {
		t.Errorf("got %v", err)
	}
}
