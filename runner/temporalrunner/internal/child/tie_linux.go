package child

import (
	"os/exec"
	"syscall"
)

// tie also takes cmd out of the terminal's process group, so that Ctrl-C leaves it to
// this program to end it.
func tie(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
