package temporalrunner

import (
	"context"
	"maps"
	"sync"
	"testing"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
)

// A spyRunner notes each host, identity and verb that it is asked for.
type spyRunner struct {
	runner.Runner
	mu   sync.Mutex
	seen map[[3]string]bool
}

func (s *spyRunner) Job(ctx context.Context, host inventory.Host, req transport.JobRequest) (transport.JobReply, error) {
	if req.Verb != transport.JobRead {
		s.mu.Lock()
		s.seen[[3]string{host.Name, host.Identity, string(req.Verb)}] = true
		s.mu.Unlock()
	}
	return s.Runner.Job(ctx, host, req)
}

func TestIdentitiesReachTheWorkersRunner(t *testing.T) {
	s := newMemSite(t, sharedServer(t), 0, 0)
	s.populate(3, 0, func(name string) inventory.Host {
		return inventory.Host{Name: name, Identity: map[string]string{"eu0": "red", "eu2": "red"}[name]}
	})
	s.fleet.On("*", "work", memtransport.Func(func(_ context.Context, p *memtransport.Process) (int, error) {
		_, err := p.Stdout.Write([]byte(p.Host.User))
		return 0, err
	}))
	spy := &spyRunner{Runner: s.runner, seen: map[[3]string]bool{}}
	s.worker(s.client, s.eu, Config{Runner: spy, Sink: DirSink(s.dir), Resolve: func(ctx context.Context, name string) (inventory.Host, error) {
		return inventory.Host{Name: name, User: "user-of-" + IdentityOf(ctx), Identity: map[string]string{"eu2": "green"}[name]}, nil
	}}, nil)
	h := s.start(Work{Command: runner.Shell("work"), Identity: "blue"})

	results := s.results(h)
	wantSuccess(t, results["eu0"], "user-of-red")
	wantSuccess(t, results["eu1"], "user-of-blue")
	wantFailure(t, results["eu2"], transport.ErrConfig, transport.NotStarted, `the run is for the identity "red", and the worker has eu2 under another`)
	want := map[[3]string]bool{}
	for _, verb := range []transport.JobVerb{transport.JobStart, transport.JobRemove} {
		want[[3]string{"eu0", "red", string(verb)}], want[[3]string{"eu1", "blue", string(verb)}] = true, true
	}
	spy.mu.Lock()
	defer spy.mu.Unlock()
	if !maps.Equal(spy.seen, want) {
		t.Errorf("the runner was asked for %v, want %v", spy.seen, want)
	}

	// A worker of the first release, which would drop the identities, has no such activity.
	history := s.histories(h.ID())[0]
	for _, e := range history.Events {
		if a := e.GetActivityTaskScheduledEventAttributes(); a != nil && a.ActivityType.Name != "inhaul.Shard2" {
			t.Errorf("a shard went to the activity %s", a.ActivityType.Name)
		}
	}
	keep(t, "v2-identities", history)
}

func TestWorkersOwnIdentityHoldsIfTheRunGivesNone(t *testing.T) {
	var b inventory.Builder
	b.AddHost(inventory.Host{Name: "web1", Identity: "green"}, nil)
	a := activities{Config: Config{Inventory: must(b.Build())(t)}}
	if host := must(a.resolve(t.Context(), "web1", ""))(t); host.Identity != "green" {
		t.Errorf("the identity is %q", host.Identity)
	}
}

func TestARunCannotBorrowTheViaHostOfAnotherIdentity(t *testing.T) {
	var b inventory.Builder
	b.AddHost(inventory.Host{Name: "box", Connection: inventory.Podman}.WithVia(inventory.Host{Name: "web1", Identity: "green"}), nil)
	a := activities{Config: Config{Inventory: must(b.Build())(t)}}
	if host := must(a.resolve(t.Context(), "box", "green"))(t); host.Identity != "green" {
		t.Errorf("the identity is %q", host.Identity)
	}
	const want = `the run is for the identity "red", and the worker has web1 under another`
	if _, err := a.resolve(t.Context(), "box", "red"); err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}
