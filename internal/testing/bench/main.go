// Command bench measures inhaul beside its peers, on real sshd, and scores each
// of them on the ways in which a command can hang. docs/performance.md is its
// manual, and holds the figures of one run.
//
//	go run ./internal/testing/bench [-run REGEXP] [-quick] [-only REGEXP] [-profile DIR] [-write FILE]
//
// This process holds the servers and the proxies. Every measurement is a [task]
// that runs in a child process, so that they are not counted as the client.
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
)

func main() {
	if os.Getenv(childVariable) != "" {
		os.Exit(childMain())
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// settings are what the flags say about how to measure.
type settings struct {
	scale
	only    regexp.Regexp // chooses the contenders
	profile string        // a directory, if profiles are wanted
}

// A scale chooses between the published sizes and small ones.
type scale struct{ quick bool }

func (s scale) of(full, quick int) int {
	if s.quick {
		return quick
	}
	return full
}

func allCases(s scale) []benchCase {
	return slices.Concat(commandCases(s), []benchCase{containerCase(s)}, fileCases(s), streamCases(s), []benchCase{
		simulatedCase(s), idleCase(s), auditCase(s), eventsCase(s),
		inventoryCase(s), knownHostsCase(s), jobRaceCase(s), jobStatusCase(s),
	})
}

func run(ctx context.Context, args []string, out io.Writer) error {
	var s settings
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	pattern := flags.String("run", "", "run only the cases whose names match this `regexp`")
	list := flags.Bool("list", false, "list the cases and run none")
	page := flags.String("write", "", "put the tables in this Markdown `file`, between its markers, and the chart beside it")
	flags.BoolVar(&s.quick, "quick", false, "use small sizes and one round, to try things out")
	flags.TextVar(&s.only, "only", regexp.MustCompile(""), "measure only the contenders whose names match this `regexp`")
	flags.StringVar(&s.profile, "profile", "", "write CPU and heap profiles of inhaul's client to this `directory`")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: choose cases with -run", flags.Arg(0))
	}
	chosen, err := regexp.Compile(*pattern)
	if err != nil {
		return fmt.Errorf("-run: %w", err)
	}
	cases := slices.DeleteFunc(allCases(s.scale), func(c benchCase) bool { return !chosen.MatchString(c.name) })
	hangs := chosen.MatchString(hangsName)
	switch {
	case len(cases) == 0 && !hangs:
		return fmt.Errorf("-run %q matches no case: see -list", *pattern)
	case *list:
		printList(out, cases, hangs)
		return nil
	case *page != "":
		// A page that cannot be filled should not cost a whole run.
		if _, err := (report{}).filled(*page); err != nil {
			return fmt.Errorf("-write: %w", err)
		}
	}
	start := time.Now()
	r := s.runCases(ctx, cases, hangs, out)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	r.machine = describeRun(ctx, args, start)
	fmt.Fprintln(out, r.machine)
	if *page != "" {
		err = r.write(*page)
	}
	return errors.Join(err, r.failure())
}

func printList(out io.Writer, cases []benchCase, hangs bool) {
	for _, c := range cases {
		fmt.Fprintf(out, "%-18s %s\n", c.name, c.work)
	}
	if hangs {
		fmt.Fprintf(out, "%-18s %d ways to hang\n", hangsName, len(allFaults()))
	}
}

// runCases prints each result as it comes.
func (s settings) runCases(ctx context.Context, cases []benchCase, hangs bool, out io.Writer) (r report) {
	for _, c := range cases {
		res := s.measure(ctx, c)
		if ctx.Err() != nil {
			return r
		}
		res.print(out)
		r.results = append(r.results, res)
	}
	if hangs {
		r.hangs = s.compareHangs(ctx, allFaults(), hangContenders())
		r.hangs.print(out)
		r.containerHangs = s.compareHangs(ctx, containerFaults(), containerContenders())
		r.containerHangs.print(out)
	}
	return r
}
