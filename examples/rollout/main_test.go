package main

import (
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport/memtransport"
)

func TestMain(m *testing.M) {
	log.SetOutput(io.Discard)
	goleak.VerifyTestMain(m)
}

func TestRolloutStopsAtTheFirstBadWave(t *testing.T) {
	const reboot, check = "*shutdown -r*", "systemctl is-active app"
	for _, c := range []struct {
		name     string
		trouble  func(*memtransport.Fleet)
		left     string
		upgraded int
	}{
		{"no trouble", func(*memtransport.Fleet) {}, "[]", 8},
		{"a host does not come back", func(f *memtransport.Fleet) {
			f.On("web2", reboot, memtransport.GoDown(time.Hour))
		}, "[web2 web4 web5 web6 web7 web8]", 3},
		{"the release dies after it has started", func(f *memtransport.Fleet) {
			f.On("web1", check, memtransport.Exit(3))
			f.On("web1", check).Times(1)
		}, "[web2 web3 web4 web5 web6 web7 web8]", 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				fleet := memtransport.New()
				fleet.On("*", reboot, memtransport.GoDown(2*time.Minute))
				fleet.On("*", check)
				c.trouble(fleet)
				release := filepath.Join(t.TempDir(), "app-2")
				hosts, err1 := inventory.ParseHosts("web[1-8]")
				r, err2 := runner.New(runner.WithTransport(fleet))
				if err := errors.Join(err1, err2, os.WriteFile(release, []byte("version 2"), 0o600)); err != nil {
					t.Fatal(err)
				}
				defer r.Close()

				if summary := rollout(t.Context(), r, hosts, release); fmt.Sprint(summary.Retry) != c.left {
					t.Errorf("want %s left, got %v", c.left, summary)
				}
				for i, h := range hosts {
					if app, _ := fleet.ReadFile(h.Name, "/opt/app/app"); (string(app) == "version 2") != (i < c.upgraded) {
						t.Errorf("%s has %q", h, app)
					}
				}
			})
		})
	}
}
