//go:build unix

package exectransport_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/exectransport"
	"github.com/inhaul/inhaul/transport/transporttest"
)

func podman(name string) inventory.Host {
	return inventory.Host{Name: name, Connection: inventory.Podman}
}

func withContainers(t *testing.T) bool {
	t.Helper()
	t.Parallel()
	if !lab.Isolate(t, lab.Isolation{Cgroup: true}) {
		return false
	}
	lab.StartContainers(t)
	return true
}

func conforms(t *testing.T, program exectransport.Program, host inventory.Host) {
	t.Helper()
	driver := exectransport.New(program)
	defer driver.Close()
	transporttest.Run(t, driver, host)
	transporttest.RunFiles(t, driver, host)
}

func TestPodmanConforms(t *testing.T) {
	if withContainers(t) {
		conforms(t, exectransport.Podman(), podman(lab.Container))
		lab.Local(t).WaitNoProcesses(t)
	}
}

func TestChrootConforms(t *testing.T) {
	if withContainers(t) {
		host := inventory.Host{Name: "jail", Connection: inventory.Chroot, Address: lab.Jail}
		conforms(t, exectransport.Chroot(), host)
		table{lab.Local(t)}.killController(t, controller{Host: host})

		r := newClient(t)
		host.User, host.Address = lab.User, lab.Jail
		wantOutput(t, r, host, runner.Shell("id -un; ls /bin/busybox"), "lab\n/bin/busybox\n")
		host.Address = "/no/such"
		_, err := r.Run(t.Context(), host, runner.Shell("true"))
		wantError(t, err, "unreachable/not-started", "/no/such")
		lab.Check(t, r.Close())
		lab.Local(t).WaitNoProcesses(t)
	}
}

func TestATerminalThatNeverGetsItsCommandEnds(t *testing.T) {
	if !withContainers(t) {
		return
	}
	// This podman opens the terminal, and is stuck on the session that would guard it.
	const stuck = "#!/bin/sh\ncase \" $* \" in *' -t '*) exec podman \"$@\" ;; esac\n: >\"$0.stuck\"; read -r _\n"
	r := newClient(t, runner.WithStartTimeout(20*time.Second))
	// The image has no su. This one keeps the user, and replaces the shell as the real one does.
	const su = "#!/bin/sh\nfor last; do :; done; exec /bin/sh -c \"$last\"\n"
	wantOutput(t, r, podman(lab.Container), runner.Command{Shell: "cat >/bin/su; chmod +x /bin/su", Stdin: strings.NewReader(su)}, "")
	for _, as := range []inventory.Become{{}, {Enabled: true, Method: "su", User: lab.User}} {
		box := podman(lab.Container)
		box.Become, box.Exec.Program = as, filepath.Join(t.TempDir(), "podman")
		lab.Check(t, os.WriteFile(box.Exec.Program, []byte(stuck), 0o755))
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan error, 1)
		go func() {
			_, err := r.Run(ctx, box, runner.Command{Shell: "true", PTY: true})
			done <- err
		}()
		lab.Eventually(t, "the terminal waits for its guard", func() bool {
			_, err := os.Stat(box.Exec.Program + ".stuck")
			return err == nil || len(done) > 0
		})
		cancel()
		wantError(t, <-done, "canceled/not-started")
	}
	lab.Check(t, r.Close())
	lab.Local(t).WaitNoProcesses(t)
}

