// Playbook supervises an ansible-playbook on this machine for a caller whose
// context is shorter than the playbook, and shows its output as it comes.
//
//	go run ./examples/playbook -id deploy-7 -- -i hosts.ini site.yml
//
// Ctrl-C stops the playbook with all its workers and their commands. If this program
// is killed the playbook runs on, within its limits, and the same command finds it.
package main

import (
	"context"
	"errors"
	"flag"
	"io"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

func main() {
	id := flag.String("id", "playbook", "the name of this run")
	turn := flag.Duration("turn", time.Minute, "the life of each of the caller's contexts")
	flag.Parse()
	log.SetFlags(0)
	if flag.NArg() == 0 || *turn <= 0 {
		log.Fatal("usage: playbook [-id ID] [-turn DURATION] -- ARGUMENT…")
	}
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(interrupted, *id, *turn, flag.Args(), os.Stdout, os.Stderr)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

// run sees the playbook to its end, or stops it when interrupted ends.
func run(interrupted context.Context, id string, turn time.Duration, args []string, stdout, stderr io.Writer) error {
	r, err := runner.New()
	if err != nil {
		return err
	}
	defer r.Close()
	cmd := runner.Exec("ansible-playbook", args...)
	cmd.Env = transport.Env{"PYTHONUNBUFFERED": "1"}
	cmd.Limits = runner.Limits{Command: 6 * time.Hour, Idle: 30 * time.Minute}
	job := runner.Job(r, inventory.Host{Name: "localhost", Connection: inventory.Local}, id)

	ctx := context.WithoutCancel(interrupted)
	if _, err := job.Start(ctx, cmd); err != nil {
		return err
	}
	out := &runner.JobOutput{Stdout: stdout, Stderr: stderr}
	for interrupted.Err() == nil {
		// The end of this context ends the call, and not the playbook.
		short, cancel := context.WithTimeout(interrupted, turn)
		_, err := job.Follow(short, out)
		expired := short.Err() != nil
		if cancel(); err == nil || !expired {
			break
		}
	}
	if interrupted.Err() != nil {
		if _, err := job.Stop(ctx); err != nil {
			return err
		}
	}
	st, err := job.Follow(ctx, out) // the last of the output, and the outcome
	if st.State.Ended() {
		err = errors.Join(err, job.Remove(ctx))
	}
	return err
}
