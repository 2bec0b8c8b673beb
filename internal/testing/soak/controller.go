package main

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport/sshtransport"
)

// A controller is the child process that uses the library. It judges nothing.
type controller struct {
	runner runner.Runner
	blob   *os.File

	starved atomic.Int64 // nanoseconds so far
	peak    atomic.Int64 // goroutines

	mu  sync.Mutex
	out *gob.Encoder
}

// controllerMain carries out orders until stdin ends, and returns an exit status.
func controllerMain(wrap func(runner.Runner) runner.Runner) int {
	if err := control(os.Getenv(controllerVariable), wrap); err != nil {
		fmt.Fprintln(os.Stderr, "controller:", err)
		return 1
	}
	return 0
}

func control(dir string, wrap func(runner.Runner) runner.Runner) error {
	blob, err := os.Open(filepath.Join(dir, "blob"))
	if err != nil {
		return err
	}
	defer blob.Close()
	ssh, err := sshtransport.New(sshtransport.WithKnownHosts(filepath.Join(dir, "known_hosts")))
	if err != nil {
		return err
	}
	l := usualLimits()
	client, err := runner.New(runner.WithTransport(ssh), runner.WithMultiplex(runner.Multiplex{KeepIdle: keepIdle}),
		runner.WithQueueTimeout(l.Queue), runner.WithConnectTimeout(l.Connect), runner.WithStartTimeout(l.Start),
		runner.WithStallTimeout(l.Stall), runner.WithLostAfter(l.LostAfter), runner.WithGrace(l.Grace))
	if err != nil {
		return err
	}
	c := &controller{runner: wrap(client), blob: blob, out: gob.NewEncoder(os.Stdout)}
	go c.pulse()

	var calls sync.WaitGroup
	for orders := gob.NewDecoder(bufio.NewReader(os.Stdin)); ; {
		var o order
		if orders.Decode(&o) != nil {
			break
		}
		if o.Verb == doMeasure {
			c.timed(o.Serial, c.measure)
		} else {
			calls.Go(func() { c.timed(o.Serial, func(r *report) error { return c.call(o, r) }) })
		}
	}
	c.timed(closeSerial, func(*report) error { return errors.Join(client.Close(), ssh.Close()) })
	calls.Wait()
	return nil
}

// timed calls f, and sends the report.
func (c *controller) timed(serial int, f func(*report) error) {
	starved := c.starved.Load()
	r := report{Serial: serial, Began: time.Now()}
	err := f(&r)
	r.Took, r.Starved = time.Since(r.Began), time.Duration(c.starved.Load()-starved)
	r.setError(err)
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.out.Encode(r) // If the judge is gone, stdin has ended too.
}

// pulse adds up how late a timer is served, for as long as the process lives.
func (c *controller) pulse() {
	const beat = 20 * time.Millisecond
	for {
		start := time.Now()
		time.Sleep(beat)
		if late := time.Since(start) - beat; late > beat {
			c.starved.Add(int64(late))
		}
		c.peak.Store(max(c.peak.Load(), int64(runtime.NumGoroutine())))
	}
}

func (c *controller) measure(r *report) error {
	// Counted before the collector can close a forgotten file.
	descriptors, err := os.ReadDir("/proc/self/fd")
	runtime.GC()
	runtime.GC() // The second empties every sync.Pool.
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	r.Usage = usage{runtime.NumGoroutine(), len(descriptors), m.HeapAlloc, int(c.peak.Swap(0))}
	return err
}
