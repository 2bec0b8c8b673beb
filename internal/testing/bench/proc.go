package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// procField returns the value of the first "key: value" line in a file under /proc.
func procField(file, key string) (string, error) {
	text, err := os.ReadFile("/proc/" + file)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(text)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == key {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("/proc/%s has no %s", file, key)
}

// procSize returns such a value, which is in kB, in bytes.
func procSize(file, key string) (float64, error) {
	value, err := procField(file, key)
	if err != nil {
		return 0, err
	}
	n, err := strconv.ParseFloat(strings.TrimSuffix(value, " kB"), 64)
	return n * kib, err
}

// children returns the names in /proc of this process's children. They are not
// process IDs that it can use, since /proc belongs to the outer namespace.
func children() ([]string, error) {
	self, err := os.Readlink("/proc/self")
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir("/proc")
	var names []string
	for _, entry := range entries {
		if parent, _ := procField(entry.Name()+"/status", "PPid"); parent == self { // Most errors mean that it is no process.
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// weighChildren returns the mean proportional set size of exactly n live children.
func weighChildren(n int) (float64, error) {
	names, err := children()
	if err != nil {
		return 0, err
	}
	sum, live := 0.0, 0
	for _, name := range names {
		if pss, err := procSize(name+"/smaps_rollup", "Pss"); err == nil { // The others wait to be reaped.
			sum, live = sum+pss, live+1
		}
	}
	if live != n {
		return 0, fmt.Errorf("%d processes are running, not %d", live, n)
	}
	return sum / float64(n), nil
}
