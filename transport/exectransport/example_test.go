package exectransport_test

import (
	"context"
	"fmt"
	"log"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport/exectransport"
	"github.com/inhaul/inhaul/transport/shelltransport"
)

// Any program that can start sh somewhere is a driver. This one is env, to have it run here.
func ExampleProgram() {
	driver := exectransport.New(exectransport.Program{
		Args: func(host inventory.Host, req shelltransport.Request) ([]string, error) {
			return append([]string{"env", "PLACE=" + host.Name}, req.Args...), nil
		},
		Direct: true,
	})
	router := runner.NewRouter(nil)
	router.Handle("env", driver)
	r, err := runner.New(runner.WithTransport(router))
	if err != nil {
		log.Fatal(err)
	}
	defer r.Close()

	res, err := r.Run(context.Background(), inventory.Host{Name: "here", Connection: "env"}, runner.Shell("echo $PLACE"))
	fmt.Println(string(res.Stdout), err)
	// Output:
	// here
	//  <nil>
}

// SSH hosts go through the system's ssh, and local and container hosts work as ever.
func ExampleSSH() {
	r, err := runner.New(runner.WithTransport(runner.NewRouter(exectransport.New(exectransport.SSH("ssh", "-K")))))
	if err != nil {
		log.Fatal(err)
	}
	defer r.Close()
}
