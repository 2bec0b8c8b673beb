package matrix_test

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// awkward is text that a shell would change if it read it as code.
const awkward = "a 'b' \"c\" $(d) `e` \\n %s * é\n-n"

// binary returns every byte value, over and over, for more than a pipe holds.
func binary() string {
	var all [256]byte
	for i := range all {
		all[i] = byte(i)
	}
	return strings.Repeat(string(all[:]), 300)
}

// failure returns err, which has to be of the given kind.
func failure(t *testing.T, err error, kind transport.Kind) *transport.Error {
	t.Helper()
	e, ok := errors.AsType[*transport.Error](err)
	if !ok || e.Kind != kind {
		t.Fatalf("got %v, want an error of kind %v", err, kind)
	}
	return e
}

func (h host) testCommand(t *testing.T) {
	// From the second on, a command may run in a session that was kept.
	for range 3 {
		res, err := h.client.Run(t.Context(), h.target, runner.Shell("echo out; echo err >&2; exit 3"))
		equal(t, "effect", failure(t, err, transport.ErrExit).Effect, transport.Exited)
		equal(t, "exit code", res.ExitCode, 3)
		equal(t, "stdout", string(res.Stdout), "out\n")
		equal(t, "stderr", string(res.Stderr), "err\n")
	}
	equal(t, "stdin", h.output(t, runner.Command{Args: []string{"cat"}, Stdin: strings.NewReader(binary())}), binary())
}

func (h host) testBecome(t *testing.T) {
	for _, user := range []string{"root", lab.OtherUser} {
		got := h.output(t, runner.Command{
			Shell: `id -un; pwd; printenv VALUE; cat`, BecomeUser: user,
			Dir: "/tmp", Env: transport.Env{"VALUE": awkward}, Stdin: strings.NewReader("input"),
		})
		equal(t, "output", got, user+"\n/tmp\n"+awkward+"\ninput")
	}

	stranger := h.target
	stranger.Become.Password = inventory.NewSecret("wrong")
	_, err := h.client.Run(t.Context(), stranger, runner.Command{Shell: "true", BecomeUser: "root"})
	equal(t, "effect of a wrong password", failure(t, err, transport.ErrBecome).Effect, transport.NotStarted)
}

func (h host) testScript(t *testing.T) {
	res, err := runner.RunScript(t.Context(), h.client, h.target, runner.Script{
		Source: "echo \"$0\" >&2\nprintf '[%s]' \"$@\"\ncat\nexit 4\n",
		Args:   []string{awkward, ""},
		Stdin:  strings.NewReader("input"),
	})
	equal(t, "exit code", failure(t, err, transport.ErrExit).ExitCode, 4)
	equal(t, "stdout", string(res.Stdout), "["+awkward+"][]input")
	file := strings.TrimSpace(string(res.Stderr))
	if !strings.HasPrefix(file, "/") {
		t.Fatalf("the script's path is %q", file)
	}
	h.server.MustRun(t, "test ! -e '"+file+"'")
}

func (h host) testFacts(t *testing.T) {
	facts, err := runner.GatherFacts(t.Context(), h.client, h.target, runner.WithProbeTimeout(patience/2))
	must(t, err)
	equal(t, "kernel", facts.Kernel.Name, "Linux")
	equal(t, "host name", facts.Kernel.Hostname, "lab")
	equal(t, "system", facts.OS.ID+"\n", h.server.MustRun(t, `. /etc/os-release; echo "$ID"`))

	// Linux keeps most facts in /proc. One that is missing has to be reported.
	reported := map[runner.Fact]bool{}
	for _, problem := range facts.Problems {
		reported[problem.Fact] = true
		if problem.Stuck || h.options.Processes == lab.WithProc && problem.Mount == "" {
			t.Errorf("problem: %+v", problem)
		}
	}
	for fact, found := range map[runner.Fact]bool{
		runner.FactCPU:       facts.CPU.Count > 0,
		runner.FactMemory:    facts.Memory.Total > 0,
		runner.FactAddresses: len(facts.Addresses) > 0,
		runner.FactMounts:    len(facts.Mounts) > 0,
		runner.FactUptime:    facts.Uptime > 0,
	} {
		if !found && !reported[fact] {
			t.Errorf("the fact %q is missing, and no problem says so", fact)
		}
	}
}

// testTransfer goes through the runner, and with become, which the conformance suite does not.
func (h host) testTransfer(t *testing.T) {
	for user, file := range map[string]string{"": "/home/lab/new dir/it's", "root": "/root/new dir/it's"} {
		for _, changed := range []bool{true, false} {
			res, err := h.client.Upload(t.Context(), h.target, runner.Upload{
				FS: fileOf(binary()), Local: "file", Remote: file, Parents: true, Mode: 0o640, BecomeUser: user,
			})
			must(t, err)
			equal(t, "changed", res.Changed, changed)
			equal(t, "verified", res.Verified, true)
		}
		equal(t, "mode and content", h.server.MustRun(t, `stat -c %a "`+file+`"; cat "`+file+`"`), "640\n"+binary())

		var fetched strings.Builder
		res, err := h.client.Download(t.Context(), h.target, runner.Download{Remote: file, Writer: &fetched, BecomeUser: user})
		must(t, err)
		equal(t, "download", fetched.String(), binary())
		equal(t, "verified", res.Verified, true)
	}
}

func fileOf(content string) fstest.MapFS {
	return fstest.MapFS{"file": {Data: []byte(content)}}
}

func (h host) testJobOutput(t *testing.T) {
	job := runner.Job(h.client, h.target, "output")
	res, err := job.Run(bounded(t), runner.Command{
		Shell: "cat; printenv VALUE >&2; exit 5", Env: transport.Env{"VALUE": awkward}, Stdin: strings.NewReader(binary()),
	})
	equal(t, "exit code", failure(t, err, transport.ErrExit).ExitCode, 5)
	equal(t, "stdout", string(res.Stdout), binary())
	equal(t, "stderr", string(res.Stderr), awkward+"\n")
	equal(t, "size", res.Status.Size, transport.JobOffset{Stdout: int64(len(binary())), Stderr: int64(len(awkward) + 1)})

	res, err = runner.Job(h.client, h.target, "become", runner.WithJobUser(lab.OtherUser)).Run(bounded(t), runner.Exec("id", "-un"))
	must(t, err)
	equal(t, "user", string(res.Stdout), lab.OtherUser+"\n")
}

// The host's side is waiting for its next call when the cancel comes.
func (h host) testInterruptedUpload(t *testing.T) {
	const dir = "/tmp/interrupted"
	names := func() int {
		entries, _ := os.ReadDir(h.server.Path(dir))
		return len(entries)
	}
	source, feed := io.Pipe()
	defer func() { _ = feed.Close() }()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan error, 1)
	go func() {
		_, err := h.client.Upload(ctx, h.target, runner.Upload{Reader: source, Remote: dir + "/file", Parents: true})
		done <- err
	}()
	go func() { _, _ = feed.Write(make([]byte, 100)) }()
	lab.Eventually(t, "there is a staging directory", func() bool { return names() > 0 })
	time.Sleep(200 * time.Millisecond)
	cancel()
	_ = failure(t, <-done, transport.ErrCanceled)
	lab.Eventually(t, "it is removed", func() bool { return names() == 0 })
}
