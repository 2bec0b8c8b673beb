// Command soak holds the library to its promises on real OpenSSH and dropbear,
// while links freeze or are cut at random bytes, hosts are rebooted or starved, and
// controllers are killed. It needs Linux, root and "make tools".
//
//	go run ./internal/testing/soak [-ops N] [-rounds N] [-workers N] [-seed N] [-hosts REGEXP] [-only REGEXP] [-v]
//
// This process holds the servers and the proxies, and is the judge. The library
// runs in two child processes: a steady controller that lives throughout, and a
// disposable one that is killed or closed in mid-call, and replaced. What they claim is
// checked against the clock, and the hosts' files and processes.
//
// Each round ends in a rest, where the hosts must have no process left, and the
// steady controller no more goroutines, descriptors or memory than before. The
// exit status is 1 unless that holds and every count is zero.
//
// release.sh runs the same soak on the first release, whose faults it has to find.
//
// The seed fixes each operation and the faults that go with it, but not how they
// interleave. No delay is excused: a late return is listed with the time for which
// its controller was kept waiting for a processor, and counts all the same.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/inhaul/inhaul/runner"
)

func main() {
	if os.Getenv(controllerVariable) != "" {
		os.Exit(controllerMain(func(r runner.Runner) runner.Runner { return r }))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

type settings struct {
	ops, rounds, workers int
	seed                 uint64
	only                 *regexp.Regexp // nil for all operations
	verbose              bool

	slack    time.Duration // added to each bound in time; only tests, which share the machine, have any
	profiles []profile
	plan     func(r random, id int, on profile, by route) plan
	env      []string // for the controllers
}

func run(ctx context.Context, args []string, out io.Writer) error {
	s := settings{profiles: allProfiles(), plan: randomPlan}
	flags := flag.NewFlagSet("soak", flag.ContinueOnError)
	flags.IntVar(&s.ops, "ops", 10000, "how many operations")
	flags.IntVar(&s.rounds, "rounds", 10, "how many rounds to divide them into")
	flags.IntVar(&s.workers, "workers", 24, "how many are under way at once")
	flags.Uint64Var(&s.seed, "seed", 1, "chooses the operations and the faults")
	flags.BoolVar(&s.verbose, "v", false, "print every fault, and every call that fails")
	flags.Func("only", "a `regexp` for the operations to do, as a breach names them, such as 'terminal.*local'", func(pattern string) (err error) {
		s.only, err = regexp.Compile(pattern)
		return err
	})
	hosts := flags.String("hosts", "", "a `regexp` for the names of the hosts to work on; the default is all")
	if err := flags.Parse(args); err != nil {
		return err
	}
	switch {
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case s.workers < 1 || s.rounds < 1:
		return errors.New("-workers and -rounds must be at least 1")
	case s.ops < s.rounds:
		return fmt.Errorf("-ops %d is too few for %d rounds", s.ops, s.rounds)
	}
	if err := s.keepHosts(*hosts); err != nil {
		return err
	}
	t, err := s.soak(ctx, out)
	if err != nil {
		return err
	}
	t.print()
	return t.verdict()
}

// keepHosts leaves out the hosts whose names do not match a pattern. The first stays in
// any case, for the controllers, but loses its links.
func (s *settings) keepHosts(pattern string) error {
	names, err := regexp.Compile(pattern)
	if err != nil {
		return fmt.Errorf("-hosts: %w", err)
	}
	first := s.profiles[0]
	s.profiles = slices.DeleteFunc(s.profiles, func(p profile) bool { return !names.MatchString(p.name) })
	switch {
	case len(s.profiles) == 0:
		return fmt.Errorf("-hosts %q matches no host", pattern)
	case s.profiles[0].name != first.name:
		first.routes = nil
		s.profiles = slices.Insert(s.profiles, 0, first)
	}
	return nil
}
