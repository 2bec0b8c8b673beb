package runner_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
)

func ExampleFS() {
	fleet := memtransport.New()
	fleet.WriteFile("web1", "/srv/app/releases/1/version", []byte("one"), 0o644)
	r, err := runner.New(runner.WithTransport(fleet))
	if err != nil {
		log.Fatal(err)
	}
	defer r.Close()

	app := runner.NewFS(context.Background(), r, inventory.Host{Name: "web1"}, "/srv/app")
	_, err = app.ReadLink("current")
	fmt.Println(errors.Is(err, fs.ErrNotExist), err)

	fmt.Println(app.Mkdir("releases/2", 0o755))
	fmt.Println(app.WriteFile("releases/2/version", []byte("two"), 0o644))
	fmt.Println(app.Symlink("releases/2", "current"))
	version, err := app.ReadFile("current/version")
	fmt.Println(string(version), err)
	fmt.Println(fs.Glob(app, "releases/*/version"))
	// Output:
	// true web1: readlink current: no such file or directory
	// <nil>
	// <nil>
	// <nil>
	// two <nil>
	// [releases/1/version releases/2/version] <nil>
}

func ExampleLock() {
	fleet := memtransport.New()
	fleet.On("*", "migrate", memtransport.Reply("3 tables changed\n"))
	r, err := runner.New(runner.WithTransport(fleet))
	if err != nil {
		log.Fatal(err)
	}
	defer r.Close()
	ctx, host := context.Background(), inventory.Host{Name: "db1"}

	lock, err := runner.Lock(ctx, r, host, "deploy")
	if err != nil {
		fmt.Println(err)
		return
	}
	// A second deployment, from this machine or any other, is told who has it.
	_, err = runner.Lock(ctx, r, host, "deploy")
	if held, ok := errors.AsType[*runner.LockHeldError](err); ok {
		fmt.Println(held.Name, transport.ErrorOf(err).Kind, transport.ErrorOf(err).Effect)
	}

	res, err := r.Run(lock.Context(), host, runner.Exec("migrate"))
	fmt.Printf("%q %v\n", res.Stdout, errors.Join(err, lock.Unlock()))
	// Output:
	// deploy conflict not-started
	// "3 tables changed\n" <nil>
}
