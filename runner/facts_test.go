package runner_test

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport/memtransport"
)

// A cannedRunner answers every command with its stdout.
type cannedRunner struct {
	runner.Runner
	stdout string
}

func (c cannedRunner) Run(context.Context, inventory.Host, runner.Command) (runner.Result, error) {
	return runner.Result{Stdout: []byte(c.stdout)}, nil
}

// probeSays returns what facts.sh prints for a probe that succeeds with text.
func probeSays(name, subject, text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		out.WriteString(name + " = " + strings.TrimSuffix(line, "\n") + "\n")
	}
	return name + " begin " + subject + "\n" + out.String() + name + " end 0\n"
}

type factsSample struct {
	fact         runner.Fact
	stdout, want string
}

// factsSamples has forms that the lab's hosts do not print.
func factsSamples() []factsSample {
	sample := func(fact runner.Fact, text, want string) factsSample {
		return factsSample{fact, probeSays(string(fact), "", text), want}
	}
	mounts := probeSays("mounts", "", "")
	return []factsSample{
		sample("os", "# ID=no\nID='rocky'\nID_LIKE=\"rhel fedora\"\nVERSION_ID=9.4\nPRETTY_NAME=\"A \\\"B\\\" \\$\"",
			`{"os":{"id":"rocky","like":["rhel","fedora"],"version":"9.4","name":"A \"B\" $"}}`),
		sample("os", "ProductName:\t\tmacOS\nProductVersion:\t\t14.5", `{"os":{"id":"macos","version":"14.5","name":"macOS 14.5"}}`),
		sample("cpu", "count: 4", `{"cpu":{"count":4}}`),
		sample("memory", "MemTotal: 4096", `{"memory":{"total":4096,"available":0,"swap_total":0,"swap_free":0}}`),
		sample("memory", "MemTotal: 4 kB\nMemFree: 3 kB\nSwapTotal: 2 kB\nSwapFree: 1 kB", `{"memory":{"total":4096,"available":3072,"swap_total":2048,"swap_free":1024}}`),
		sample("memory", "MemTotal: 18446744073709551615 kB",
			`{"problems":[{"fact":"memory","stuck":false,"message":"memory: the answer cannot be read: MemTotal: 18446744073709551615 kB"}]}`),
		sample("uptime", "90.25 7.00", `{"uptime_ns":90250000000}`),
		sample("addresses", "7: tun0    inet 192.0.2.6 peer 192.0.2.5/32 scope global tun0",
			`{"addresses":[{"interface":"tun0","prefix":"192.0.2.6/32"}]}`),
		sample("addresses", "en0: flags=8863<UP> mtu 1500\n\tinet6 fe80::1%en0 prefixlen 64 scopeid 0x4\n\tinet 192.0.2.7 netmask 0xffffff00 broadcast 192.0.2.255",
			`{"addresses":[{"interface":"en0","prefix":"fe80::1/64"},{"interface":"en0","prefix":"192.0.2.7/24"}]}`),
		{"mounts", mounts + probeSays("mount:1", "listed /dev/disk1 on /Volumes/My Disk (apfs, local, read-only)", "Filesystem\n/dev/disk1 10 11 -1 110% /Volumes/My Disk"),
			`{"mounts":[{"point":"/Volumes/My Disk","source":"/dev/disk1","type":"apfs","read_only":true,"size":10240,"used":11264,"available":0}]}`},
		{"mounts", mounts + probeSays("mount:1", "listed /dev/sd0a on / type ffs (local)", "/dev/sd0a 3 2 1 67% /"),
			`{"mounts":[{"point":"/","source":"/dev/sd0a","type":"ffs","read_only":false,"size":3072,"used":2048,"available":1024}]}`},
		{"kernel", "kernel begin\nkernel = \x1b[2Jno uname\nkernel end 127\n",
			`{"problems":[{"fact":"kernel","stuck":false,"message":"kernel: the probe failed: \\x1b[2Jno uname"}]}`},
		{"uptime", "uptime begin\nuptime = 5\nuptime end 0", `{"problems":[{"fact":"uptime","stuck":false,"message":"uptime: the probe did not finish"}]}`},
	}
}

