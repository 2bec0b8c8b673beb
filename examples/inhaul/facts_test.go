//go:build linux

package main

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

func TestFacts(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{})
	u := loginTo(t, s, "a[1:2]")
	matches(t, u.run(exitOK, "facts", "-l", "a1").stdout.String(), `(?m)^a1: kernel +Linux `, `(?m)^a1: memory +[\d.]+ .iB, `, `(?m)^a1: mount +/ `)
	matches(t, u.run(exitOK, "facts", "--only", "kernel", "--output", "fold").stdout.String(), `^a\[1-2\] \(2\): kernel +Linux .*\n$`)
	for host, l := range u.run(exitOK, "facts", "--json", "--only", "cpu,os").byHost(2) {
		equal(t, host, fmt.Sprint(slices.Sorted(maps.Keys(l.Facts))), "[cpu os]")
	}
}
