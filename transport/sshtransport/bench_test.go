package sshtransport

import (
	"io"
	"runtime"
	"strconv"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

// plainDial connects with x/crypto alone, by the same algorithms.
func plainDial(e *lab.Endpoint) *ssh.Client {
	config, algorithms := e.ClientConfig(), defaultAlgorithms(false)
	config.Config = algorithms.config()
	return must(ssh.Dial("tcp", e.Addr(), config))
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) { return len(p), nil }

func BenchmarkStream(b *testing.B) {
	const size = 256 << 20
	s := lab.Start(b, lab.Options{})
	c, plain := connect(b, trusting(b, &s.Endpoint), s.Host("web")), plainDial(&s.Endpoint)
	defer plain.Close()
	for _, tt := range []struct {
		name, line string
		input      int64
	}{{"stdin", "cat >/dev/null", size}, {"stdout", "head -c " + strconv.Itoa(size) + " /dev/zero", 0}} {
		b.Run(tt.name+"/raw", func(b *testing.B) {
			b.SetBytes(size)
			for b.Loop() {
				cmd := rawCommand(tt.line)
				cmd.Stdin = io.LimitReader(zeros{}, tt.input)
				must(c.Run(b.Context(), cmd))
			}
		})
		b.Run(tt.name+"/xcrypto", func(b *testing.B) {
			b.SetBytes(size)
			for b.Loop() {
				session := must(plain.NewSession())
				session.Stdin = io.LimitReader(zeros{}, tt.input)
				check(b, session.Run(tt.line))
			}
		})
	}
}

func BenchmarkDial(b *testing.B) {
	s := lab.StartScripted(b, lab.Script{})
	tr, host := trusting(b, &s.Endpoint), s.Host("web")
	b.Run("transport", func(b *testing.B) {
		for b.Loop() {
			must(tr.Endpoint(b.Context(), host))
			must(tr.Dial(b.Context(), host)).Close()
		}
	})
	b.Run("xcrypto", func(b *testing.B) {
		for b.Loop() {
			plainDial(&s.Endpoint).Close()
		}
	})
}

// BenchmarkIdle reports the heap and stack of a connection that has run a command.
func BenchmarkIdle(b *testing.B) {
	const n = 100
	s := lab.Start(b, lab.Options{})
	tr := trusting(b, &s.Endpoint)
	inUse := func() float64 {
		var m runtime.MemStats
		for range 4 { // each halves a stack at most
			runtime.GC()
		}
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc + m.StackInuse)
	}
	for b.Loop() {
		bytes, goroutines := inUse(), runtime.NumGoroutine()
		for range n {
			output(b, connect(b, tr, s.Host("web")), "true")
		}
		b.ReportMetric((inUse()-bytes)/n/1024, "KiB/conn")
		b.ReportMetric(float64(runtime.NumGoroutine()-goroutines)/n, "goroutines/conn")
	}
}
