// Service is an HTTP service through which several tenants work on their own hosts.
//
//	service -listen 127.0.0.1:8080 -tenants tenants.json
//
// Each tenant has a token, a private key, and hosts whose keys it has to accept:
//
//	{"acme": {"token": "…", "key_file": "acme.key", "hosts": {"web": {"Address": "192.0.2.7", "User": "deploy"}}}}
//
// Every request carries the token, as "Authorization: Bearer …".
//
//	POST /hosts/{host}/run        runs the body, and streams its output; the trailer Outcome says how it ended
//	POST /hosts/{host}/terminal   a login shell: the body is a stream of JSON, {"keys": "ls\n"} or {"columns": 132, "rows": 50}
//	POST /trust/{fingerprint}     accepts the host key that a refusal has shown
//	POST /revoke                  ends the tenant's access, and all that it has running
//
// On SIGTERM it lets running work finish for up to 20 seconds.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

func main() {
	address := flag.String("listen", "127.0.0.1:8080", "the address to serve at")
	file := flag.String("tenants", "tenants.json", "the file of tenants")
	flag.Parse()
	if err := run(*address, *file); err != nil {
		log.Fatal(err)
	}
}

func run(address, file string) error {
	tenants, err := readTenants(file)
	if err != nil {
		return err
	}
	ssh, err := tenants.sshTransport()
	if err != nil {
		return err
	}
	defer ssh.Close()
	l, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return serve(ctx, l, tenants, ssh, 20*time.Second)
}

// serve serves until ctx ends, and then gives running work up to drain to finish.
func serve(ctx context.Context, l net.Listener, tenants *tenants, hosts transport.Transport, drain time.Duration) error {
	client, err := runner.New(runner.WithTransport(hosts))
	if err != nil {
		return errors.Join(err, l.Close())
	}
	server := &http.Server{Handler: newHandler(client, tenants), ReadHeaderTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l) }()
	select {
	case err := <-failed:
		return errors.Join(err, client.Close())
	case <-ctx.Done():
	}

	// The client first: a response ends when its command does, and says how.
	draining, cancel := context.WithTimeout(context.Background(), drain)
	defer cancel()
	err = client.Shutdown(draining)
	flushing, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if server.Shutdown(flushing) != nil {
		_ = server.Close() // on callers who do not read, or keep their terminal's input open
	}
	return err
}
