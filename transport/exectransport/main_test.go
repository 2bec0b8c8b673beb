//go:build unix

package exectransport_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/exectransport"
)

// controllerVar makes the test binary a controller that runs the stubborn tree on a host.
const controllerVar = "INHAUL_TEST_CONTROLLER"

type controller struct {
	Host     inventory.Host
	SSHFlags []string
}

func TestMain(m *testing.M) {
	var c controller
	if json.Unmarshal([]byte(os.Getenv(controllerVar)), &c) == nil {
		r, _ := runner.New(runner.WithGrace(time.Second), runner.WithTransport(runner.NewRouter(exectransport.New(exectransport.SSH("", c.SSHFlags...)))))
		_, err := r.Run(context.Background(), c.Host, runner.Shell(stubborn))
		panic(err)
	}
	lab.Main(m)
}

// stubborn ignores TERM, and has an orphan in a session of its own.
const stubborn = `trap '' TERM HUP; (setsid sleep 1001 &); sleep 1002 & wait`

func newClient(t *testing.T, opts ...runner.Option) *runner.Client {
	t.Helper()
	r, err := runner.New(append([]runner.Option{runner.WithGrace(time.Second)}, opts...)...)
	lab.Check(t, err)
	t.Cleanup(func() { lab.Check(t, r.Close()) })
	return r
}

// wantError checks err's "kind/effect", and its words.
func wantError(t *testing.T, err error, outcome string, words ...string) {
	t.Helper()
	e, ok := errors.AsType[*transport.Error](err)
	if !ok || fmt.Sprint(e.Kind, "/", e.Effect) != outcome {
		t.Fatalf("got %v (%+v), want %s", err, e, outcome)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q does not say %q", err, word)
		}
	}
}

func wantOutput(t *testing.T, r runner.Runner, host inventory.Host, cmd runner.Command, want string) {
	t.Helper()
	if res, err := r.Run(t.Context(), host, cmd); err != nil || string(res.Stdout) != want {
		t.Errorf("%s: got %q, %v; want %q", cmd, res.Stdout, err, want)
	}
}

// A table is the processes of a host or of its containers.
type table struct{ lab.ProcessTable }

// start starts the stubborn tree, and returns once all of it runs.
func (pt table) start(t *testing.T, r runner.Runner, host inventory.Host) *runner.Process {
	t.Helper()
	p, err := runner.Start(t.Context(), r, host, runner.Shell(stubborn))
	lab.Check(t, err)
	t.Cleanup(func() { _, _ = p.Stop() })
	pt.await(t, 2)
	return p
}

// await waits until n of the stubborn tree's sleeps are running.
func (pt table) await(t *testing.T, n int) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); pt.count(t) != n; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d of the tree are running, want %d", pt.count(t), n)
		}
	}
}

func (pt table) count(t *testing.T) int {
	all, err := pt.All()
	lab.Check(t, err)
	n := 0
	for _, p := range all {
		if p.Command() == "sleep 1001" || p.Command() == "sleep 1002" {
			n++
		}
	}
	return n
}

// killController kills a program that is running the stubborn tree, which has to end.
func (pt table) killController(t *testing.T, c controller) {
	t.Helper()
	settings, err := json.Marshal(c)
	lab.Check(t, err)
	self, err := os.Executable()
	lab.Check(t, err)
	cmd := exec.CommandContext(t.Context(), self)
	cmd.Env, cmd.Stderr = append(os.Environ(), controllerVar+"="+string(settings)), os.Stderr
	lab.Check(t, cmd.Start())
	pt.await(t, 2)
	lab.Check(t, cmd.Process.Kill())
	_ = cmd.Wait()
	pt.await(t, 0)
}
