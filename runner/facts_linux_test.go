package runner_test

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/runner"
)

func mountsAt(facts runner.Facts, point string) []runner.MountFact {
	return slices.DeleteFunc(slices.Clone(facts.Mounts), func(m runner.MountFact) bool { return m.Point != point })
}

func TestFactsOfARealHost(t *testing.T) {
	t.Parallel()
	const odd = "/tmp/a 1\\040%s$(id)\n*\n"
	for name, o := range map[string]lab.Options{
		"dash and ip":        {},
		"bash and net-tools": {BinSh: lab.Bash, Hide: []string{"ip"}},
		"busybox":            {BinSh: lab.Ash, Hide: []string{"ip", "getconf"}, Files: busyboxTools("ifconfig", "stat", "sed", "uname")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			lab.Need(t, "ip", "ifconfig", "busybox")
			s := lab.Start(t, o)
			s.MustRun(t, `set -e; printf 'ID=test\nVERSION_ID="1.0"\nPRETTY_NAME="Test OS"\n' >/tmp/release; mount --bind /tmp/release /etc/os-release
				mkdir '`+odd+`'; mount -t tmpfs -o size=2m hidden '`+odd+`'; mount -t tmpfs -o size=1m 'my disk' '`+odd+`'
				head -c 262144 /dev/zero >'`+odd+`/file'; mount -o remount,ro '`+odd+`'`)
			facts, err := runner.GatherFacts(t.Context(), sshClient(t, s.KnownHosts(t)), s.Host("web1"), runner.WithProbeTimeout(patience))
			if err != nil {
				t.Fatal(err)
			}
			for _, p := range facts.Problems {
				if p.Mount == "" || p.Stuck { // the machine may have mounts that this account cannot reach
					t.Error(p.Message)
				}
			}
			var info syscall.Sysinfo_t
			if err := syscall.Sysinfo(&info); err != nil {
				t.Fatal(err)
			}
			k := facts.Kernel
			for _, c := range [][2]any{
				{facts.OS, runner.OSFacts{ID: "test", Version: "1.0", Name: "Test OS"}},
				{fmt.Sprintln(k.Name, k.Hostname, k.Release, k.Machine), s.MustRun(t, "uname -snrm")},
				{fmt.Sprintln(facts.CPU.Count), s.MustRun(t, "grep -c ^processor /proc/cpuinfo")},
				{fmt.Sprintln(facts.Memory.Total >> 10), s.MustRun(t, "awk '/^MemTotal/ { print $2 }' /proc/meminfo")},
				{mountsAt(facts, odd), []runner.MountFact{{Point: odd, Source: "my disk", Type: "tmpfs", ReadOnly: true, Size: 1 << 20, Used: 256 << 10, Available: 768 << 10}}},
				{mountsAt(facts, "/proc"), []runner.MountFact{}},
			} {
				if fmt.Sprint(c[0]) != fmt.Sprint(c[1]) {
					t.Errorf("got %+v, want %+v", c[0], c[1])
				}
			}
			if facts.Memory.Available == 0 || facts.Uptime <= 0 || facts.Uptime > time.Duration(info.Uptime+2)*time.Second ||
				!slices.Contains(facts.Addresses, runner.AddressFact{Interface: "lo", Prefix: netip.MustParsePrefix("127.0.0.1/8")}) {
				t.Errorf("got %+v", facts)
			}
		})
	}
}

func TestFactsFromASysctlThatAlwaysSucceeds(t *testing.T) {
	t.Parallel()
	const openBSD = `#!/bin/sh
case $2 in
hw.physmem) echo 1073741824 ;;
hw.model) echo Octeon ;;
kern.boottime) echo $(($(date +%s) - 3600)) ;;
*) echo "sysctl: second level name in $2 is invalid" >&2 ;;
esac
`
	s := newSite(t, lab.Options{Processes: lab.PsOnly, Files: map[string]string{"/usr/local/bin/sysctl": openBSD}})
	facts, err := runner.GatherFacts(t.Context(), s, s.host, runner.WithFacts(runner.FactCPU, runner.FactMemory, runner.FactUptime), runner.WithProbeTimeout(patience))
	if err != nil || facts.Problems != nil || facts.CPU.Model != "Octeon" || facts.Memory.Total != 1<<30 || facts.Uptime.Truncate(time.Hour) != time.Hour {
		t.Errorf("got %+v, %v", facts, err)
	}
}

func busyboxTools(names ...string) map[string]string {
	files := map[string]string{}
	for _, name := range names {
		files["/usr/local/bin/"+name] = "#!/bin/sh\nexec busybox " + name + " \"$@\"\n"
	}
	return files
}

func TestFactsMeetADeadMount(t *testing.T) {
	t.Parallel()
	lab.Need(t, "sshfs")
	if _, err := os.Stat("/dev/fuse"); err != nil {
		lab.Check(t, errors.Join(lab.ErrUnavailable, err))
	}
	s := lab.Start(t, lab.Options{Files: map[string]string{"/tmp/server": "#!/bin/sh\necho $$ >/tmp/server.pid\nexec /usr/lib/openssh/sftp-server\n"}})
	s.MustRun(t, `set -e; [ -e /dev/fuse ] || mknod /dev/fuse c 10 229
		mkdir /tmp/dead /tmp/later
		sshfs -o ssh_command=/tmp/server,allow_other nowhere:/usr /tmp/dead >/dev/null 2>&1
		mount -t tmpfs -o size=1m none /tmp/later
		kill -STOP "$(cat /tmp/server.pid)"`)
	defer s.MustRun(t, `kill -KILL "$(cat /tmp/server.pid)"`) // which frees what is stuck
	r, host := sshClient(t, s.KnownHosts(t)), s.Host("web1")

	facts, err := runner.GatherFacts(t.Context(), r, host, runner.WithFacts(runner.FactKernel), runner.WithProbeTimeout(patience))
	if err != nil || facts.Kernel.Name != "Linux" || facts.Problems != nil || facts.Mounts != nil {
		t.Errorf("the kernel alone gives %+v, %v", facts, err)
	}

	facts, err = runner.GatherFacts(t.Context(), r, host, runner.WithProbeTimeout(3*time.Second))
	stuck := slices.DeleteFunc(facts.Problems, func(p runner.FactProblem) bool { return !p.Stuck })
	if err != nil || len(stuck) != 1 || stuck[0].Message != "mounts /tmp/dead: no answer within 3s" || stuck[0].Mount != "/tmp/dead" {
		t.Fatalf("got %+v, %v", stuck, err)
	}
	if facts.OS.ID == "" || facts.CPU.Count == 0 || facts.Memory.Total == 0 || facts.Uptime == 0 || len(facts.Addresses) == 0 ||
		mountsAt(facts, "/tmp/later")[0].Size != 1<<20 || mountsAt(facts, "/tmp/dead")[0].Type != "fuse.sshfs" {
		t.Errorf("got %+v", facts)
	}
	processes, err := s.Processes()
	var left []int
	for _, p := range processes {
		if p.Name == "stat" || strings.HasSuffix(p.Command(), "uptime sh") {
			left = append(left, p.PID)
		}
	}
	if err != nil || len(left) != 1 || !slices.Equal(left, stuck[0].Survivors) {
		t.Errorf("the survivors are %v, but the host has %v, %v", stuck[0].Survivors, processes, err)
	}
}
