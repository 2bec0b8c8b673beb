//go:build unix

package shellstore

import (
	"bufio"
	"fmt"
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
				terminateAgent(t, argv, time.Duration(i)*200*time.Microsecond)
			}
		})
	}
}

// terminateAgent has an agent make a staging directory, and sends TERM to its process
// group a while into the calls that follow.
func terminateAgent(t *testing.T, shell []string, after time.Duration) {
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

	_, err = fmt.Fprintf(stdin, "@add_staging_dirs %s\n@try mkdir %[2]s\n%s", word(word(dir)), word(dir), strings.Repeat("@try chmod 700 "+word(dir)+"\n", 50))
	lab.Check(t, err)
	answers := bufio.NewReader(stdout)
	for range 4 { // the nonces of two answers
		_, err = answers.ReadString('@')
		lab.Check(t, err)
	}
	time.Sleep(after)
	lab.Check(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM))
	lab.Eventually(t, "the staging directory is gone", func() bool {
		_, err := os.Stat(dir)
		return os.IsNotExist(err)
	})
}
