package runner_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
)

// serviceFleet returns a Client on an in-memory fleet, and one of its hosts.
func serviceFleet() (*runner.Client, *memtransport.Fleet, inventory.Host) {
	fleet := memtransport.New()
	fleet.On("*", "tail -F app.log", memtransport.Reply("started\n"), memtransport.Hang())
	fleet.Serve("*", "tcp", "localhost:5432", func(c net.Conn) { _, _ = io.WriteString(c, "ready\n") })
	r, err := runner.New(runner.WithTransport(fleet))
	if err != nil {
		log.Fatal(err)
	}
	return r, fleet, inventory.Host{Name: "web1"}
}

func ExampleStart() {
	r, _, host := serviceFleet()
	defer r.Close()
	ctx := context.Background()

	p, err := runner.Start(ctx, r, host, runner.Exec("tail", "-F", "app.log"))
	if err != nil {
		fmt.Println(err)
		return
	}
	line, _ := bufio.NewReader(p.Stdout).ReadString('\n')
	fmt.Print(line)
	fmt.Println(p.Signal(ctx, transport.SIGTERM))
	res, _ := p.Wait()
	fmt.Println(res.ExitCode, res.Signaled)
	// Output:
	// started
	// <nil>
	// 143 true
}

func ExampleListen() {
	r, fleet, host := serviceFleet()
	defer r.Close()

	l, err := runner.Listen(context.Background(), r, host, "tcp", "localhost:8080")
	if err != nil {
		fmt.Println(err)
		return
	}
	defer l.Close()
	go func() { // a process on the host
		conn, _ := fleet.Connect("web1", "tcp", "localhost:8080")
		_, _ = io.WriteString(conn, "hello\n")
		conn.Close()
	}()
	conn, _ := l.Accept()
	defer conn.Close()
	_, _ = io.Copy(os.Stdout, conn)
	// Output: hello
}

func ExampleForward() {
	r, _, host := serviceFleet()
	defer r.Close()

	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		fmt.Println(err)
		return
	}
	go func() { _ = runner.Forward(context.Background(), r, host, l, "tcp", "localhost:5432") }()
	conn, _ := net.Dial("tcp", l.Addr().String())
	defer conn.Close()
	_, _ = io.Copy(os.Stdout, conn)
	// Output: ready
}

func ExampleWaitForPort() {
	r, _, host := serviceFleet()
	defer r.Close()
	fmt.Println(runner.WaitForPort(context.Background(), r, host, "tcp", "localhost:5432", time.Minute))
	// Output: <nil>
}

func ExampleWaitForCommand() {
	r, fleet, host := serviceFleet()
	defer r.Close()
	fleet.On("*", "pg_isready")
	fleet.On("*", "pg_isready", memtransport.Exit(2)).Times(1)

	_, err := runner.WaitForCommand(context.Background(), r, host, runner.Exec("pg_isready"), time.Minute)
	fmt.Println(err, fleet.Operations())
	// Output: <nil> [web1: run pg_isready web1: run pg_isready]
}

func ExampleClient_Shutdown() {
	r, _, host := serviceFleet()
	p, _ := runner.Start(context.Background(), r, host, runner.Exec("tail", "-F", "app.log"))

	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Millisecond)
	defer cancel()
	fmt.Println(r.Shutdown(ctx))
	_, err := p.Wait()
	fmt.Println(err)
	// Output:
	// close: operations were still under way, and were ended: context deadline exceeded
	// web1: run: the runner was closed; command stopped
}

func ExampleClient_DropIdentity() {
	r, _, host := serviceFleet()
	defer r.Close()
	host.Identity = "tenant 7"
	p, _ := runner.Start(context.Background(), r, host, runner.Exec("tail", "-F", "app.log"))

	r.DropIdentity("tenant 7")
	_, err := p.Wait()
	fmt.Println(err)
	// Output: web1: run: the identity was dropped; command stopped
}

func ExamplePrefixer() {
	lines := runner.NewPrefixer(os.Stdout)
	web1, web2 := lines.Writer("web1"), lines.Writer("web2") // each is a Command's Stdout
	fmt.Fprint(web1, "half a ")
	fmt.Fprint(web2, "a line\n")
	fmt.Fprint(web1, "line")
	web1.Close()
	// Output:
	// web2: a line
	// web1: half a line
}

func ExampleLoginShell() {
	r, fleet, host := serviceFleet()
	defer r.Close()
	ctx := context.Background()
	shell := runner.LoginShell(runner.Terminal{Type: "xterm-256color", Size: runner.Size{Columns: 120, Rows: 40}})
	fleet.On("*", shell.Shell, memtransport.Reply("$ "), memtransport.Hang())

	p, err := runner.Start(ctx, r, host, shell)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer func() { _, _ = p.Stop() }()
	prompt, _ := bufio.NewReader(p.Stdout).ReadString(' ')
	fmt.Printf("%q\n", prompt)
	fmt.Println(p.Resize(ctx, runner.Size{Columns: 132, Rows: 50}))
	// Output:
	// "$ "
	// <nil>
}
