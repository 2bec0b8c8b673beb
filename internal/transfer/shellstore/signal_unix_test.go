//go:build unix

package shellstore

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

func TestTERMAmidCallsRemovesTheStagingDirectory(t *testing.T) {
	if !lab.Isolate(t, lab.Isolation{}) {
		return
	}
	for _, sh := range lab.PosixShells() {
		t.Run(string(sh), func(t *testing.T) {
			argv := sh.Argv()
			lab.Need(t, argv[0])
			for i := range 25 {
				terminateAgent(t, argv, strings.Repeat("@try env true\n", 50), time.Duration(i)*200*time.Microsecond)
			}
			// This stands for any child that misses the signal. It prints an answer to show that it runs.
			terminateAgent(t, argv, `@try sh -c 'trap "" TERM; printf @0@; exec sleep 600'`+"\n", 0)
		})
	}
}

func TestAnAgentKilledAsItNamesAStagingDirectoryRemovesNothingElse(t *testing.T) {
	if !lab.Isolate(t, lab.Isolation{}) {
		return
	}
	// What is left of a path, with the status of the killed shell behind it, is another path.
	cutShort := filepath.Join(t.TempDir(), "it")
	others := []string{cutShort, cutShort + "137", cutShort + "exited"}
	for _, path := range others {
		lab.Check(t, os.Mkdir(path, 0o700))
	}
	cmd := exec.Command("/bin/sh", "-c", "nonce=@\n"+agentScript)
	cmd.Stdin = strings.NewReader(`@print_line() { printf %s "$1" | sed 's|/staging.*||'; exit 137; }` + "\n@add_staging_dirs " + word(word(cutShort)+"/staging") + "\n")
	if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 137 {
		t.Errorf("the agent ended with %v: %s", cmd.ProcessState, out)
	}
	for _, path := range others {
		_, err := os.Stat(path)
		lab.Check(t, err)
	}
}

// terminateAgent has an agent make a staging directory, and sends TERM to its process
// group a while after the first answer to the calls that follow.
func terminateAgent(t *testing.T, shell []string, calls string, after time.Duration) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "staging")
	cmd := exec.Command(shell[0], append(shell[1:], "-c", "nonce=@\n"+agentScript)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdin, err := cmd.StdinPipe()
	lab.Check(t, err)
	stdout, err := cmd.StdoutPipe()
	lab.Check(t, err)
	lab.Check(t, cmd.Start())
	defer func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // it has not been waited for, so the group is still ours
		_ = cmd.Wait()
	}()

	answers := bufio.NewReader(stdout)
	for _, lines := range []string{"@probe\n", "@add_staging_dirs " + word(word(dir)) + "\n", "@try mkdir " + word(dir) + "\n", calls} {
		_, err = io.WriteString(stdin, lines)
		lab.Check(t, err)
		for range 2 { // the nonces of one answer
			_, err = answers.ReadString('@')
			lab.Check(t, err)
		}
	}
	_, err = os.Stat(dir)
	lab.Check(t, err)
	time.Sleep(after)
	lab.Check(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM))
	lab.Eventually(t, "the staging directory is gone", func() bool {
		_, err := os.Stat(dir)
		return os.IsNotExist(err)
	})
}
