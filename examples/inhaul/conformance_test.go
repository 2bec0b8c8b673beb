//go:build linux

package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A described is a line of "hosts --json".
type described struct {
	Host       string
	Groups     []string
	Vars       map[string]any
	Connection map[string]any
	Error      *struct{ Kind, Message string }
}

// eachCase runs test in the directory of each case, with what Ansible or ssh answered there.
func eachCase[Expected any](t *testing.T, root string, test func(*testing.T, *user, Expected)) {
	t.Parallel()
	dirs, err := filepath.Glob(filepath.Join("../..", root, "*"))
	if err != nil || len(dirs) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			u := newUser(t)
			u.dir, u.env, u.flags = dir, []string{"LC_ALL=C.UTF-8"}, []string{"hosts", "--json"}
			setup := readJSON[struct {
				InRepo   bool `json:"in_repo"`
				Tolerant bool
			}](t, dir, "case.json")
			if setup.InRepo {
				u.flags = append(u.flags, "--ansible-config", "auto")
			}
			if setup.Tolerant {
				u.flags = append(u.flags, "--skip-bad-sources")
			}
			test(t, u, readJSON[Expected](t, dir, "expected.json"))
		})
	}
}

func readJSON[T any](t *testing.T, dir, name string) (v T) {
	data, err := os.ReadFile(filepath.Join(dir, name))
	check(t, err)
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	check(t, dec.Decode(&v))
	return v
}

func equalJSON(t *testing.T, what string, got, want any) {
	t.Helper()
	a, err := json.Marshal(got)
	check(t, err)
	b, err := json.Marshal(want)
	check(t, err)
	equal(t, what, string(a), string(b))
}

// describe runs hosts, whose status has to say whether any host has an error.
func (u *user) describe(args ...string) (hosts []described, names []string) {
	u.t.Helper()
	p := u.command(args...).start()
	_ = p.cmd.Wait()
	status, names := exitOK, []string{}
	hosts = decodeLines[described](p)
	for _, h := range hosts {
		if names = append(names, h.Host); h.Error != nil {
			status = exitFailed
		}
		equal(u.t, h.Host+" has a connection", h.Connection != nil, h.Error == nil)
	}
	p.exits(status)
	return hosts, names
}

func TestHostsAgreesWithAnsibleOnInventories(t *testing.T) {
	type expected struct {
		Source           string
		Error            bool
		Hosts            map[string]map[string]any
		Groups, Patterns map[string][]string
		Order            []string
		PatternErrors    []string `json:"pattern_errors"`
	}
	eachCase(t, "inventory/testdata/conformance/inventory", func(t *testing.T, u *user, want expected) {
		if readJSON[struct{ Via string }](t, u.dir, "case.json").Via == "script" {
			check(t, os.CopyFS(u.home, os.DirFS(u.dir)))
			check(t, os.Chmod(u.write("script", "#!/bin/sh\nexec cat ~/"+want.Source+"\n"), 0o700))
			u.dir, want.Source = u.home, "script"
		}
		u.flags = append(u.flags, "-F", "none", "-i", want.Source)
		if want.Error {
			p := u.run(exitUsage)
			equal(t, "stdout", p.stdout.String(), "")
			matches(t, p.stderr.String(), `^inhaul: \S+:\d+: `)
			return
		}
		hosts, names := u.describe()
		equalJSON(t, "order", names, want.Order)
		for _, h := range hosts {
			equalJSON(t, "variables of "+h.Host, h.Vars, want.Hosts[h.Host])
			groups := slices.DeleteFunc(slices.Sorted(maps.Keys(want.Groups)), func(g string) bool { return !slices.Contains(want.Groups[g], h.Host) })
			equalJSON(t, "groups of "+h.Host, h.Groups, groups)
		}
		for pattern, selected := range want.Patterns {
			_, names := u.describe("-l", pattern)
			equalJSON(t, "pattern "+pattern, names, selected)
		}
		for _, pattern := range want.PatternErrors {
			u.run(exitUsage, "-l", pattern)
		}
	})
}

func TestHostsAgreesWithAnsibleOnConnections(t *testing.T) {
	type expected struct {
		Source string
		Hosts  map[string]map[string]any
	}
	eachCase(t, "inventory/testdata/conformance/connection", func(t *testing.T, u *user, want expected) {
		target := cmp.Or(readJSON[struct{ Target string }](t, u.dir, "case.json").Target, "all")
		hosts, _ := u.describe("-F", "none", "-i", want.Source, "-l", target)
		got := map[string]map[string]any{}
		for _, h := range hosts {
			if got[h.Host] = h.Connection; h.Error != nil {
				got[h.Host] = map[string]any{"error": true}
			}
		}
		equalJSON(t, "connections", got, want.Hosts)
	})
}

func TestHostsAgreesWithSSHOnConfigs(t *testing.T) {
	eachCase(t, "internal/openssh/sshconfig/testdata/conformance", func(t *testing.T, u *user, want map[string]map[string]any) {
		check(t, os.CopyFS(filepath.Join(u.home, ".ssh"), os.DirFS(u.dir)))
		hosts, _ := u.describe("-F", "~/.ssh/config", "-w", strings.Join(slices.Collect(maps.Keys(want)), ","))
		equal(t, "hosts", len(hosts), len(want))
		for _, h := range hosts {
			equal(t, h.Host+" fails", h.Error != nil, want[h.Host]["error"] != nil)
			for theirs, ours := range map[string]string{
				"hostname": "address", "port": "port", "user": "user",
				"identityfile": "identityfile", "proxycommand": "proxycommand", "proxyjump": "proxyjump",
			} {
				if value, asked := want[h.Host][theirs]; asked {
					equalJSON(t, h.Host+"'s "+ours, h.Connection[ours], value)
				}
			}
		}
	})
}
