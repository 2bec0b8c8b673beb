package temporalrunner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/watchdog"
)

// Config is what a worker needs to reach its zone's hosts. None of it enters the history.
type Config struct {
	// Runner is required. Close it once the worker has stopped.
	Runner runner.Runner
	// Inventory gives each host's settings and credentials. A host that it does not
	// list, localhost too, fails as [transport.ErrConfig]. So does one to which it gives
	// another Identity than the run does.
	Inventory *inventory.Inventory
	// Resolve does so in its place, for hosts or credentials that change. Set one of
	// the two. It is called concurrently, a few times for each host, and has 30 seconds.
	// [IdentityOf] tells it on whose behalf.
	Resolve func(ctx context.Context, name string) (inventory.Host, error)
	// Files is all that a run's Upload can read on this worker, and has to be the same on
	// all of a zone's workers. With nil, uploads fail as [transport.ErrConfig]. For a
	// directory use [os.Root.FS], since [os.DirFS] follows symbolic links out of it.
	Files fs.FS
	// Sink receives the results. The default is [DirSink]("").
	Sink Sink
	// JobOptions apply to every job, and have to be the same on all of a zone's
	// workers. [runner.WithJobReconnect] defaults to 10 minutes here.
	JobOptions []runner.JobOption
}

// Register puts inhaul's workflow and activities on w, which polls a [TaskQueue].
// A bad Config is an error of kind [transport.ErrConfig].
//
// Give w a WorkerStopTimeout, such as 15 seconds: it then hands its hosts over as it
// stops, where otherwise they wait out [Work].WorkerLostAfter.
func Register(w worker.Registry, cfg Config) error {
	switch {
	case w == nil:
		return configError("register", errors.New("the worker is nil"))
	case cfg.Runner == nil:
		return configError("register", errors.New("Config.Runner is nil"))
	case (cfg.Inventory == nil) == (cfg.Resolve == nil):
		return configError("register", errors.New("set one of Config.Inventory and Config.Resolve"))
	}
	if cfg.Sink == nil {
		dir, err := defaultDir()
		if err != nil {
			return configError("register", err)
		}
		cfg.Sink = DirSink(dir)
	}
	cfg.JobOptions = slices.Clone(cfg.JobOptions)
	a := &activities{Config: cfg, watchdog: watchdog.New()}
	w.RegisterWorkflowWithOptions(fleetWorkflow, workflow.RegisterOptions{Name: workflowName})
	for format := 1; format <= latestFormat; format++ {
		w.RegisterActivityWithOptions(a.runShard, activity.RegisterOptions{Name: activityFor(format)})
	}
	return nil
}

type activities struct {
	Config
	watchdog watchdog.Watchdog
}

type identityKey struct{}

// IdentityOf returns, within [Config].Resolve, the [inventory.Host] Identity that the
// run's starter gave the host. It is empty if there was none.
func IdentityOf(ctx context.Context) string {
	identity, _ := ctx.Value(identityKey{}).(string)
	return identity
}

// resolve returns the worker's settings for a host, under the identity that the run gives it, if any.
func (a *activities) resolve(ctx context.Context, name, identity string) (inventory.Host, error) {
	host, err := a.lookUp(context.WithValue(ctx, identityKey{}, identity), name)
	if err != nil || identity == "" {
		return host, err
	}
	// Its via hosts would take on the identity too, and keep their settings.
	for h, more := host, true; more; h, more = h.Via() {
		if h.Identity != "" && h.Identity != identity {
			return host, fmt.Errorf("the run is for the identity %q, and the worker has %s under another", identity, cmp.Or(h.Name, name))
		}
	}
	host.Identity = identity
	return host, nil
}

func (a *activities) lookUp(ctx context.Context, name string) (inventory.Host, error) {
	if a.Resolve != nil {
		return bounded(ctx, a.watchdog, "Config.Resolve", func(ctx context.Context) (inventory.Host, error) { return a.Resolve(ctx, name) })
	}
	// An unlisted localhost would be the worker's own machine, where the credentials are.
	host, ok := a.Inventory.Host(name)
	if !ok || host.Groups() == nil {
		return host, fmt.Errorf("the worker's inventory does not list %s", name)
	}
	return host, nil
}

// bounded calls the user's own code, and returns within callLimit even if that hangs or panics.
func bounded[T any](ctx context.Context, w watchdog.Watchdog, name string, fn func(context.Context) (T, error)) (T, error) {
	values := make(chan T, 1)
	err := w.Do(ctx, name, watchdog.Limits{Total: callLimit, Grace: heartbeatInterval}, func(ctx context.Context, _ watchdog.Progress) error {
		value, err := fn(ctx)
		values <- value
		return err
	})
	if err != nil {
		var zero T
		return zero, err
	}
	return <-values, nil
}
