//go:build linux

package main

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

func content(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return string(data)
}

func TestPutAndGet(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{Sudo: lab.SudoNoPassword})

	t.Run("a tree, there and back", func(t *testing.T) {
		u := loginTo(t, s, "a[1:2]")
		u.write("site/index", "one")
		u.write("site/sub/$(name) x", "two")
		equal(t, "first", u.run(exitOK, "put", "site", "~/", "-l", "a1").stdout.String(), "a1: changed: 2 files, 6 B\n")
		equal(t, "uploaded", content(t, s.Home(), "site/sub/$(name) x"), "two")
		equal(t, "second", u.run(exitOK, "put", "site", "--output", "fold", "site").stdout.String(), "a[1-2] (2): unchanged\n")

		p := u.run(exitOK, "get", "--json", "site", "fetched")
		matches(t, p.stdout.String(), `"changed":true,"files":2,"unchanged":0,"bytes":6,"resumed_bytes":0,"verified":true`)
		u.run(exitOK, "get", "~/site/index", "~/fetched")
		for host := range p.byHost(2) {
			equal(t, "a tree", content(t, u.home, "fetched", host, "site/sub/$(name) x"), "two")
			equal(t, "a file", content(t, u.home, "fetched", host, "index"), "one")
		}
	})
	t.Run("as root, with a mode", func(t *testing.T) {
		u := loginTo(t, s, "a")
		u.write("conf", "secret")
		u.flags = append(u.flags, "--json")
		equal(t, "denied", u.run(exitFailed, "put", "--parents", "conf", "/root/new/conf").only().Error.Kind, "file")
		equal(t, "changed", u.run(exitOK, "put", "-b", "--parents", "--mode", "640", "conf", "/root/new/conf").only().Changed, true)
		equal(t, "stat", s.MustRun(t, "stat -c '%U %a' /root/new/conf"), "root 640\n")
	})
	t.Run("a mirror of several sources, tried and then made", func(t *testing.T) {
		u := loginTo(t, s, "a")
		u.write("conf/app.ini", "port = 2\n")
		u.write("conf/app.log", "local")
		u.write("VERSION", "2")
		s.MustRun(t, "mkdir -p /tmp/m/conf && cd /tmp/m/conf && echo 'port = 1' >app.ini && chmod 600 app.ini && touch old host.log")
		args := strings.Fields("put -b --delete --exclude *.log --backup --keep-mode --sync --owner other --group other conf VERSION /tmp/m")
		changes := func(more ...string) string {
			return fmt.Sprint(decodeLines[struct{ Changes []change }](u.run(exitOK, append(append(args, "--json"), more...)...)))
		}
		const want = "[{[{conf/app.ini update } {conf/old delete } {VERSION create }]}]"
		equal(t, "dry run", changes("--dry-run"), want)
		matches(t, u.run(exitOK, append(args, "--dry-run", "--diff")...).stdout.String(), `a: would change: 2 files\na: update conf/app.ini\n(?s:.*)a: -port = 1\na: \+port = 2\n`)
		matches(t, u.run(exitFailed, append(args, "--validate", "grep -q 3 %s")...).stderr.String(), "app.ini: the validation command rejected it")
		equal(t, "real run", changes("--validate", "grep -q 2 %s"), want)
		equal(t, "again", changes(), "[{[]}]")
		equal(t, "another owner", changes("--dry-run", "--owner", "lab"), "[{[{conf/app.ini attributes } {VERSION attributes }]}]")
		equal(t, "the host", s.MustRun(t, "cd /tmp/m/conf; stat -c '%U:%G %a' app.ini; ls"), "other:other 600\napp.ini\napp.ini~\nhost.log\nold~\n")

		u.write("out/a/conf/stale", "")
		u.run(exitOK, "get", "-b", "--delete", "--exclude", "*~", "/tmp/m/conf", "/tmp/m/VERSION", "out")
		fetched, err := filepath.Glob(u.home + "/out/a/*/*")
		check(t, err)
		equal(t, "fetched", strings.ReplaceAll(fmt.Sprint(fetched), u.home+"/out/a/conf/", ""), "[app.ini host.log]")
		matches(t, u.run(exitFailed, "put", "--delete", "--exclude", "*", "conf", "/tmp/m/conf").stderr.String(), `\(--delete-anyway\)`)
		matches(t, u.run(exitUsage, "put", "conf", "out/a/conf", "/tmp/m").stderr.String(), "would both become")
		matches(t, u.run(exitFailed, "put", "VERSION", "~other/x").stderr.String(), `taken literally(?s:.*)"~" is not expanded`)
	})
	t.Run("what is missing or too large is named", func(t *testing.T) {
		u := loginTo(t, s, "a")
		for typed, want := range map[string]string{
			"get no-such out":                   "no-such",
			"get --max-bytes 5 /etc/passwd out": `size limit.*\(--max-bytes\)`,
			"put hosts no/such/dir/x":           `\(--parents\)`,
		} {
			l := u.run(exitFailed, strings.Fields(typed+" --json")...).only()
			matches(t, l.Error.Kind+" "+l.Error.Message, "^file .*"+want)
		}
	})
	t.Run("a link out of the tree needs a flag", func(t *testing.T) {
		u := loginTo(t, s, "a")
		s.MustRun(t, "mkdir /tmp/linked && ln -s ../elsewhere /tmp/linked/out")
		matches(t, u.run(exitFailed, "get", "/tmp/linked", "out").stderr.String(), `leads out of the tree \(--any-links\)`)
		u.run(exitOK, "get", "--any-links", "/tmp/linked", "out")
		target, err := os.Readlink(filepath.Join(u.home, "out/a/linked/out"))
		check(t, err)
		equal(t, "the link", target, "../elsewhere")
	})
	t.Run("a host's name stays inside the directory", func(t *testing.T) {
		for _, name := range []string{"..", "../escape", "."} {
			u := loginTo(t, s, name)
			equal(t, name, u.run(exitFailed, "get", "--json", "/etc/passwd", "out").only().Error.Kind, "config")
		}
	})
	t.Run("a journal refuses another version", func(t *testing.T) {
		u := loginTo(t, s, "a")
		u.flags = append(u.flags, "put", "--json", "--journal", "journal", u.write("release", "1"), "release")
		u.run(exitOK)
		l := u.run(exitOK).only()
		equal(t, "resumed, changed", fmt.Sprint(l.Resumed, l.Changed), "true true")
		u.write("release", "22")
		matches(t, u.run(exitUsage).stderr.String(), "different work")
	})
	t.Run("a bar on a terminal", func(t *testing.T) {
		link := lab.StartProxy(t, s.Addr())
		u := loginTo(t, s, "unused")
		u.write(".ssh/known_hosts", s.KnownHostsLines(link.Addr()))
		u.write("hosts", hostLine("far", link.Addr()))
		data := make([]byte, 4<<20)
		_, _ = rand.Read(data)
		u.write("large", string(data))
		for _, args := range [][]string{{"put", "large", "large"}, {"get", "large", "out"}} {
			link.SetBandwidth(1 << 20)
			term := u.onTerminal(100, args...)
			term.written.await(t, `far +transfer +\d+s  \[#+-+\] +\d+% of 4\.0 MiB, .*B/s`)
			link.SetBandwidth(0)
			equal(t, "screen", term.finalScreen(exitOK), "far: changed: 1 file, 4.0 MiB\n")
		}
		equal(t, "the same bytes", content(t, u.home, "out/far/large") == string(data), true)
	})
}
