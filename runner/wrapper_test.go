package runner_test

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
)

// A gatekeeper notes each operation, and passes it on unless it has a refusal. It
// does not embed its Runner, so a new method has to be added here.
type gatekeeper struct {
	inner   runner.Runner
	refusal error

	mu   sync.Mutex
	seen []string
}

func keep[T any](g *gatekeeper, method string, do func() (T, error)) (zero T, _ error) {
	g.mu.Lock()
	g.seen = append(g.seen, method)
	g.mu.Unlock()
	if g.refusal != nil {
		return zero, g.refusal
	}
	return do()
}

func (g *gatekeeper) Run(ctx context.Context, h inventory.Host, cmd runner.Command) (runner.Result, error) {
	return keep(g, "Run", func() (runner.Result, error) { return g.inner.Run(ctx, h, cmd) })
}

func (g *gatekeeper) Tunnel(ctx context.Context, h inventory.Host, network, address string) (net.Conn, error) {
	return keep(g, "Tunnel", func() (net.Conn, error) { return g.inner.Tunnel(ctx, h, network, address) })
}

func (g *gatekeeper) Upload(ctx context.Context, h inventory.Host, up runner.Upload) (runner.TransferResult, error) {
	return keep(g, "Upload", func() (runner.TransferResult, error) { return g.inner.Upload(ctx, h, up) })
}

func (g *gatekeeper) Download(ctx context.Context, h inventory.Host, down runner.Download) (runner.TransferResult, error) {
	return keep(g, "Download", func() (runner.TransferResult, error) { return g.inner.Download(ctx, h, down) })
}

func (g *gatekeeper) Job(ctx context.Context, h inventory.Host, req transport.JobRequest) (transport.JobReply, error) {
	return keep(g, "Job", func() (transport.JobReply, error) { return g.inner.Job(ctx, h, req) })
}

type wrappedOperation struct {
	name, methods string
	do            func(ctx context.Context, r runner.Runner) error
}

// everyOperation lists what the package can do to a host, in an order that works.
// Listen, FS and Lock have such tests of their own.
func everyOperation() []wrappedOperation {
	type (
		ctx = context.Context
		run = runner.Runner
	)
	h, other, work := inventory.Host{Name: "web1"}, inventory.Host{Name: "web2"}, runner.Shell("work")
	only := func(_ any, err error) error { return err }
	return []wrappedOperation{
		{"command", "Run", func(c ctx, r run) error { return only(r.Run(c, h, work)) }},
		{"ping", "Run", func(c ctx, r run) error { return only(runner.Ping(c, r, h)) }},
		{"script", "Run", func(c ctx, r run) error { return only(runner.RunScript(c, r, h, runner.Script{Source: "true"})) }},
		{"facts", "Run", func(c ctx, r run) error { return only(runner.GatherFacts(c, r, h)) }},
		{"start", "Run", func(c ctx, r run) error {
			p, err := runner.Start(c, r, h, work)
			if err != nil {
				return err
			}
			return only(p.Wait())
		}},
		{"wait for a command", "Run", func(c ctx, r run) error { return only(runner.WaitForCommand(c, r, h, work, time.Minute)) }},
		{"wait for a port", "Tunnel", func(c ctx, r run) error { return runner.WaitForPort(c, r, h, "tcp", "localhost:80", time.Minute) }},
		{"tunnel", "Tunnel", func(c ctx, r run) error {
			_, err := r.Tunnel(c, h, "tcp", "db:5432")
			if errors.Is(err, transport.ErrForward) { // it got as far as the host
				return nil
			}
			return err
		}},
		{"upload", "Upload", func(c ctx, r run) error {
			return only(r.Upload(c, h, runner.Upload{Reader: strings.NewReader("x"), Remote: "/tmp/x"}))
		}},
		{"download", "Download", func(c ctx, r run) error {
			return only(r.Download(c, h, runner.Download{Remote: "/tmp/x", Writer: io.Discard}))
		}},
		{"copy", "Download Upload", func(c ctx, r run) error {
			return only(runner.Copy(c, r, h, runner.Download{Remote: "/tmp/x"}, other, runner.Upload{Remote: "/tmp/y"}))
		}},
		{"job start", "Job", func(c ctx, r run) error { return only(runner.Job(r, h, "a").Start(c, work)) }},
		{"job status", "Job", func(c ctx, r run) error { return only(runner.Job(r, h, "a").Status(c)) }},
		{"job output", "Job", func(c ctx, r run) error { return only(runner.Job(r, h, "a").Output(c, &runner.JobOutput{})) }},
		{"job follow", "Job", func(c ctx, r run) error { return only(runner.Job(r, h, "a").Follow(c, &runner.JobOutput{})) }},
		{"job wait", "Job", func(c ctx, r run) error { return only(runner.Job(r, h, "a").Wait(c)) }},
		{"job notify", "Job", func(c ctx, r run) error {
			result := make(chan error, 1)
			defer runner.Job(r, h, "a").Notify(c, func(_ runner.JobStatus, err error) { result <- err })()
			return <-result
		}},
		{"job stop", "Job", func(c ctx, r run) error { return only(runner.Job(r, h, "a").Stop(c)) }},
		{"job remove", "Job", func(c ctx, r run) error { return runner.Job(r, h, "a").Remove(c) }},
		{"job run", "Job", func(c ctx, r run) error { return only(runner.Job(r, h, "b").Run(c, work)) }},
		{"list jobs", "Job", func(c ctx, r run) error { return only(runner.ListJobs(c, r, h)) }},
		{"prune jobs", "Job", func(c ctx, r run) error { return only(runner.PruneJobs(c, r, h, time.Hour)) }},
		{"reboot", "Job Run", func(c ctx, r run) error { return only(runner.Reboot(c, r, h)) }},
	}
}

func TestWrapperSeesEveryOperation(t *testing.T) {
	var performed atomic.Int32
	onFleet(t, func(t *testing.T, fleet *memtransport.Fleet, r runner.Runner) {
		fleet.Serve("*", "tcp", "localhost:80", echo)
		fleet.On("*", "*run_script*")
		fleet.On("*", "*gather_facts*", memtransport.Reply("{}"))
		fleet.On("*", "*shutdown -r*", memtransport.GoDown(time.Minute))
		for _, op := range everyOperation() {
			g := &gatekeeper{inner: r}
			err := op.do(t.Context(), g)
			time.Sleep(time.Second) // hooks are called in batches
			methods := strings.Join(slices.Compact(slices.Sorted(slices.Values(g.seen))), " ")
			if n := performed.Swap(0); err != nil || methods != op.methods || int(n) != len(g.seen) {
				t.Errorf("%s: the client performed %d operations, and the wrapper saw %v; %v", op.name, n, g.seen, err)
			}
		}
	}, runner.WithHooks(runner.Hooks{Start: func(runner.Event) { performed.Add(1) }}))
}

func TestWrapperCanRefuseEveryOperation(t *testing.T) {
	onFleet(t, func(t *testing.T, fleet *memtransport.Fleet, r runner.Runner) {
		g := &gatekeeper{inner: r, refusal: errors.New("refused by policy")}
		for _, op := range everyOperation() {
			start := time.Now()
			if err := op.do(t.Context(), g); !errors.Is(err, g.refusal) || time.Since(start) > 0 || fleet.Stats().Dials > 0 {
				t.Errorf("%s: got %v after %v, and %+v", op.name, err, time.Since(start), fleet.Stats())
			}
		}
	})
}
