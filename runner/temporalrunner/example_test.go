package temporalrunner_test

import (
	"context"
	"fmt"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/runner/temporalrunner"
)

// A mistake in the pattern is refused before Temporal hears of the run.
func ExampleStart() {
	var b inventory.Builder
	b.AddHost(inventory.Host{Name: "web1"}, map[string]any{"zone": "eu"})
	inv, err := b.Build()
	if err != nil {
		fmt.Println(err)
		return
	}
	var c client.Client // from client.Dial

	ctx := context.Background()
	run, err := temporalrunner.Start(ctx, c, temporalrunner.Request{
		Inventory: inv, Pattern: "web1,web2", ZoneVar: "zone", HomeZone: "eu",
		Work: temporalrunner.Work{Command: runner.Shell("apt-get -y upgrade"), MaxFailures: new(2)},
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	for res, err := range run.Results(ctx, nil) {
		fmt.Println(res.Host, res.Err, err)
	}
	// Output: start: the inventory has no host or group "web2"
}

// A workflow of your own migrates the database, and restarts the servers only if that went well.
func ExampleExecute() {
	release := func(ctx workflow.Context) ([]temporalrunner.Result, error) {
		results, err := temporalrunner.Execute(ctx, "eu", []string{"db1"}, temporalrunner.Work{
			Command: runner.Shell("./migrate"),
			EnvVars: map[string]string{"PGPASSWORD": "db_password"},
		})
		if err != nil || results[0].Err != nil {
			return results, err
		}
		return temporalrunner.Execute(ctx, "eu", []string{"web1", "web2"}, temporalrunner.Work{
			Command:     runner.Exec("systemctl", "restart", "app"),
			Concurrency: 1,
		})
	}
	_ = release // for the worker's RegisterWorkflow
}

// A worker that serves several tenants finds each host in its tenant's own inventory.
func ExampleIdentityOf() {
	tenants := map[string]*inventory.Inventory{} // by identity
	cfg := temporalrunner.Config{Resolve: func(ctx context.Context, name string) (inventory.Host, error) {
		identity := temporalrunner.IdentityOf(ctx)
		if inv, ok := tenants[identity]; ok {
			if host, ok := inv.Host(name); ok && host.Groups() != nil { // An unlisted localhost has none.
				return host, nil
			}
		}
		return inventory.Host{}, fmt.Errorf("the tenant %q has no host %s", identity, name)
	}}
	_, err := cfg.Resolve(context.Background(), "web1") // Outside a run there is no identity.
	fmt.Println(err)
	// Output: the tenant "" has no host web1
}
