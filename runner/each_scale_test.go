package runner_test

import (
	"context"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
)

const auditedAtOnce = 200

// auditFleet has each host run a script and send back a report. One host in a
// hundred hangs. It calls sample now and then.
func auditFleet(t testing.TB, fleet *memtransport.Fleet, r runner.Runner, hosts, reportSize int, sample func()) {
	fleet.StopRecording()
	fleet.On("*", "*run_script*")
	fleet.On("*17", "*run_script*", memtransport.Hang())
	fleet.WriteFile("*", "/tmp/report", make([]byte, reportSize), 0o600)
	audit := func(ctx context.Context, h inventory.Host) (string, error) {
		if _, err := runner.RunScript(ctx, r, h, runner.Script{Source: "last >/tmp/report", BecomeUser: "root"}); err != nil {
			return "", err
		}
		var report strings.Builder
		_, err := r.Download(ctx, h, runner.Download{Remote: "/tmp/report", Writer: &report})
		return report.String(), err
	}
	var s runner.Summary
	fetched := 0
	for o := range runner.Each(t.Context(), fleetHosts(hosts), audit,
		runner.WithConcurrency(auditedAtOnce), runner.WithHostTimeout(5*time.Second), runner.WithSummary(&s)) {
		if fetched += len(o.Value); o.Index%1000 == 999 {
			sample()
		}
	}
	if s.Succeeded != hosts*99/100 || fetched != s.Succeeded*reportSize || len(s.Causes) != 1 || s.Causes[0].Err.Kind != transport.ErrTimeout {
		t.Errorf("fetched %d bytes; %v", fetched, s)
	}
}

func TestEachAudits40000Hosts(t *testing.T) {
	hosts := 40_000
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		hosts /= 10 // the detector makes each several times as dear
	}
	onFleet(t, func(t *testing.T, fleet *memtransport.Fleet, r runner.Runner) {
		before := runtime.NumGoroutine()
		auditFleet(t, fleet, r, hosts, 16, func() {
			// The pool keeps 512 idle connections.
			if n, s := runtime.NumGoroutine()-before, fleet.Stats(); n > 10*auditedAtOnce || s.Running > auditedAtOnce || s.Conns > 512+4*auditedAtOnce {
				t.Fatalf("%d goroutines and %+v, for %d hosts at once", n, s, auditedAtOnce)
			}
		})
	})
}

func BenchmarkEachAudits40000Hosts(b *testing.B) {
	var peak uint64
	for b.Loop() {
		fleet := memtransport.New()
		auditFleet(b, fleet, newClient(b, runner.WithTransport(fleet)), 40_000, 16<<10, func() {
			var m runtime.MemStats
			runtime.ReadMemStats(&m)
			peak = m.Sys // which never falls
		})
	}
	if b.ReportMetric(float64(peak>>20), "peak-MiB"); peak > 256<<20 {
		b.Errorf("the process took %d MiB, over its 256", peak>>20)
	}
}
