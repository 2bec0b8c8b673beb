package runner_test

import (
	"fmt"
	"io"
	"os"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/runner"
)

// bothWays measures moving source to a host and back again, each time to a new place.
func bothWays(b *testing.B, source string, roundTrip time.Duration, report func(*testing.B)) {
	for _, way := range []string{"SFTP", "shell"} {
		s := startFileSite(b, lab.Options{NoSFTP: way == "shell"})
		s.upload(b, runner.Upload{Local: source, Remote: "source"})
		s.link.SetRoundTrip(roundTrip)
		b.Run(way+"/up", func(b *testing.B) {
			for b.Loop() {
				s.upload(b, runner.Upload{Local: source, Remote: "copy"})
				b.StopTimer()
				s.MustRun(b, "rm -r /home/lab/copy")
				b.StartTimer()
			}
			report(b)
		})
		b.Run(way+"/down", func(b *testing.B) {
			for b.Loop() {
				s.download(b, runner.Download{Remote: "source", Local: b.TempDir() + "/copy"})
			}
			report(b)
		})
	}
}

func BenchmarkTransferLargeFile(b *testing.B) {
	source := b.TempDir() + "/large"
	seedFile(b, source, randomContent(1, 256<<20))
	for _, roundTrip := range []time.Duration{0, 40 * time.Millisecond} {
		b.Run(roundTrip.String(), func(b *testing.B) { bothWays(b, source, roundTrip, func(*testing.B) {}) })
	}
}

func BenchmarkTransferSmallFiles(b *testing.B) {
	source := b.TempDir()
	for i := range 1000 {
		seedFile(b, fmt.Sprint(source, "/", i), randomContent(byte(i), 4<<10))
	}
	for _, roundTrip := range []time.Duration{40 * time.Millisecond, 200 * time.Millisecond} {
		b.Run(roundTrip.String(), func(b *testing.B) {
			bothWays(b, source, roundTrip, func(b *testing.B) {
				b.ReportMetric(float64(b.Elapsed())/float64(roundTrip)/float64(b.N), "round-trips/op")
			})
		})
	}
}

// BenchmarkTransferMemory moves 2 GiB each way, and reports the most memory that
// the program had mapped, the delaying proxy's included. Run it alone.
func BenchmarkTransferMemory(b *testing.B) {
	source := b.TempDir() + "/huge"
	seedFile(b, source, nil)
	if err := os.Truncate(source, 2<<30); err != nil {
		b.Fatal(err)
	}
	s := startFileSite(b, lab.Options{})
	s.link.SetRoundTrip(40 * time.Millisecond)
	for b.Loop() {
		s.upload(b, runner.Upload{Local: source, Remote: "huge"})
		s.download(b, runner.Download{Remote: "huge", Writer: io.Discard})
		s.MustRun(b, "rm /home/lab/huge")
	}
	mapped := []metrics.Sample{{Name: "/memory/classes/total:bytes"}} // it never falls
	metrics.Read(mapped)
	b.ReportMetric(float64(mapped[0].Value.Uint64())/(1<<20), "MiB")
}
