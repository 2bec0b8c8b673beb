//go:build unix

package exectransport_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/exectransport"
	"github.com/inhaul/inhaul/transport/memtransport"
	"github.com/inhaul/inhaul/transport/sshtransport"
	"github.com/inhaul/inhaul/transport/transporttest"
)

// A site is a container that only root can enter, on an SSH host behind a jump host.
type site struct {
	table
	server    *lab.Server
	link      *lab.Proxy
	ssh       *sshtransport.Transport
	host, box inventory.Host
}

func newSite(t *testing.T) site {
	t.Helper()
	t.Parallel()
	s := lab.Start(t, lab.Options{Cgroup: true, Sudo: lab.SudoPassword})
	s.MustRun(t, lab.ContainerScript(t))
	link := lab.StartProxy(t, s.Addr())
	ssh, err := sshtransport.New(sshtransport.WithKnownHosts(s.KnownHosts(t, link.Addr())), sshtransport.WithKeyFiles(s.KeyFile))
	lab.Check(t, err)
	t.Cleanup(func() { lab.Check(t, ssh.Close()) })
	host := s.Host("builder")
	host.SSHArgs = fmt.Sprintf("-J %s@%s", lab.User, link.Addr())
	host.Become = inventory.Become{Enabled: true, Password: inventory.NewSecret(lab.DefaultPassword)}
	return site{table{s.ProcessTable}, s, link, ssh, host, podman(lab.Container).WithVia(host)}
}

func (s site) client(t *testing.T, opts ...runner.Option) *runner.Client {
	return newClient(t, append(opts, runner.WithTransport(runner.NewRouter(s.ssh)))...)
}

// borrowing dials as a runner's pool would, with the way to via hosts that it has seen one give.
type borrowing struct {
	transport.Transport
	via transport.ViaRunner
}

func (b *borrowing) Dial(ctx context.Context, host inventory.Host) (transport.Conn, error) {
	if b.via == nil {
		b.via = transport.ViaRunnerOf(ctx)
	}
	return b.Transport.Dial(transport.WithViaRunner(ctx, b.via), host)
}

func TestAContainerOnAnSSHHostConforms(t *testing.T) {
	s := newSite(t)
	driver, router := &borrowing{Transport: exectransport.New(exectransport.Podman())}, runner.NewRouter(s.ssh)
	router.Handle(inventory.Podman, driver)
	r := newClient(t, runner.WithTransport(router))
	wantOutput(t, r, s.box, runner.Shell("ls /bin/busybox"), "/bin/busybox\n")

	transporttest.Run(t, driver, s.box)
	transporttest.RunFiles(t, driver, s.box)
	lab.Check(t, r.Close())
	s.WaitNoProcesses(t)
}

func TestAContainerOnAnSSHHost(t *testing.T) {
	s := newSite(t)

	t.Run("the other host's connection is shared, and never filled", func(t *testing.T) {
		r := s.client(t, runner.WithMultiplex(runner.Multiplex{SessionsPerConn: 2, ConnsPerHost: 1}))
		wantOutput(t, r, s.host, runner.Shell("id -un"), "root\n")
		wantOutput(t, r, s.box, runner.Shell("true"), "")
		if dials := r.Stats().Dials; dials != 2 {
			t.Errorf("%d dials, want one for each host", dials)
		}
		var running sync.WaitGroup
		for i := range 3 { // each waits for all the others
			box := s.box
			box.Name, box.Address = fmt.Sprint("box", i), lab.Container
			running.Go(func() {
				wantOutput(t, r, box, runner.Shell(fmt.Sprintf(": >/tmp/%d; until [ -e /tmp/0 -a -e /tmp/1 -a -e /tmp/2 ]; do sleep 0.1; done", i)), "")
			})
		}
		running.Wait()
	})
	t.Run("errors name the host on the way", func(t *testing.T) {
		r, stranger := s.client(t), s.host
		stranger.Become.Password = inventory.NewSecret("wrong")
		_, err := r.Run(t.Context(), s.box.WithVia(stranger), runner.Shell("true"))
		wantError(t, err, "become/not-started", "box: run via builder: ")
		_, err = r.Run(t.Context(), podman("nothing").WithVia(s.host), runner.Shell("true"))
		wantError(t, err, "unreachable/not-started", "no such container")
	})
	t.Run("a chroot", func(t *testing.T) {
		r, jail := s.client(t), inventory.Host{Name: lab.Jail, Connection: inventory.Chroot}.WithVia(s.host)
		_, err := s.start(t, r, jail).Stop()
		wantError(t, err, "canceled/stopped")
		s.await(t, 0)
	})
	t.Run("Close ends the tree, and says so", func(t *testing.T) {
		r := s.client(t)
		p := s.start(t, r, s.box)
		lab.Check(t, r.Close())
		_, err := p.Wait()
		wantError(t, err, "canceled/stopped")
		s.await(t, 0)
	})
	for _, fault := range []string{"cut", "silent"} {
		t.Run("the link is "+fault, func(t *testing.T) {
			p := s.start(t, s.client(t, runner.WithLostAfter(5*time.Second)), s.box)
			map[string]func(){"cut": s.link.Cut, "silent": s.link.Freeze}[fault]()
			_, err := p.Wait()
			wantError(t, err, "lost/unknown")
			s.await(t, 0)
		})
	}
	s.WaitNoProcesses(t)
}

func TestHostsOnAViaHostLeaveRoomForItsConnection(t *testing.T) {
	s := newSite(t)
	client := s.client(t, runner.WithMultiplex(runner.Multiplex{MaxConns: 1}), runner.WithStartTimeout(time.Minute))
	var calls sync.WaitGroup
	for i := range 3 {
		jail := inventory.Host{Name: fmt.Sprint("jail", i), Address: "/", Connection: inventory.Chroot}.WithVia(s.host)
		calls.Go(func() {
			if res, err := client.Run(t.Context(), jail, runner.Shell("echo in")); err != nil || string(res.Stdout) != "in\n" {
				t.Errorf("%s printed %q, with error %v", jail.Name, res.Stdout, err)
			}
		})
	}
	calls.Wait()
}

func TestAViaHostKeepsItsIdentityUnlessTheContainerHasOne(t *testing.T) {
	for identity, want := range map[string]string{"": "ops", "ann": "ann"} {
		fleet := memtransport.New()
		fleet.RefuseIdentity("builder", want)
		box := podman("box").WithVia(inventory.Host{Name: "builder", Identity: "ops"})
		box.Identity = identity
		_, err := newClient(t, runner.WithTransport(runner.NewRouter(fleet))).Run(t.Context(), box, runner.Shell("true"))
		wantError(t, err, "auth/not-started", "via builder")
	}
}
