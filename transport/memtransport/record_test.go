package memtransport_test

import (
	"errors"
	"reflect"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	mem "github.com/inhaul/inhaul/transport/memtransport"
)

func TestCalls(t *testing.T) {
	bubble(t, "as written, while running and after", func(t *testing.T, fleet *mem.Fleet) {
		fleet.On("*", "tee *", mem.ReadStdin(), mem.Sleep(time.Minute), mem.Exit(2))
		conn, start := dial(t, fleet, "web1"), time.Now()
		cmd := transport.Command{Args: []string{"tee", "f"}, Env: transport.Env{"A": "1"}, Stdin: strings.NewReader("text")}
		go func() { _, _ = run(t.Context(), conn, cmd) }()
		sleep(time.Second)

		want := mem.Call{
			Host: inventory.Host{Name: "web1"}, Command: transport.Command{Args: []string{"tee", "f"}, Env: transport.Env{"A": "1"}},
			Started: true, Stdin: "text", Start: start,
		}
		check := func(stats mem.Stats) {
			t.Helper()
			if got := fleet.Calls(); !reflect.DeepEqual(got, []mem.Call{want}) {
				t.Errorf("got %+v\nwant %+v", got, want)
			}
			if got := fleet.Stats(); got != stats {
				t.Errorf("got %+v, want %+v", got, stats)
			}
		}
		check(mem.Stats{Dials: 1, Conns: 1, Running: 1})

		sleep(time.Minute)
		_ = conn.Close()
		cmd.Args[1], cmd.Env["A"], fleet.Calls()[0].Command.Args[1] = "changed", "changed", "changed"
		want.End, want.ExitCode = start.Add(time.Minute), 2
		check(mem.Stats{Dials: 1})
	})
	bubble(t, "not started", func(t *testing.T, fleet *mem.Fleet) {
		_, _ = reach(t.Context(), fleet, "web1", sh("unscripted"))
		if calls := fleet.Calls(); len(calls) != 1 || calls[0].Started || !errors.Is(calls[0].Err, transport.ErrConfig) {
			t.Errorf("got %+v", calls)
		}
	})
	bubble(t, "bounded", func(t *testing.T, fleet *mem.Fleet) {
		fleet.On("*", "cat", mem.ReadStdin())
		for range 2 {
			_, _ = reach(t.Context(), fleet, "web1", transport.Command{Shell: "cat", Stdin: strings.NewReader(strings.Repeat("x", 3<<20))})
			if calls := fleet.Calls(); len(calls) != 1 || len(calls[0].Stdin) != 1<<20 {
				t.Errorf("got %d calls, want one with 1 MiB of its input", len(calls))
			}
			fleet.StopRecording()
		}
	})
}

// One operation is a dial, a command and a close on each of 40,000 hosts.
func BenchmarkFleet(b *testing.B) {
	const hosts = 40_000
	heap := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc)
	}
	for name, record := range map[string]bool{"recorded": true, "unrecorded": false} {
		b.Run(name, func(b *testing.B) {
			var fleet *mem.Fleet
			before := heap()
			for b.Loop() {
				if fleet = mem.New(); !record {
					fleet.StopRecording()
				}
				fleet.On("web*", "df -h", mem.Reply("41%\n"))
				for i := range hosts {
					if _, err := reach(b.Context(), fleet, "web"+strconv.Itoa(i), sh("df -h")); err != nil {
						b.Fatal(err)
					}
				}
			}
			b.ReportMetric((heap()-before)/hosts, "kept-B/host")
			runtime.KeepAlive(fleet)
		})
	}
}
