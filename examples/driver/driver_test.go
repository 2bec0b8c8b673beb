package driver_test

import (
	"errors"
	"io"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inhaul/inhaul/examples/driver"
	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/transporttest"
)

func TestMain(m *testing.M) { lab.Main(m) }

// startAgent returns a host whose agent is serve.
func startAgent(t *testing.T, serve func(net.Conn) error) inventory.Host {
	t.Helper()
	socket := filepath.Join(t.TempDir(), "s")
	l, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	var served sync.WaitGroup
	served.Go(func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			served.Go(func() { _ = serve(conn) }) // it fails when the driver hangs up
		}
	})
	t.Cleanup(func() { l.Close(); served.Wait() })
	return inventory.Host{Name: "agent", Address: socket, Connection: "agent"}
}

func newClient(t *testing.T, opts ...runner.Option) *runner.Client {
	t.Helper()
	r, err := runner.New(append(opts, runner.WithTransport(driver.New()), runner.WithGrace(time.Second))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close() })
	return r
}

func TestConformance(t *testing.T) {
	t.Parallel()
	if lab.Isolate(t, lab.Isolation{Unprivileged: true}) {
		host := startAgent(t, driver.Serve)
		transporttest.Run(t, driver.New(), host)
		transporttest.RunFiles(t, driver.New(), host)
	}
}

func TestBecomeAndDiagnosis(t *testing.T) {
	t.Parallel()
	if !lab.Isolate(t, lab.Isolation{Unprivileged: true, Sudo: lab.SudoNoPassword}) {
		return
	}
	host := startAgent(t, driver.Serve)
	res, err := newClient(t).Run(t.Context(), host, runner.Command{
		Shell: "id -un; sleep 1000", BecomeUser: "root", Limits: runner.Limits{Idle: 3 * time.Second},
	})
	e := transport.ErrorOf(err)
	if string(res.Stdout) != "root\n" || e.Kind != transport.ErrIdle || e.Effect != transport.Stopped || !strings.Contains(err.Error(), "sleep") {
		t.Errorf("got %q and %v", res.Stdout, err)
	}
}

func TestALinkThatBreaksBetweenBecomeAttemptsIsNotARefusal(t *testing.T) {
	t.Parallel()
	if !lab.Isolate(t, lab.Isolation{Unprivileged: true, Sudo: lab.SudoPassword}) {
		return
	}
	var broken atomic.Bool
	host := startAgent(t, func(conn net.Conn) error {
		if broken.Swap(true) { // after the attempt without the password
			return conn.Close()
		}
		return driver.Serve(conn)
	})
	host.Become = inventory.Become{Enabled: true, Method: "sudosu", Password: inventory.NewSecret(lab.DefaultPassword)}
	_, err := newClient(t).Run(t.Context(), host, runner.Shell("true"))
	if e := transport.ErrorOf(err); e.Kind != transport.ErrLost || e.Effect != transport.NotStarted {
		t.Errorf("got %v", err)
	}
}

// A gate stops passing on what is written to it, as a link does that has gone silent.
type gate struct {
	net.Conn
	shut <-chan struct{}
}

func (g gate) Write(p []byte) (int, error) {
	select {
	case <-g.shut:
		return len(p), nil
	default:
		return g.Conn.Write(p)
	}
}

func TestTheLinkIsCheckedWithNoKeepalive(t *testing.T) {
	t.Parallel()
	if !lab.Isolate(t, lab.Isolation{Unprivileged: true}) {
		return
	}
	shut := make(chan struct{})
	host := startAgent(t, func(conn net.Conn) error { return driver.Serve(gate{conn, shut}) })
	r := newClient(t, runner.WithLostAfter(3*time.Second))
	if _, err := r.Run(t.Context(), host, runner.Shell("sleep 5")); err != nil {
		t.Fatalf("a quiet command on a sound link: %v", err)
	}

	output, stdout := io.Pipe()
	go func() {
		_, _ = output.Read(make([]byte, 100))
		close(shut)
	}()
	_, err := r.Run(t.Context(), host, runner.Command{Shell: "echo; sleep 1000", Stdout: stdout})
	if e := transport.ErrorOf(err); e.Kind != transport.ErrLost || e.Option != "WithLostAfter" {
		t.Errorf("got %v", err)
	}
	lab.Local(t).WaitNoProcesses(t)
}

func TestAnAgentThatIsNotThere(t *testing.T) {
	_, err := newClient(t).Run(t.Context(), inventory.Host{Name: "agent", Address: filepath.Join(t.TempDir(), "s")}, runner.Shell("true"))
	if !errors.Is(err, transport.ErrUnreachable) || transport.ErrorOf(err).Effect != transport.NotStarted {
		t.Errorf("got %v", err)
	}
}
