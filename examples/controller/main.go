// Controller drives a job of any length from a reconcile loop whose turns have a
// minute each, as a Kubernetes controller's do.
//
//	go run ./examples/controller db1 migrate-42 './migrate --all'
//
// Kill it at any moment, and run the same command again: the job runs once. The
// directory migrate-42 stands for the resource's status. It gets each byte of the
// job's output once, and at last the file "outcome".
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
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

const (
	turnLimit = time.Minute
	resync    = 45 * time.Second
	succeeded = "succeeded"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 4 {
		log.Fatal("usage: controller HOST ID COMMAND")
	}
	if err := run(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func run(host, id, command string) error {
	hosts, err := inventory.ParseHosts(host)
	if err != nil {
		return err
	}
	if len(hosts) != 1 {
		return fmt.Errorf("%q is not one host", host)
	}
	r, err := runner.New(runner.WithLocalDetection())
	if err != nil {
		return err
	}
	defer r.Close()
	return resource{runner.Job(r, hosts[0], id), runner.Shell(command), id}.control(context.Background())
}

// A resource is a job that should have run, and a directory with what is known of it.
type resource struct {
	job *runner.JobHandle
	cmd runner.Command
	dir string
}

// control reconciles until the job has an outcome, and returns that.
func (r resource) control(ctx context.Context) error {
	for ctx.Err() == nil {
		turn, cancel := context.WithTimeout(ctx, turnLimit)
		outcome, err := r.reconcile(turn)
		cancel()
		switch {
		case errors.Is(err, transport.ErrConflict), errors.Is(err, transport.ErrConfig):
			return err // no later turn would do better
		case err != nil:
			log.Print(err)
		case outcome == succeeded:
			return nil
		case outcome != "":
			return errors.New(outcome)
		}
		r.pause(ctx, err == nil)
	}
	return ctx.Err()
}

// pause waits for the next turn, which the end of a running job brings forward.
func (r resource) pause(ctx context.Context, running bool) {
	ctx, wake := context.WithTimeout(ctx, resync)
	defer wake()
	if running {
		stop := r.job.Notify(ctx, func(st runner.JobStatus, _ error) {
			if st.State.Ended() {
				wake()
			}
		})
		defer stop()
	}
	<-ctx.Done()
}

// reconcile takes one turn, and returns the outcome once there is one.
func (r resource) reconcile(ctx context.Context) (string, error) {
	path := filepath.Join(r.dir, "outcome")
	if outcome, err := os.ReadFile(path); err == nil {
		// Not before now: the host's record is what keeps the job from running again.
		return string(outcome), r.job.Remove(ctx)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if _, err := r.job.Start(ctx, r.cmd); err != nil {
		return "", err
	}
	if st, err := r.fetchOutput(ctx); err != nil || !st.State.Ended() {
		return "", err
	}
	outcome := succeeded
	if st, err := r.job.Follow(ctx, nil); !st.State.Ended() {
		return "", err // the call's own
	} else if err != nil {
		outcome = err.Error()
	}
	if err := os.WriteFile(path+".new", []byte(outcome), 0o600); err != nil {
		return "", err
	}
	if err := os.Rename(path+".new", path); err != nil {
		return "", err
	}
	return outcome, r.job.Remove(ctx)
}

// fetchOutput appends what is new to the logs. Their sizes are the offsets, so
// there is no moment at which a kill would lose or repeat a byte.
func (r resource) fetchOutput(ctx context.Context) (st runner.JobStatus, err error) {
	var out runner.JobOutput
	stdout, err := r.openLog("stdout", &out.Offset.Stdout)
	if err != nil {
		return st, err
	}
	defer stdout.Close()
	stderr, err := r.openLog("stderr", &out.Offset.Stderr)
	if err != nil {
		return st, err
	}
	defer stderr.Close()
	out.Stdout, out.Stderr = stdout, stderr
	return r.job.Output(ctx, &out)
}

func (r resource) openLog(name string, size *int64) (*os.File, error) {
	if err := os.MkdirAll(r.dir, 0o700); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(filepath.Join(r.dir, name), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if *size, err = f.Seek(0, io.SeekEnd); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}
