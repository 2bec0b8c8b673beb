package main

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

// childVariable is in the environment of a copy of this program that runs a task.
const childVariable = "INHAUL_BENCH_CHILD"

// A task is one round of one contender's work. It is sent to a child process,
// so its fields are exported. It fails unless the work was really done.
type task interface {
	// run adds to out what the child does not measure by itself, or measures
	// too broadly. The child measures the wall time, CPU and peak of all of run.
	run(ctx context.Context, out *outcome) error
}

func registerTasks() {
	for _, t := range []task{
		toolTask{}, commandTask{}, streamTask{}, floodTask{}, hangTask{},
		simulatedTask{}, idleTask{}, inventoryTask{}, lookupTask{}, eventsTask{},
		controllerTask{}, raceTask{}, statusTask{}, transferTask{}, spreadTask{}, auditTask{}, containerTask{}, hostCostTask{},
	} {
		gob.Register(t)
	}
}

type request struct {
	Task    task
	Profile string // the start of the profiles' file names, if any are wanted
}

type outcome struct {
	Figures figures
	Ending  ending // of a hangTask
	Err     string

	heapProfile string // the file to write, if one is wanted and not yet written
}

// profileHeap writes the heap profile now, and not at the task's end.
func (o *outcome) profileHeap() error {
	file := o.heapProfile
	if o.heapProfile = ""; file == "" {
		return nil
	}
	var profile bytes.Buffer
	return errors.Join(pprof.WriteHeapProfile(&profile), os.WriteFile(file, profile.Bytes(), 0o644))
}

// runChild runs a task in a copy of this program. As root, that is process 1 of
// a PID namespace, so whatever a peer leaves running ends with it. If inside is not
// nil it runs there, on a host from [rig.containerHost].
func runChild(ctx context.Context, req request, inside *lab.Server) (outcome, error) {
	registerTasks()
	self, err := os.Executable()
	if err != nil {
		return outcome{}, err
	}
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, self)
	cmd.Env = append(os.Environ(), childVariable+"=1")
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr, cmd.WaitDelay = &stdout, &stderr, childAttr(), time.Second
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return outcome{}, err
	}
	start := cmd.Start
	if inside != nil {
		cmd.Args[0], start = insideProgram, func() error { return inside.StartCommand(cmd) }
	}
	if err := start(); err != nil {
		return outcome{}, err
	}
	sendErr := gob.NewEncoder(stdin).Encode(req)
	if sendErr != nil {
		stdin.Close()
	}
	if err := errors.Join(sendErr, cmd.Wait()); err != nil {
		return outcome{}, fmt.Errorf("%w: %s", errors.Join(ctx.Err(), err), tail(stderr.String()))
	}
	var out outcome
	if err := gob.NewDecoder(&stdout).Decode(&out); err != nil {
		return outcome{}, err
	}
	if out.Err != "" {
		return out, errors.New(out.Err)
	}
	return out, nil
}

func tail(text string) string { return text[max(0, len(text)-1000):] }

// childMain reads a request, runs it, writes the outcome and returns an exit status.
func childMain() int {
	registerTasks()
	var req request
	if err := gob.NewDecoder(os.Stdin).Decode(&req); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	go func() { // The end of stdin means that the parent is gone.
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	out := outcome{Figures: make(figures)}
	if err := errors.Join(adoptOrphans(), req.run(&out)); err != nil {
		out.Err = err.Error()
	}
	if err := gob.NewEncoder(os.Stdout).Encode(out); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func (req request) run(out *outcome) (err error) {
	if req.Profile != "" {
		stop, startErr := out.startProfiles(req.Profile)
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, stop()) }()
	}
	start := time.Now()
	if err := req.Task.run(context.Background(), out); err != nil {
		return err
	}
	all := figures{wall: time.Since(start).Seconds(), cpu: ownCPU()}
	all[peak], err = procSize("self/status", "VmHWM")
	maps.Copy(all, out.Figures)
	out.Figures = all
	return err
}

// startProfiles writes name.cpu until stop is called, and then name.heap.
func (o *outcome) startProfiles(name string) (stop func() error, err error) {
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return nil, err
	}
	runtime.MemProfileRate = 16 * kib
	o.heapProfile = name + ".heap"
	var profile bytes.Buffer
	return func() error {
		pprof.StopCPUProfile()
		return errors.Join(o.profileHeap(), os.WriteFile(name+".cpu", profile.Bytes(), 0o644))
	}, pprof.StartCPUProfile(&profile)
}
