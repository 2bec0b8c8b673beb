package main

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// foldRepeats keeps the first of the warnings that differ only in the file and
// line that they begin with, and counts the others.
func foldRepeats(all []string) []string {
	place := regexp.MustCompile(`^.*?: `)
	var firsts []string
	counts := map[string]int{}
	for _, warning := range all {
		what := place.ReplaceAllString(warning, "")
		counts[what]++
		if counts[what] == 1 {
			firsts = append(firsts, warning)
		}
	}
	for i, warning := range firsts {
		if n := counts[place.ReplaceAllString(warning, "")]; n > 1 {
			firsts[i] += fmt.Sprintf(" (and in %s)", plural(n-1, "more place"))
		}
	}
	return firsts
}

// warnings gathers the warnings about hosts, to print each once with the hosts that it concerns.
type warnings struct {
	mu    sync.Mutex
	hosts map[string][]string // by warning
}

func (w *warnings) add(host string, texts []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.hosts == nil {
		w.hosts = map[string][]string{}
	}
	for _, text := range texts {
		w.hosts[text] = append(w.hosts[text], host)
	}
}

func (w *warnings) report(s *screen) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, text := range slices.Sorted(maps.Keys(w.hosts)) {
		s.warn(text + " (for " + clip(inventory.FoldNames(w.hosts[text]), 200) + ")")
	}
}

// withoutSystemWarnings leaves out warnings about the system's ssh_config, unless they may
// explain err. Distributions turn GSSAPI on there, which would nag on every run.
func withoutSystemWarnings(warnings []string, err error) []string {
	if errors.Is(err, transport.ErrAuth) || errors.Is(err, transport.ErrHostKey) {
		return warnings
	}
	return slices.DeleteFunc(warnings, func(w string) bool { return strings.Contains(w, "/etc/ssh/ssh_config") })
}

// retries says why a host is being waited for, whenever the reason changes.
// Hooks are called one at a time, so it needs no lock.
type retries struct {
	last map[string]string // by host
}

func (r *retries) report(s *screen, e runner.Event) {
	if r.last == nil {
		r.last = map[string]string{}
	}
	if why := reason(e.Err); why != r.last[e.Host] {
		r.last[e.Host] = why
		s.note("waiting for " + e.Host + ": " + why)
	}
}
