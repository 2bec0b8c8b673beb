package lab_test

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

func TestIsolate(t *testing.T) {
	for name, iso := range map[string]lab.Isolation{
		"under an init":       {},
		"as PID 1":            {PID1: true},
		"unprivileged":        {Unprivileged: true},
		"unprivileged, pid=1": {Unprivileged: true, PID1: true},
	} {
		t.Run(name, func(t *testing.T) {
			if !lab.Isolate(t, iso) {
				return
			}
			equal(t, "is PID 1", os.Getpid() == 1, iso.PID1)
			equal(t, "is unprivileged", os.Getuid() == lab.UserUID, iso.Unprivileged)
			_, err := os.Stat("doc.go")
			must(t, err)
			must(t, os.WriteFile(t.TempDir()+"/file", nil, 0o600))

			local := lab.Local(t)
			local.WaitNoProcesses(t)
			must(t, exec.Command("sh", "-c", "sleep 100 &").Run())
			orphan := local.WaitProcess(t, "sleep 100")
			equal(t, "parent", orphan.PPID, 1)
			must(t, local.Signal(orphan.PID, syscall.SIGKILL))
			local.WaitNoProcesses(t)
			lab.Eventually(t, "only an init reaps the orphan", func() bool {
				zombies, err := local.Zombies()
				return err == nil && (len(zombies) == 1) == iso.PID1
			})
		})
	}
}

func TestIsolateWithSudoAndHiddenPrograms(t *testing.T) {
	if !lab.Isolate(t, lab.Isolation{Unprivileged: true, Sudo: lab.SudoNoPassword, Hide: []string{"setsid"}}) {
		return
	}
	out, err := exec.Command("sh", "-c", "sudo -nu other id -u; command -v setsid || echo none").CombinedOutput()
	must(t, err)
	equal(t, "output", string(out), fmt.Sprint(lab.OtherUID, "\nnone\n"))
}

func TestServerInsideIsolation(t *testing.T) {
	if !lab.Isolate(t, lab.Isolation{}) {
		return
	}
	if _, err := os.Stat("/.lab"); err != nil {
		t.Skip("a user namespace is not enough for a server")
	}
	equal(t, "output", run(t, login(t, lab.Start(t, lab.Options{})), "id -un"), "lab\n")
}
