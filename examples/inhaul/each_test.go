//go:build linux

package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

func TestWavesStopAtTheThreshold(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{})
	u := loginTo(t, s, "unused")
	// One that failed at once could stop the run before the other host of its wave had begun.
	down := func(name string) string { return name + ` ansible_ssh_common_args='-o ProxyCommand="sleep 1"'` + "\n" }
	u.write("hosts", hostLine("h1", s.Addr())+down("h2")+hostLine("h3", s.Addr())+down("h4")+hostLine("h[5:7]", s.Addr()))
	for flags, want := range map[string]string{
		"--waves 1,2":                    "ok unreachable ok unreachable ok ok ok",
		"--waves 1,2 --max-failures 0":   "ok unreachable ok skipped skipped skipped skipped",
		"--waves 1,30% --max-failures 1": "ok unreachable ok unreachable ok skipped skipped",
		"-f 1 --max-failures 0":          "ok unreachable skipped skipped skipped skipped skipped",
	} {
		hosts := u.run(exitFailed, append(strings.Fields(flags), "ping", "--json")...).byHost(7)
		var got []string
		for i := 1; i <= 7; i++ {
			kind, _, _ := strings.Cut(hosts[fmt.Sprint("h", i)].outcome(), "/")
			got = append(got, kind)
		}
		equal(t, flags, strings.Join(got, " "), want)
	}
	matches(t, u.run(exitFailed, "ping", "-f", "1", "--max-failures", "0").stderr.String(),
		`^inhaul: h2: .*\n7 hosts in .*: 1 ok, 1 failed, 5 skipped\n +5 skipped \(--max-failures\): h\[3-7\]\n +1 unreachable: h2\n$`)
}

func TestAJournalResumesAKilledRun(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{})
	u := loginTo(t, s, "h[1:3]")
	u.flags = append(u.flags, "run", "-f", "1", "--journal", "journal")
	const command = `echo >>runs; n=$(wc -l <runs); [ $n != 2 ] || sleep 600; printf 'run %s\377' $n`
	p := u.command("--", command).start()
	s.WaitProcess(t, "sleep 600")
	check(t, p.cmd.Process.Kill())
	p.exits(-1)

	summarize := func(l line) string { return fmt.Sprintf("%s %q resumed=%v", l.outcome(), l.StdoutBase64, l.Resumed) }
	hosts := u.run(exitFailed, "--json", "--", command).byHost(3)
	equal(t, "finished", summarize(hosts["h1"]), `ok "run 1\xff" resumed=true`)
	equal(t, "in flight", summarize(hosts["h2"]), `lost/command/unknown "" resumed=true`)
	equal(t, "not begun", summarize(hosts["h3"]), `ok "run 3\xff" resumed=false`)

	u.run(exitOK, "--rerun", "-l", "h2", "--", command)
	p = u.run(exitOK, "--", command)
	equal(t, "replayed", p.stdout.String(), "h1: run 1\\xff\nh2: run 4\\xff\nh3: run 3\\xff\n")
	matches(t, p.stderr.String(), `3 ok \(3 from the journal\)`)

	for _, other := range [][]string{{"--", "true"}, {"-b", "--", command}, {"--env", "A=1", "--", command}, {"--stdin", "hosts", "--", command}} {
		matches(t, u.run(exitUsage, other...).stderr.String(), "different work")
	}
}
