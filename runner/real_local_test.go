package runner_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport/localtransport"
	"github.com/inhaul/inhaul/transport/sshtransport"
)

func TestNoZombiesWhenTheCallerIsProcessOne(t *testing.T) {
	t.Parallel()
	if !lab.Isolate(t, lab.Isolation{PID1: true}) {
		return
	}
	s := localSite(t)
	s.output(t, "(sleep 0.2 &); (setsid sleep 0.2 &)")
	for _, pty := range []bool{false, true} {
		call := s.start(t, runner.Command{Shell: stubborn, PTY: pty})
		s.waitCount(t, 1, stubbornMembers()...)
		wantError(t, call.stop(t), "canceled/command/stopped")
		s.wantCount(t, 0, stubbornMembers()...)
	}
	s.wantNothingLeft(t)
	if zombies, err := s.Zombies(); len(zombies) > 0 || err != nil || os.Getpid() != 1 {
		t.Errorf("process %d has the zombies %v (%v)", os.Getpid(), zombies, err)
	}
}

// A victim tells a copy of the test binary where to run a stubborn tree.
type victim struct {
	Host       inventory.Host
	KnownHosts string
}

func TestTheTreeDiesWithTheCallingProgram(t *testing.T) {
	const variable = "RUNNER_TEST_VICTIM"
	if text := os.Getenv(variable); text != "" {
		var v victim
		if err := json.Unmarshal([]byte(text), &v); err != nil {
			t.Fatal(err)
		}
		s := site{host: v.Host, Client: newClient(t, runner.WithGrace(shortGrace), runner.WithSSH(
			sshtransport.WithConfigFile(os.DevNull), sshtransport.WithKnownHosts(v.KnownHosts)))}
		_, err := s.run(runner.Shell(stubborn))
		t.Fatalf("the program was not killed: %v", err)
	}
	t.Parallel()
	name := t.Name()
	everywhere(t, lab.Options{}, func(t *testing.T, s site) {
		v := victim{Host: inventory.Host{Name: "here", Connection: inventory.Local}, KnownHosts: os.DevNull}
		if s.server != nil {
			v = victim{Host: s.server.Host("web"), KnownHosts: s.server.KnownHosts(t)}
		}
		text, err := json.Marshal(v)
		if err != nil {
			t.Fatal(err)
		}
		program := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^"+name+"$")
		program.Env = []string{variable + "=" + string(text), "HOME=" + t.TempDir(), "PATH=" + os.Getenv("PATH")}
		program.Stdout = t.Output()
		if err := program.Start(); err != nil {
			t.Fatal(err)
		}
		s.waitCount(t, 1, stubbornMembers()...)
		_ = program.Process.Kill()
		_ = program.Wait()
		s.WaitNoProcesses(t)
	})
}

func TestTheControllerIsInTheInventory(t *testing.T) {
	t.Parallel()
	if !lab.Isolate(t, lab.Isolation{Unprivileged: true}) {
		return
	}
	name, _ := os.Hostname()
	files := fstest.MapFS{"hosts": {Data: []byte("told ansible_connection=local\nloopback ansible_host=127.0.0.1\nnamed ansible_host=" + name + "\n")}}
	inv, err := inventory.Load(t.Context(), []string{"hosts"}, inventory.WithFS(files))
	if err != nil {
		t.Fatal(err)
	}
	ssh := runner.WithSSH(sshtransport.WithConfigFile(os.DevNull), sshtransport.WithPassword(inventory.NewSecret("unused")), sshtransport.WithDialer(
		func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("sent to SSH") }))
	plain, detecting := newClient(t, ssh), newClient(t, ssh, runner.WithLocalDetection())
	for _, host := range inv.Hosts() {
		if got := mustRun(t, detecting, host, runner.Exec("id", "-un")); got != lab.User+"\n" {
			t.Errorf("%s answered %q", host, got)
		}
		if _, err := runner.Ping(t.Context(), plain, host); host.Name != "told" {
			wantError(t, err, "unreachable/dial/not-started", "sent to SSH")
		} else if err != nil {
			t.Error(err)
		}
	}
	_, err = runner.Ping(t.Context(), detecting, inventory.Host{Name: "container", Address: "127.0.0.1", Port: 2222})
	wantError(t, err, "unreachable/dial/not-started", "sent to SSH")
}

func TestALocalRawCommandWithOnlyInput(t *testing.T) {
	t.Parallel()
	if lab.Isolate(t, lab.Isolation{Unprivileged: true}) {
		s := localSite(t)
		if got := mustRun(t, s, s.host, runner.Command{Raw: true, Stdin: strings.NewReader("echo hi\n")}); got != "hi\n" {
			t.Errorf("got %q", got)
		}
	}
}

// The call waits for the supervisor for most of the time that Close has.
func TestCloseLeavesALocalSupervisorThatDoesNotAnswerToFinish(t *testing.T) {
	t.Parallel()
	if !lab.Isolate(t, lab.Isolation{Unprivileged: true}) {
		return
	}
	var err error
	for range 5 { // a busy machine can use up the rest
		client, failure := runner.New(runner.WithGrace(100*time.Millisecond), runner.WithTransport(localtransport.New()))
		lab.Check(t, failure)
		s := site{Client: client, ProcessTable: lab.Local(t)}
		calls := make([]*call, 8)
		for i := range calls {
			s.host.Name = fmt.Sprint("web", i)
			calls[i] = s.start(t, runner.Shell("sleep 1000"))
		}
		s.waitCount(t, len(calls), "sleep 1000")
		started, failure := s.Processes()
		lab.Check(t, failure)
		signalEach(t, "STOP", started)
		err = s.Close()
		for _, call := range calls {
			wantError(t, call.wait(t, 0), "canceled/command/unknown")
		}
		signalEach(t, "CONT", started)
		s.WaitNoProcesses(t)
		if err == nil {
			return
		}
	}
	t.Error(err)
}

// signalEach signals those of the processes that are still there.
func signalEach(t *testing.T, signal string, processes []lab.Process) {
	for _, p := range processes {
		_ = exec.CommandContext(t.Context(), "kill", "-s", signal, strconv.Itoa(p.PID)).Run()
	}
}
