package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
	"github.com/inhaul/inhaul/transport/sshtransport"
)

func TestMain(m *testing.M) { lab.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newClient(t *testing.T, driver transport.Transport) *runner.Client {
	r, err := runner.New(runner.WithTransport(driver))
	must(t, err)
	t.Cleanup(func() { must(t, r.Close()) })
	return r
}

// newPlan returns the plan for a release whose configuration is "good", "invalid" or "crashes".
func newPlan(t *testing.T, name, config string) plan {
	dir := filepath.Join(t.TempDir(), name)
	must(t, errors.Join(
		os.MkdirAll(dir+"/bin", 0o755), os.WriteFile(dir+"/bin/app", []byte("#!/bin/sh\n! grep -q invalid app.ini\n"), 0o755),
		os.WriteFile(dir+"/app.ini", []byte(config), 0o600), os.WriteFile(dir+"/build.log", nil, 0o644),
	))
	return plan{release: dir, owner: lab.OtherUser, keep: 1, soak: time.Minute, log: log.New(io.Discard, "", 0)}
}

// newFleet returns hosts on which the application behaves as it does on the real one.
func newFleet() *memtransport.Fleet {
	fleet := memtransport.New()
	failIf := func(config string, dir func(*memtransport.Process) string) memtransport.Step {
		return memtransport.Func(func(_ context.Context, p *memtransport.Process) (int, error) {
			content, err := fleet.ReadFile(p.Host.Name, dir(p)+"/app.ini")
			if string(content) == config {
				return 1, err
			}
			return 0, err
		})
	}
	fleet.On("*", "*/bin/app check-config", failIf("invalid", func(p *memtransport.Process) string { return p.Command.Dir }))
	fleet.On("*", healthy.String(), failIf("crashes", func(*memtransport.Process) string { return root + "/current" }))
	fleet.On("*", restart.String())
	return fleet
}

func TestLifeCycleInMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { testLifeCycle(t, newClient(t, newFleet()), inventory.Host{Name: "web"}) })
}

func TestLifeCycleOverSSH(t *testing.T) {
	s := lab.Start(t, lab.Options{Sudo: lab.SudoPassword, Files: map[string]string{
		"/usr/local/bin/systemctl": "#!/bin/sh\n[ $1 = restart ] || ! grep -q crashes /srv/app/current/app.ini\n",
	}})
	driver, err := sshtransport.New(sshtransport.WithKnownHosts(s.KnownHosts(t)))
	must(t, err)
	t.Cleanup(func() { must(t, driver.Close()) })
	host := s.Host("web")
	host.Become = inventory.Become{Enabled: true, Password: inventory.NewSecret(lab.DefaultPassword)}
	testLifeCycle(t, newClient(t, driver), host)
}

func testLifeCycle(t *testing.T, r runner.Runner, host inventory.Host) {
	files := runner.NewFS(t.Context(), r, host, root)
	state := func() string {
		current, _ := files.ReadLink("current")
		previous, _ := files.ReadLink("previous")
		releases, err := fs.Glob(files, "releases/*")
		must(t, err)
		return strings.ReplaceAll(fmt.Sprint(current, " ", previous, " ", releases), "releases/", "")
	}
	carryOut := func(p plan) (said string, ok bool) {
		var out strings.Builder
		p.log = log.New(&out, "", 0)
		ok = rollout(t.Context(), r, []inventory.Host{host}, p).OK()
		return out.String(), ok
	}
	was := state()
	for _, c := range []struct {
		name, config string
		rollback, ok bool
		want         string
	}{
		{name: "1", config: "good", ok: true, want: "1  [1]"},
		{name: "1", rollback: true, want: "1  [1]"},
		{name: "2", config: "good", ok: true, want: "2 1 [1 2]"},
		{name: "2", config: "good", ok: true, want: "2 1 [1 2]"},
		{name: "2", config: "changed", want: "2 1 [1 2]"},
		{name: "3", config: "invalid", want: "2 1 [1 2 3]"},
		{name: "4", config: "crashes", want: "2 1 [1 2 3 4]"},
		{name: "5", config: "good", ok: true, want: "5 2 [2 4 5]"},
		{name: "5", rollback: true, ok: true, want: "2 2 [2 4 5]"},
		{name: "5", rollback: true, ok: true, want: "2 2 [2 4 5]"},
	} {
		p := newPlan(t, c.name, c.config)
		p.rollback, p.dryRun = c.rollback, true
		predicted, _ := carryOut(p)
		if is := state(); is != was {
			t.Fatalf("%+v: the dry run has changed %s to %s", c, was, is)
		}
		p.dryRun = false
		said, ok := carryOut(p)
		if was = state(); ok != c.ok || was != c.want || ok && said != predicted {
			t.Fatalf("%+v: got %s, %v\n%sThe dry run said:\n%s", c, was, ok, said, predicted)
		}
	}
	info, err := files.Stat("current/app.ini")
	must(t, err)
	if owner := info.Sys().(runner.FileOwner); owner.User != lab.OtherUser || owner.Group != lab.OtherUser {
		t.Errorf("the configuration belongs to %+v", owner)
	}
	if _, err := files.Stat("current/build.log"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the excluded file: %v", err)
	}
}

func TestRolloutStopsAtTheFirstBadWave(t *testing.T) {
	for _, c := range []struct {
		name     string
		trouble  func(*testing.T, *memtransport.Fleet)
		left     string
		upgraded string
	}{
		{"no trouble", func(*testing.T, *memtransport.Fleet) {}, "[]", "12345678"},
		{"another deployment holds a host", func(t *testing.T, f *memtransport.Fleet) {
			lock, err := runner.Lock(t.Context(), newClient(t, f), inventory.Host{Name: "web2"}, "app")
			must(t, err)
			t.Cleanup(func() { must(t, lock.Unlock()) })
		}, "[web2 web4 web5 web6 web7 web8]", "13"},
		{"the release dies after it has started", func(_ *testing.T, f *memtransport.Fleet) {
			f.On("web1", healthy.String(), memtransport.Exit(3))
			f.On("web1", healthy.String()).Times(1)
		}, "[web2 web3 web4 web5 web6 web7 web8]", "1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				fleet := newFleet()
				c.trouble(t, fleet)
				hosts, err := inventory.ParseHosts("web[1-8]")
				must(t, err)
				if summary := rollout(t.Context(), newClient(t, fleet), hosts, newPlan(t, "2", "good")); fmt.Sprint(summary.Retry) != c.left {
					t.Errorf("want %s left, got %v", c.left, summary)
				}
				for _, h := range hosts {
					if _, err := fleet.ReadFile(h.Name, root+"/current/app.ini"); (err == nil) != strings.Contains(c.upgraded, h.Name[3:]) {
						t.Errorf("%s: %v", h, err)
					}
				}
			})
		})
	}
}