func TestFactsOfOtherSystems(t *testing.T) {
	for _, c := range factsSamples() {
		facts, err := runner.GatherFacts(t.Context(), cannedRunner{stdout: c.stdout}, inventory.Host{}, runner.WithFacts(c.fact))
		if got, _ := json.Marshal(facts); err != nil || string(got) != c.want {
			t.Errorf("%sgot  %s, %v\nwant %s", c.stdout, got, err, c.want)
		}
	}
}

func TestFactsOnAFake(t *testing.T) {
	onFleet(t, func(t *testing.T, fleet *memtransport.Fleet, r runner.Runner) {
		gather := func(opts runner.FactsOption, steps ...memtransport.Step) (runner.Facts, error) {
			fleet.On("*", "*gather_facts*", steps...)
			return runner.GatherFacts(t.Context(), r, inventory.Host{Name: "web1"}, opts)
		}
		facts, err := gather(runner.WithFacts("cpu", "os", "cpu"), memtransport.Reply(`{"os": {"id": "debian"}}`))
		if calls := fleet.Calls(); err != nil || facts.OS.ID != "debian" || len(calls) != 1 || !strings.HasSuffix(calls[0].Command.String(), "; gather_facts os cpu") {
			t.Errorf("got %+v, %v, after %+v", facts, err, calls)
		}

		two, half := runner.WithFacts("cpu", "uptime"), memtransport.Reply("cpu begin\n"+probeSays("uptime", "", "5"))
		start := time.Now()
		facts, err = gather(two, half, memtransport.Hang())
		want := runner.Facts{Uptime: 5 * time.Second, Problems: []runner.FactProblem{{Fact: "cpu", Stuck: true, Message: "cpu: no answer within 5s"}}}
		if err != nil || !reflect.DeepEqual(facts, want) {
			t.Errorf("got %+v, %v", facts, err)
		}
		wantElapsed(t, start, 5*time.Second)

		facts, err = gather(two, half, memtransport.GoSilent(), memtransport.Hang())
		wantError(t, err, "idle/command/unknown")
		if facts.Uptime != 5*time.Second || facts.Problems[0].Stuck {
			t.Errorf("a silent link gives %+v", facts)
		}
		_, err = gather(two, memtransport.Hang())
		wantError(t, err, "idle/command/stopped")
		_, err = gather(two, memtransport.Reply("% Invalid input\n"))
		wantError(t, err, "protocol/command/exited", "web1: facts", "% Invalid input")
		_, err = gather(two, memtransport.Reply(`{"distro": 1}`))
		wantError(t, err, "protocol/command/exited", "distro")
		_, err = gather(two, half, memtransport.Reply(strings.Repeat("x", 9<<20)))
		wantError(t, err, "protocol/command/exited", "too long")
		_, err = gather(runner.WithFacts("disks; reboot"))
		wantError(t, err, "config//not-started", `"disks; reboot"`, "mounts")
		_, err = gather(runner.WithProbeTimeout(-1))
		wantError(t, err, "config//not-started", "negative")
	})
}

func FuzzFacts(f *testing.F) {
	for _, c := range factsSamples() {
		f.Add(c.stdout)
	}
	f.Add(`{"problems":[{"message":"\u001b"}],"addresses":[{"prefix":"::1/128"}]}`)
	f.Add("mounts begin\nmount:1 begin table a /b\\040c ext4 ro\nmount:1 = blocks 1 2 3 4\nmount:1 end 0\n")
	f.Fuzz(func(t *testing.T, stdout string) {
		facts, err := runner.GatherFacts(t.Context(), cannedRunner{stdout: stdout}, inventory.Host{})
		all := []string{fmt.Sprint(err)}
		for _, p := range facts.Problems {
			all = append(all, p.Message)
		}
		messages := strings.Join(all, " ")
		if _, err := json.Marshal(facts); err != nil || strings.ContainsFunc(messages, unicode.IsControl) {
			t.Errorf("%v; %q", err, messages)
		}
	})
}
