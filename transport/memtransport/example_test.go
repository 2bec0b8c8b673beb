package memtransport_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
)

// try stands in for the code under test, which would use a runner.
func try(fleet *memtransport.Fleet, host string, cmd transport.Command) {
	ctx := context.Background()
	fmt.Printf("%s: ", host)
	conn, err := fleet.Dial(ctx, inventory.Host{Name: host})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer func() { _ = conn.Close() }()
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stdout
	if status, err := conn.Run(ctx, cmd); err != nil {
		fmt.Println(err)
	} else if status != 0 {
		fmt.Println("exit status", status)
	}
}

func Example() {
	fleet := memtransport.New()
	fleet.On("web*", "df -h", memtransport.Reply("/dev/sda1 41%\n"))
	fleet.On("web2", "df -h", memtransport.DropLink())
	fleet.Inject("web3", memtransport.FailAt(transport.PhaseAuth, transport.ErrAuth))

	for _, host := range []string{"web1", "web2", "web3", "db1"} {
		try(fleet, host, transport.Command{Shell: "df -h"})
	}
	// Output:
	// web1: /dev/sda1 41%
	// web2: the host closed the connection; outcome unknown
	// web3: injected auth failure; command not started
	// db1: memtransport: the command is not scripted; add fleet.On("db1", "df -h", …)
}

func ExampleRule_Times() {
	fleet := memtransport.New()
	fleet.On("*", "apt-get *", memtransport.Reply("done\n"))
	fleet.On("*", "apt-get *", memtransport.Stderr("locked; "), memtransport.Exit(100)).Times(2)

	for range 3 {
		try(fleet, "web1", transport.Command{Shell: "apt-get install nginx"})
	}
	// Output:
	// web1: locked; exit status 100
	// web1: locked; exit status 100
	// web1: done
}

func ExampleFunc() {
	fleet := memtransport.New()
	fleet.On("*", "hostname", memtransport.Func(func(_ context.Context, p *memtransport.Process) (int, error) {
		_, err := io.WriteString(p.Stdout, p.Host.Name+".example.com\n")
		return 0, err
	}))

	try(fleet, "web1", transport.Command{Shell: "hostname"})
	// Output: web1: web1.example.com
}

func ExampleFleet_Calls() {
	fleet := memtransport.New()
	fleet.On("*", "crontab -", memtransport.ReadStdin(), memtransport.Reply("installed\n"))

	try(fleet, "web1", transport.Command{Shell: "crontab -", Stdin: strings.NewReader("@daily backup")})
	for _, call := range fleet.Calls() {
		fmt.Printf("%s ran %q with %q\n", call.Host, call.Command, call.Stdin)
	}
	// Output:
	// web1: installed
	// web1 ran "crontab -" with "@daily backup"
}
