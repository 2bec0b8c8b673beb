package deploytest_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/inhaul/inhaul/internal/testing/deploytest"
	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/exectransport"
	"github.com/inhaul/inhaul/transport/localtransport"
	"github.com/inhaul/inhaul/transport/memtransport"
	"github.com/inhaul/inhaul/transport/sshtransport"
)

func TestMain(m *testing.M) { lab.Main(m) }

const (
	grace    = time.Second
	patience = 2 * time.Minute
)

var web = inventory.Host{Name: "web"}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newClient(t *testing.T, driver transport.Transport, opts ...runner.Option) *runner.Client {
	t.Helper()
	c, err := runner.New(append([]runner.Option{runner.WithTransport(driver), runner.WithGrace(grace)}, opts...)...)
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	return c
}

// sshDriver returns a driver that trusts s, also by way of addrs.
func sshDriver(t *testing.T, s *lab.Server, addrs ...string) transport.Transport {
	t.Helper()
	driver, err := sshtransport.New(sshtransport.WithKnownHosts(s.KnownHosts(t, addrs...)))
	must(t, err)
	t.Cleanup(func() { must(t, driver.Close()) })
	return driver
}

func asRoot(h inventory.Host) inventory.Host {
	h.Become = inventory.Become{Enabled: true, Password: inventory.NewSecret(lab.DefaultPassword)}
	return h
}

// onFleet runs f in fake time.
func onFleet(t *testing.T, f func(*testing.T, *memtransport.Fleet)) {
	synctest.Test(t, func(t *testing.T) { f(t, memtransport.New()) })
}

// runSuite runs everything, with this many sequences against the model.
func runSuite(t *testing.T, driver transport.Transport, host inventory.Host, sequences int) {
	tg := deploytest.Target{Runner: newClient(t, driver), Host: host, Dir: "/tmp"}
	t.Run("FS", func(t *testing.T) { deploytest.FS(t, tg) })
	t.Run("Standard", func(t *testing.T) { deploytest.Standard(t, tg) })
	t.Run("Model", func(t *testing.T) { deploytest.Model(t, tg, sequences) })
	t.Run("Lock", func(t *testing.T) { deploytest.Lock(t, tg, func() *runner.Client { return newClient(t, driver) }) })
}

func TestMemory(t *testing.T) {
	t.Parallel()
	runSuite(t, memtransport.New(), web, 40)
}

func TestSSH(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{})
	runSuite(t, sshDriver(t, s), s.Host("web"), 5)
}

func TestSudoOnATerminal(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{Sudo: lab.SudoRequireTTY})
	driver := sshDriver(t, s)
	tg := deploytest.Target{Runner: newClient(t, driver), Host: asRoot(s.Host("web")), Dir: "/root", SlowUploads: true}
	deploytest.FS(t, tg)
	deploytest.Lock(t, tg, func() *runner.Client { return newClient(t, driver) })
}

func TestLocal(t *testing.T) {
	t.Parallel()
	if !lab.Isolate(t, lab.Isolation{Unprivileged: true}) {
		return
	}
	driver := localtransport.New()
	t.Cleanup(func() { must(t, driver.Close()) })
	runSuite(t, driver, web, 5)
}

func TestAProgramAsTheChannel(t *testing.T) {
	t.Parallel()
	if !lab.Isolate(t, lab.Isolation{}) {
		return
	}
	driver := exectransport.New(exectransport.Chroot())
	t.Cleanup(func() { must(t, driver.Close()) })
	tg := deploytest.Target{Runner: newClient(t, driver), Host: inventory.Host{Name: "web", Address: "/"}, Dir: "/tmp"}
	deploytest.FS(t, tg)
	deploytest.Lock(t, tg, func() *runner.Client { return newClient(t, driver) })
}
