package runner_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// teeScript begins as many deployment scripts do, so its output comes after its exit.
const teeScript = "exec > >(sleep 0.2; tee /dev/null) 2>&1; seq 20"

func TestOutputThatFollowsTheExitIsNotLost(t *testing.T) {
	t.Parallel()
	var want strings.Builder
	for i := range 20 {
		fmt.Fprintln(&want, i+1)
	}
	everywhere(t, lab.Options{Sudo: lab.SudoNoPassword}, func(t *testing.T, s site) {
		args := []string{"bash", "-c", teeScript}
		for name, run := range map[string]func() (runner.Result, error){
			"command": func() (runner.Result, error) { return s.run(runner.Command{Args: args}) },
			"become":  func() (runner.Result, error) { return s.run(runner.Command{Args: args, BecomeUser: "root"}) },
			"terminal": func() (runner.Result, error) {
				return s.run(runner.Command{Args: args, PTY: true})
			},
			"script": func() (runner.Result, error) {
				return runner.RunScript(t.Context(), s, s.host, runner.Script{Source: "#!/bin/bash\n" + teeScript})
			},
			"job": func() (runner.Result, error) {
				res, err := runner.Job(s, s.host, "tee").Run(t.Context(), runner.Command{Args: args})
				return res.Result, err
			},
		} {
			start := time.Now()
			res, err := run()
			// A host that is starved for a whole second may be cut short, but has to say so.
			starved := res.OutputOpen && time.Since(start) >= time.Second
			if got := strings.ReplaceAll(string(res.Stdout), "\r", ""); err != nil || got != want.String() && !starved {
				t.Errorf("%s: got %q, %v", name, got, err)
			}
		}
		s.wantNothingLeft(t)
	})
}

func TestOutputThatIsStillHeldIsReported(t *testing.T) {
	t.Parallel()
	everywhere(t, lab.Options{}, func(t *testing.T, s site) {
		for _, tc := range []struct {
			cmd    runner.Command
			stdout string
			open   bool
		}{
			{runner.Command{Shell: "echo a"}, "a\n", false},
			{runner.Command{Shell: "echo a; sleep 1000 >/dev/null 2>&1 &"}, "a\n", false},
			{runner.Command{Shell: "echo a; sleep 1000 &"}, "a\n", true},
			{runner.Command{Shell: "echo a; trap '' HUP; sleep 1000 &", PTY: true}, "a\r\n", true},
			{runner.Command{Shell: "echo a; sleep 1000 &", Drain: transport.DrainNone}, "a\n", true},
			{runner.Command{Shell: "echo a; { sleep 2; echo b; } &", Drain: transport.DrainFully}, "a\nb\n", false},
		} {
			res, err := s.run(tc.cmd)
			if err != nil || string(res.Stdout) != tc.stdout || res.OutputOpen != tc.open {
				t.Errorf("%s: got %q, OutputOpen %v, %v", tc.cmd, res.Stdout, res.OutputOpen, err)
			}
		}
	})
}
