package sshtransport_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/sshtransport"
)

func ExampleNew() {
	_, err := sshtransport.New(
		sshtransport.WithUser("deploy"),
		sshtransport.WithKeyFiles("testdata/absent"),
		sshtransport.WithKnownHosts("testdata/known_hosts"),
	)
	fmt.Println(errors.Is(err, transport.ErrConfig))
	// Output: true
}

func ExampleTransport_Resolve() {
	t, err := sshtransport.New(sshtransport.WithUser("deploy"))
	if err != nil {
		log.Fatal(err)
	}
	defer t.Close()

	s, err := t.Resolve(context.Background(), inventory.Host{Name: "web1", SSHArgs: "-p 2222 -J gate"})
	fmt.Println(s.User, s.Address, s.Port, s.ProxyJump, err)
	// Output: deploy web1 2222 gate <nil>
}

func ExampleWithDialer() {
	t, err := sshtransport.New(sshtransport.WithDialer(func(_ context.Context, _, address string) (net.Conn, error) {
		return nil, fmt.Errorf("%s is outside the lab network", address)
	}))
	if err != nil {
		log.Fatal(err)
	}
	defer t.Close()

	_, err = t.Dial(context.Background(), inventory.Host{Name: "db3"})
	if e, ok := errors.AsType[*transport.Error](err); ok {
		fmt.Println(e.Kind, e.Phase, e.Effect)
		fmt.Println(e)
	}
	// Output:
	// unreachable dial not-started
	// db3:22 is outside the lab network; command not started
}

func ExampleWithHostKeyCheck() {
	trusted := map[string]string{} // fingerprints by address, as a database would hold them
	t, err := sshtransport.New(sshtransport.WithHostKeyCheck(sshtransport.HostKeyCheck{
		Verify: func(_ context.Context, server sshtransport.Server, key ssh.PublicKey) error {
			if trusted[server.Address] != ssh.FingerprintSHA256(key) {
				return errors.New("the key is not on record")
			}
			return nil
		},
	}))
	if err != nil {
		log.Fatal(err)
	}
	defer t.Close()

	conn, err := t.Dial(context.Background(), inventory.Host{Name: "web1"})
	if e, ok := errors.AsType[*sshtransport.HostKeyError](err); ok {
		fmt.Printf("%s shows %s. Trust it?\n", e.Server.Address, e.Fingerprint())
	} else if err == nil {
		_ = conn.Close()
	}
}
