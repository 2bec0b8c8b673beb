package supervisor

import (
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

func TestAShellExpiresUnlessItsTimerIsStopped(t *testing.T) {
	if !lab.Isolate(t, lab.Isolation{}) {
		return
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP) // or under nohup the shells would inherit an ignored HUP
	for _, sh := range lab.PosixShells() {
		t.Run(string(sh), func(t *testing.T) {
			t.Parallel()
			argv := sh.Argv()
			lab.Need(t, argv[0])
			// The output ends only with the timer and its sleep, which hold it as descriptor 9.
			run := func(after time.Duration, lines string) string {
				cmd := exec.CommandContext(t.Context(), argv[0], append(argv[1:], "-c", `exec 9>&1; trap 'echo hung up; exit 0' HUP; `+startExpiry(after)+"; "+lines)...)
				cmd.WaitDelay = 30 * time.Second
				out, err := cmd.Output()
				lab.Check(t, err)
				return string(out)
			}
			if got := run(time.Second, "wait; echo left"); got != "hung up\n" {
				t.Errorf("a shell that was left alone printed %q", got)
			}
			if got := run(time.Minute, "sleep 0.2; "+stopExpiry+"; echo stopped"); got != "stopped\n" {
				t.Errorf("a shell whose timer was stopped printed %q", got)
			}
		})
	}
}