func TestAPodmanContainer(t *testing.T) {
	if !withContainers(t) {
		return
	}
	r, box, pt := newClient(t), podman(lab.Container), table{lab.Local(t)}

	t.Run("a warm command starts no program", func(t *testing.T) {
		counting := box
		counting.Exec.Program = filepath.Join(t.TempDir(), "podman")
		lab.Check(t, os.WriteFile(counting.Exec.Program, []byte("#!/bin/sh\necho >>\"$0.runs\"; exec podman \"$@\"\n"), 0o755))
		for range 20 {
			wantOutput(t, r, counting, runner.Shell("echo hi"), "hi\n")
		}
		// A busy machine may be too slow to have a session ready now and then.
		if runs, _ := os.ReadFile(counting.Exec.Program + ".runs"); len(runs) == 0 || len(runs) > 10 {
			t.Errorf("podman ran %d times", len(runs))
		}
	})
	t.Run("a user, the detach keys and a terminal", func(t *testing.T) {
		asUser := box
		asUser.User = lab.User
		wantOutput(t, r, asUser, runner.Shell("id -un"), "lab\n")
		keys := strings.Repeat("\x10\x11", 20_000)
		wantOutput(t, r, box, runner.Command{Shell: "cat", Stdin: strings.NewReader(keys)}, keys)
		wantOutput(t, r, box, runner.Command{Shell: "stty size", PTY: true, Terminal: runner.Terminal{Size: runner.Size{Columns: 99, Rows: 33}}}, "33 99\r\n")
	})
	t.Run("a limit gives a diagnosis", func(t *testing.T) {
		_, err := r.Run(t.Context(), box, runner.Command{Shell: stubborn, Limits: runner.Limits{Idle: 2 * time.Second}})
		wantError(t, err, "idle/stopped", "is sleeping")
		pt.await(t, 0)
	})
	t.Run("the controller is killed", func(t *testing.T) { pt.killController(t, controller{Host: box}) })
	t.Run("podman stops answering", func(t *testing.T) {
		p := pt.start(t, newClient(t, runner.WithLostAfter(4*time.Second)), box)
		all, err := pt.Processes()
		lab.Check(t, err)
		for _, process := range all {
			if strings.HasPrefix(process.Command(), "podman exec") {
				_ = pt.Signal(process.PID, syscall.SIGSTOP) // an idle one may have gone
			}
		}
		_, err = p.Wait()
		wantError(t, err, "lost/unknown", "link silent for 4s")
		pt.await(t, 0)
		r.Reset()
	})
	t.Run("what is missing is named", func(t *testing.T) {
		for name, words := range map[string]string{"nothing": "no such container", lab.Stopped: "running containers"} {
			_, err := r.Run(t.Context(), podman(name), runner.Shell("true"))
			wantError(t, err, "unreachable/not-started", "connect: podman: ", words)
			_, err = r.Run(t.Context(), podman(name), runner.Command{Args: []string{"true"}, Raw: true})
			wantError(t, err, "unreachable/unknown", words)
		}
		_, err := r.Run(t.Context(), podman(lab.NoShell), runner.Shell("true"))
		wantError(t, err, "protocol/not-started", "did not start /bin/sh", "Raw")
		wantOutput(t, r, podman(lab.NoShell), runner.Command{Args: []string{"echo", "--user=$x"}, Raw: true}, "--user=$x\n")
		_, err = r.Run(t.Context(), podman("--privileged"), runner.Shell("true"))
		wantError(t, err, "config/not-started", "for a name")
	})
	t.Run("the container dies, and is waited for", func(t *testing.T) {
		p := pt.start(t, r, box)
		lab.Check(t, exec.Command("podman", "kill", lab.Container).Run())
		_, err := p.Wait()
		wantError(t, err, "lost/unknown")

		start := exec.Command("sh", "-c", "sleep 2; podman start "+lab.Container)
		lab.Check(t, start.Start())
		wantOutput(t, r, box, runner.Command{Shell: "echo back", Limits: runner.Limits{WaitForHost: time.Minute}}, "back\n")
		lab.Check(t, start.Wait())
	})
}

func standIn(t *testing.T, connection inventory.Connection, name string) inventory.Host {
	program, err := filepath.Abs("testdata/" + string(connection))
	lab.Check(t, err)
	return inventory.Host{Name: name, Connection: connection, Exec: inventory.Exec{Program: program}}
}

func TestDockerAndKubectlStandIns(t *testing.T) {
	t.Parallel()
	if !lab.Isolate(t, lab.Isolation{Unprivileged: true}) {
		return
	}
	r, pt := newClient(t), table{lab.Local(t)}
	docker, kubectl := standIn(t, inventory.Docker, "box"), standIn(t, inventory.Kubectl, "box")
	docker.User, docker.Exec.Args = "-x y", "--context 'a b'"
	kubectl.Exec.Namespace, kubectl.Exec.Context, kubectl.Exec.Container = "-n", "prod", "app"
	wantOutput(t, r, docker, runner.Command{Shell: `echo "$DOCKER_USER"; cat`, Stdin: strings.NewReader("in")}, "-x y\nin")
	wantOutput(t, r, kubectl, runner.Shell(`echo $KUBE`), "--context=prod --namespace=-n --container=app\n")

	for _, host := range []inventory.Host{docker, kubectl} {
		wantOutput(t, r, host, runner.Command{Shell: "test -t 1 && echo yes", PTY: true}, "yes\r\n")
		res, err := r.Run(t.Context(), host, runner.Command{Shell: "exit 1", Raw: true})
		if res.ExitCode != 1 || !errors.Is(err, transport.ErrExit) {
			t.Errorf("a Raw command gave %v", err)
		}
		_, err = pt.start(t, r, host).Stop()
		wantError(t, err, "canceled/stopped")
		pt.await(t, 0)
	}

	// With its far end killed, this kubectl exits 0.
	_, err := r.Run(t.Context(), kubectl, runner.Shell(`kill -KILL -"$(($(ps -o pgid= -p $PPID)))"`))
	wantError(t, err, "lost/unknown", "exit status 0")

	for _, tc := range []struct {
		host           inventory.Host
		outcome, words string
	}{
		{standIn(t, inventory.Docker, "gone"), "unreachable/not-started", "No such container: gone"},
		{standIn(t, inventory.Docker, "no-shell"), "protocol/not-started", "did not start /bin/sh"},
		{standIn(t, inventory.Kubectl, "gone"), "unreachable/not-started", `pods "gone" not found`},
		{standIn(t, inventory.Kubectl, "secret"), "auth/not-started", "forbidden"},
		{inventory.Host{Name: "box", Connection: inventory.Docker, Exec: inventory.Exec{Program: "no-such-program"}}, "config/not-started", "not on this machine's PATH"},
		{inventory.Host{Name: "box", Connection: "winrm"}, "config/not-started", `"winrm" is none of`},
	} {
		_, err := r.Run(t.Context(), tc.host, runner.Shell("true"))
		wantError(t, err, tc.outcome, tc.words)
	}
	lab.Check(t, r.Close())
	pt.WaitNoProcesses(t)
}
