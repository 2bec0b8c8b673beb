package upgrade_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/transport"
)

const root = "../../.."

func TestMain(m *testing.M) { lab.Main(m) }

// run runs a program in dir, and fails the test if that fails.
func run(t *testing.T, dir, program string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
}

// releaseSource returns a directory that has the source of the release.
func releaseSource(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile(root + "/api/RELEASE")
	lab.Check(t, err)
	commit, dir := strings.TrimSpace(string(text)), t.TempDir()
	if out, err := exec.Command("git", "-C", root, "archive", "-o", filepath.Join(dir, "source.tar"), commit).CombinedOutput(); err != nil {
		lab.Check(t, fmt.Errorf("%w: the release, commit %s, is not in this checkout: %w: %s", lab.ErrUnavailable, commit, err, out))
	}
	run(t, dir, "tar", "-xf", "source.tar")
	return dir
}

// A tool is one build of the inhaul tool, and the flags that make it reach the server.
type tool struct {
	program, home string
	flags         []string
}

// buildTool builds the tool in source. Its hosts web-a, web-b and web-c are all the server.
func buildTool(t *testing.T, source string, s *lab.Server) tool {
	t.Helper()
	home, host := t.TempDir(), s.Host("a")
	program, hosts := filepath.Join(home, "inhaul"), filepath.Join(home, "hosts.ini")
	run(t, source, "go", "build", "-trimpath", "-buildvcs=false", "-o", program, "./examples/inhaul")
	ini := fmt.Sprintf("[lab]\nweb-[a:c] ansible_host=%s ansible_port=%d\n", host.Address, host.Port)
	lab.Check(t, os.WriteFile(hosts, []byte(ini), 0o600))
	return tool{program, home, []string{"--json", "-F", "none", "-i", hosts, "-u", host.User, "--key", host.KeyFile, "--known-hosts", s.KnownHosts(t)}}
}

// command returns a call of the tool. words are split at spaces, and text is the remote command.
func (tl tool) command(t *testing.T, words string, text ...string) *exec.Cmd {
	args := slices.Concat(strings.Fields(words), tl.flags)
	if len(text) > 0 {
		args = slices.Concat(args, []string{"--"}, text)
	}
	cmd := exec.CommandContext(t.Context(), tl.program, args...)
	cmd.Env, cmd.Stderr = []string{"HOME=" + tl.home}, t.Output()
	return cmd
}

// A result is the tool's JSON for one host.
type result struct {
	Host, Stdout string
	OK, Resumed  bool
	ExitCode     int `json:"exit_code"`
	Error        *transport.Error
	Job          transport.JobStatus
}

// results calls the tool, and returns what it says of each host, by name.
func (tl tool) results(t *testing.T, words string, text ...string) map[string]result {
	t.Helper()
	out, err := tl.command(t, words, text...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 { // 1 is for a host that failed
		lab.Check(t, err)
	}
	results := map[string]result{}
	for line := range bytes.Lines(out) {
		var res result
		lab.Check(t, json.Unmarshal(line, &res))
		results[res.Host] = res
	}
	return results
}

// job calls one of the tool's job commands on one host.
func (tl tool) job(t *testing.T, words string, text ...string) result {
	t.Helper()
	return tl.results(t, "job "+words+" -l web-a", text...)["web-a"]
}

func TestUpgrade(t *testing.T) {
	s := lab.Start(t, lab.Options{})
	released, current := buildTool(t, releaseSource(t), s), buildTool(t, root, s)

	t.Run("a running job is found, read and stopped", func(t *testing.T) {
		const text = "echo begun; (setsid sleep 1001 &); trap '' TERM; sleep 1002"
		started := released.job(t, "start --id long --grace 1s", text)
		s.WaitProcess(t, "sleep 1001")
		s.WaitProcess(t, "sleep 1002")

		found := current.job(t, "start --id long --grace 1s", text)
		if !started.Job.Created || !found.OK || found.Job.Created || found.Job.State != transport.JobRunning || found.Job.Instance != started.Job.Instance {
			t.Fatalf("the job was started as %+v, and found as %+v", started, found)
		}
		if res := current.job(t, "logs --id long"); !res.OK || res.Stdout != "begun\n" {
			t.Errorf("logs gave %+v", res)
		}
		if res := current.job(t, "stop --id long"); res.Job.State != transport.JobStopped || res.Job.Effect != transport.Stopped {
			t.Errorf("stop gave %+v", res)
		}
		if left := slices.Concat(s.Find(t, "sleep 1001"), s.Find(t, "sleep 1002")); len(left) > 0 {
			t.Errorf("still running: %v", left)
		}
		current.job(t, "rm --id long")
		if res := current.job(t, "status --id long"); res.Job.State != transport.JobAbsent {
			t.Errorf("after its removal the job is %+v", res)
		}
		s.WaitNoProcesses(t)
	})

	t.Run("a running job is followed to its end", func(t *testing.T) {
		released.job(t, "start --id short", "echo begun; until [ -e go ]; do sleep 0.1; done; echo ended; exit 7")
		if res := current.job(t, "status --id short"); res.Job.State != transport.JobRunning {
			t.Fatalf("status gave %+v", res)
		}
		s.MustRun(t, "touch /home/lab/go")
		if res := current.job(t, "wait --id short"); res.ExitCode != 7 || res.Stdout != "begun\nended\n" {
			t.Errorf("wait gave %+v", res)
		}
	})

	t.Run("a journal resumes", func(t *testing.T) {
		// The first host finishes, and the tool is killed while the second runs.
		const text = `echo >>ran; n=$(wc -l <ran); [ "$n" != 2 ] || sleep 1003; echo "run $n"`
		words := "run -f 1 --journal " + filepath.Join(released.home, "journal")
		killed := released.command(t, words, text)
		lab.Check(t, killed.Start())
		s.WaitProcess(t, "sleep 1003")
		lab.Check(t, killed.Process.Kill())
		_ = killed.Wait() // It reports the kill.

		results := current.results(t, words, text)
		if res := results["web-a"]; !res.OK || !res.Resumed || res.Stdout != "run 1\n" {
			t.Errorf("the host that had finished gave %+v", res)
		}
		if e := results["web-b"].Error; e == nil || e.Kind != transport.ErrLost || e.Effect != transport.Unknown {
			t.Errorf("the host that was in flight gave %v", e)
		}
		if res := results["web-c"]; !res.OK || res.Resumed || res.Stdout != "run 3\n" {
			t.Errorf("the host that had not begun gave %+v", res)
		}
		s.WaitNoProcesses(t)
	})
}
