package runner_test

import (
	"context"
	"fmt"
	"log"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport/memtransport"
)

func ExampleWithWaves() {
	fleet := memtransport.New()
	fleet.On("*", "*run_script upgrade.sh 1.4.2")
	fleet.On("web2", "*run_script upgrade.sh 1.4.2", memtransport.Stderr("no space left\n"), memtransport.Exit(1))
	r, err := runner.New(runner.WithTransport(fleet))
	if err != nil {
		log.Fatal(err)
	}
	defer r.Close()
	hosts, _ := inventory.ParseHosts("web[1-5]")

	upgrade := func(ctx context.Context, h inventory.Host) (runner.Result, error) {
		return runner.RunScript(ctx, r, h, runner.Script{Name: "upgrade.sh", Source: `apt-get install -y "app=$1"`, Args: []string{"1.4.2"}})
	}
	var summary runner.Summary
	for o := range runner.Each(context.Background(), hosts, upgrade,
		runner.WithWaves(runner.WaveSize{Hosts: 1}), runner.WithMaxFailures(0), runner.WithSummary(&summary)) {
		if o.Err == nil {
			fmt.Println(o.Host, "is upgraded")
		}
	}
	fmt.Println(summary)
	// Output:
	// web1 is upgraded
	// 1 succeeded, 1 failed, 3 skipped
	//   3 skipped: web[3-5]
	//     web3: skipped: another host failed, and the run tolerates no failure (WithMaxFailures)
	//   1 exit: web2
	//     web2: run: exit status 1: no space left
}

func ExampleFolder() {
	fleet := memtransport.New()
	fleet.On("*", "*gather_facts os", memtransport.Reply(`{"os": {"id": "debian", "version": "12"}}`))
	fleet.On("web3", "*gather_facts os", memtransport.Reply(`{"os": {"id": "debian", "version": "11"}}`))
	r, err := runner.New(runner.WithTransport(fleet))
	if err != nil {
		log.Fatal(err)
	}
	defer r.Close()
	hosts, _ := inventory.ParseHosts("web[1-5]")

	gather := func(ctx context.Context, h inventory.Host) (runner.Facts, error) {
		return runner.GatherFacts(ctx, r, h, runner.WithFacts(runner.FactOS))
	}
	var folder runner.Folder[string]
	for o := range runner.Each(context.Background(), hosts, gather) {
		folder.Add(o.Host.Name, o.Value.OS.ID+" "+o.Value.OS.Version)
	}
	for _, fold := range folder.Folds() {
		fmt.Println(fold)
	}
	// Output:
	// web[1-2,4-5] (4)
	//   debian 12
	// web3 (1)
	//   debian 11
}
