package runner_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
)

// The examples run on a scripted fleet. Without WithTransport, a Client uses SSH.
func Example() {
	fleet := memtransport.New()
	fleet.On("web*", "uname -s", memtransport.Reply("Linux\n"))

	r, err := runner.New(runner.WithTransport(fleet), runner.WithIdleTimeout(2*time.Minute))
	if err != nil {
		log.Fatal(err)
	}
	defer r.Close()

	res, err := r.Run(context.Background(), inventory.Host{Name: "web1"}, runner.Exec("uname", "-s"))
	fmt.Printf("%q %v\n", res.Stdout, err)
	// Output: "Linux\n" <nil>
}

// An error says what went wrong, and what became of the command.
func ExampleClient_Run_errors() {
	fleet := memtransport.New()
	fleet.On("web1", "deploy", memtransport.Stderr("no space left\n"), memtransport.Exit(3))
	fleet.On("web2", "deploy", memtransport.Hang())
	fleet.Down("web3", time.Hour)
	r, err := runner.New(runner.WithTransport(fleet))
	if err != nil {
		log.Fatal(err)
	}
	defer r.Close()

	for name, idle := range map[string]time.Duration{"web1": time.Minute, "web2": 10 * time.Millisecond, "web3": time.Minute} {
		cmd := runner.Command{Shell: "deploy", Limits: runner.Limits{Idle: idle}}
		_, err := r.Run(context.Background(), inventory.Host{Name: name}, cmd)
		if e, ok := errors.AsType[*transport.Error](err); ok {
			fmt.Printf("%s, safe to retry %v: %v\n", e.Kind, e.Effect == transport.NotStarted, e)
		}
	}
	// Unordered output:
	// exit, safe to retry false: web1: run: exit status 3: no space left
	// idle, safe to retry false: web2: run: no output for 10ms (Limits.Idle); command stopped
	// unreachable, safe to retry true: web3: connect: the host is down; command not started
}

// Input and output stream, and data travels in Env, where no shell reads it as code.
func ExampleClient_Run_streams() {
	fleet := memtransport.New()
	fleet.On("db1", "psql *", memtransport.ReadStdin(), memtransport.Reply("VACUUM\n"))
	r, err := runner.New(runner.WithTransport(fleet))
	if err != nil {
		log.Fatal(err)
	}
	defer r.Close()

	_, err = r.Run(context.Background(), inventory.Host{Name: "db1"}, runner.Command{
		Shell:  `psql "$DATABASE"`,
		Env:    map[string]string{"DATABASE": "orders"},
		Stdin:  strings.NewReader("VACUUM;\n"),
		Stdout: os.Stdout,
	})
	fmt.Println(err)
	// Output:
	// VACUUM
	// <nil>
}

// A switch has no sh, stops at its pager, and never exits.
func ExampleClient_Run_prompts() {
	fleet := memtransport.New()
	fleet.On("switch1", "show ports", memtransport.Reply("1 up\n--More--"), memtransport.Reply("\n2 down\nswitch1# "), memtransport.Hang())
	r, err := runner.New(runner.WithTransport(fleet))
	if err != nil {
		log.Fatal(err)
	}
	defer r.Close()

	res, err := r.Run(context.Background(), inventory.Host{Name: "switch1"}, runner.Command{
		Shell: "show ports",
		Raw:   true,
		Prompts: []runner.Prompt{
			{Pattern: regexp.MustCompile(`--More--$`), Answer: " ", Repeat: true},
			{Pattern: regexp.MustCompile(`# $`), Final: true},
		},
	})
	fmt.Printf("%q %v\n", res.Stdout, err)
	// Output: "1 up\n--More--\n2 down\nswitch1# " <nil>
}

func ExampleWithMultiplex() {
	r, err := runner.New(
		runner.WithTransport(memtransport.New()),
		runner.WithMultiplex(runner.Multiplex{SessionsPerConn: 4, KeepIdle: 5 * time.Minute}),
	)
	if err != nil {
		log.Fatal(err)
	}
	defer r.Close()

	for range 3 {
		if _, err := runner.Ping(context.Background(), r, inventory.Host{Name: "web1"}); err != nil {
			fmt.Println(err)
		}
	}
	stats := r.Stats()
	fmt.Println(stats.Dials, "dial,", stats.Reuses, "reuses")
	// Output: 1 dial, 2 reuses
}

// audited is a Runner that logs each command.
type audited struct{ runner.Runner }

func (a audited) Run(ctx context.Context, host inventory.Host, cmd runner.Command) (runner.Result, error) {
	res, err := a.Runner.Run(ctx, host, cmd)
	fmt.Printf("audit: %s ran %q: status %d\n", host, cmd, res.ExitCode)
	return res, err
}

// A wrapper sees what the package's functions do, too.
func ExampleRunner() {
	client, err := runner.New(runner.WithTransport(memtransport.New()))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	_, err = runner.Ping(context.Background(), audited{client}, inventory.Host{Name: "web1"})
	fmt.Println(err)
	// Output:
	// audit: web1 ran "true": status 0
	// <nil>
}
