package lab_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

// misbehave returns a copy of this binary that runs one case of TestMisbehave.
func misbehave(t *testing.T, name string, env ...string) *exec.Cmd {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux")
	}
	cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^TestMisbehave$")
	cmd.Env = append(append(os.Environ(), "MISBEHAVE="+name, "TMPDIR="+t.TempDir(), "GORACE=atexit_sleep_ms=0"), env...)
	return cmd
}

func TestMisbehave(t *testing.T) {
	switch os.Getenv("MISBEHAVE") {
	case "goroutine":
		go time.Sleep(time.Hour)
	case "descriptor":
		_, err := syscall.Open("/dev/zero", syscall.O_RDONLY, 0)
		must(t, err)
	case "child":
		must(t, exec.Command("true").Start())
	case "missing":
		lab.Need(t, "no-such-program")
	case "isolated failure":
		if lab.Isolate(t, lab.Isolation{}) {
			t.Error("failed inside")
		}
	case "isolated skip":
		if lab.Isolate(t, lab.Isolation{}) {
			t.Skip("skipped inside")
		}
	case "server":
		s := lab.Start(t, lab.Options{})
		s.MustRun(t, "setsid sleep 100 >/dev/null 2>&1 &")
		fmt.Println("root", s.Path("/"))
		time.Sleep(patience)
	}
}

func TestVerdicts(t *testing.T) {
	for _, c := range []struct {
		name, ci string
		passes   bool
		want     string
	}{
		{"goroutine", "", false, "time.Sleep"},
		{"descriptor", "", false, "-> /dev/zero"},
		{"child", "", false, "Z (true)"},
		{"missing", "", true, "--- SKIP"},
		{"missing", "true", false, "no-such-program"},
		{"isolated failure", os.Getenv("CI"), false, "failed inside"},
		{"isolated skip", os.Getenv("CI"), true, "\n--- SKIP"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			out, err := misbehave(t, c.name, "CI="+c.ci).CombinedOutput()
			if err == nil && strings.Contains(string(out), "isolation needs root") {
				t.Skip("isolation needs root or user namespaces")
			}
			equal(t, "passes", err == nil, c.passes)
			contains(t, string(out), c.want)
		})
	}
}

func TestServerDiesWithItsProgram(t *testing.T) {
	lab.Start(t, lab.Options{})
	cmd := misbehave(t, "server")
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	var root string
	for lines, found := bufio.NewScanner(stdout), false; !found && lines.Scan(); {
		root, found = strings.CutPrefix(lines.Text(), "root ")
	}
	// The host's own /proc stays readable through a descriptor.
	proc, err := os.OpenRoot(root + "proc")
	must(t, err)
	defer proc.Close()
	alive := func() (n int) {
		for pid := 1; pid < 100; pid++ {
			if _, err := proc.Readlink(fmt.Sprint(pid, "/exe")); err == nil {
				n++
			}
		}
		return n
	}
	lab.Eventually(t, "process 1, its keeper, sshd and sleep run", func() bool { return alive() == 4 })
	must(t, cmd.Process.Kill())
	lab.Eventually(t, "they are all gone", func() bool { return alive() == 0 })
}
