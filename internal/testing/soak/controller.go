package main

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport/sshtransport"
)

// A controller is the child process that uses the library. It judges nothing.
type controller struct {
	client *runner.Client
	runner runner.Runner // client, or a test's wrapper of it
	blob   *os.File

	starved atomic.Int64 // nanoseconds so far
	peak    atomic.Int64 // goroutines

	reporting sync.Mutex // held while a report is written
}

// controllerMain carries out orders until stdin ends, and returns an exit status.
func controllerMain(wrap func(runner.Runner) runner.Runner) int {
	if err := control(wrap); err != nil {
		fmt.Fprintln(os.Stderr, "controller:", err)
		return 1
	}
	return 0
}

func control(wrap func(runner.Runner) runner.Runner) error {
	// Local commands must inherit neither this program's file nor the lab's mark, which would hide them.
	os.NewFile(programDescriptor, "the program").Close()
	path, home := os.Getenv("PATH"), os.Getenv("HOME")
	os.Clearenv()
	if err := errors.Join(os.Setenv("PATH", path), os.Setenv("HOME", home)); err != nil {
		return err
	}
	blob, err := os.Open("blob")
	if err != nil {
		return err
	}
	defer blob.Close()
	keys, err := readKeys()
	if err != nil {
		return err
	}
	drivers, closeDrivers, err := withDrivers(
		sshtransport.WithConfigFile(controllerDir+"/ssh_config"), sshtransport.WithKnownHosts(controllerDir+"/known_hosts"),
		sshtransport.WithCredentials(func(_ context.Context, h inventory.Host) (sshtransport.Credentials, error) {
			return sshtransport.Credentials{Signers: []ssh.Signer{keys[identityOf(h)]}}, nil
		}))
	if err != nil {
		return err
	}
	l := usualLimits()
	client, err := runner.New(drivers, runner.WithMultiplex(runner.Multiplex{KeepIdle: keepIdle}),
		runner.WithQueueTimeout(l.Queue), runner.WithConnectTimeout(l.Connect), runner.WithStartTimeout(l.Start),
		runner.WithStallTimeout(l.Stall), runner.WithLostAfter(l.LostAfter), runner.WithGrace(l.Grace))
	if err != nil {
		return err
	}
	c := &controller{client: client, runner: wrap(client), blob: blob}
	warmRuntime()
	go c.measureDelay()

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
	c.timed(closeSerial, func(*report) error { return errors.Join(client.Close(), closeDrivers()) })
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
	c.reporting.Lock()
	defer c.reporting.Unlock()
	// An encoder that was kept would keep room for the largest report, which would pass for a leak.
	_ = gob.NewEncoder(os.Stdout).Encode(r) // If the judge is gone, stdin has ended too.
}

// measureDelay adds up how late a timer is served, for as long as the process lives.
func (c *controller) measureDelay() {
	const interval = 20 * time.Millisecond
	for {
		start := time.Now()
		time.Sleep(interval)
		if late := time.Since(start) - interval; late > interval {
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

// warmRuntime has the runtime make more records of goroutines and threads than a soak
// needs. It never frees them, so a late burst of work would pass for a leak.
func warmRuntime() {
	const goroutines, threads = 2000, 100
	var started, ended sync.WaitGroup
	started.Add(goroutines)
	for i := range goroutines {
		ended.Go(func() {
			if i < threads {
				runtime.LockOSThread()
				defer runtime.UnlockOSThread()
			}
			started.Done()
			started.Wait()
		})
	}
	ended.Wait()
}
