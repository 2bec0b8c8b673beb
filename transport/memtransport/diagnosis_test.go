package memtransport_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
)

func ExampleDiagnosed() {
	fleet := memtransport.New()
	fleet.On("web17", "df -h",
		memtransport.Diagnosed(transport.Diagnosis{
			Kind: transport.BlockedOnMount, PID: 812, Target: "/mnt/share",
			Detail: "df (pid 812) is blocked on the nfs4 mount /mnt/share",
		}),
		memtransport.Hang())
	r, err := runner.New(runner.WithTransport(fleet), runner.WithIdleTimeout(500*time.Millisecond))
	if err != nil {
		panic(err)
	}
	defer r.Close()

	_, err = r.Run(context.Background(), inventory.Host{Name: "web17"}, runner.Shell("df -h"))
	fmt.Println(err)
	if e, ok := errors.AsType[*transport.Error](err); ok && e.Diagnosis != nil {
		fmt.Println(e.Diagnosis.Kind, e.Diagnosis.Target)
	}
	// Output:
	// web17: run: no output for 500ms (WithIdleTimeout); df (pid 812) is blocked on the nfs4 mount /mnt/share; command stopped
	// mount /mnt/share
}
