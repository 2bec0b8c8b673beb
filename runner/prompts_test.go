package runner_test

import (
	"bufio"
	"context"
	"io"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport/memtransport"
)

// asksInTurn prints each question a byte at a time, and reads a line after each.
func asksInTurn(questions ...string) memtransport.Step {
	return memtransport.Func(func(_ context.Context, p *memtransport.Process) (int, error) {
		in := bufio.NewReader(p.Stdin)
		for _, question := range questions {
			for b := range strings.SplitSeq(question, "") {
				_, _ = io.WriteString(p.Stderr, b)
			}
			if _, err := in.ReadString('\n'); err != nil {
				return 0, err
			}
		}
		return 0, nil
	})
}

func TestPromptsAreAnswered(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.On("web", "setup", asksInTurn("Password: ", "Sure? ", "--More--", "--More--", "Sure? "), memtransport.Exit(3))
		end := s.run(s.client(), runner.Command{Shell: "setup", Prompts: []runner.Prompt{
			{Pattern: regexp.MustCompile(`--More--$`), Answer: " \n", Repeat: true},
			{Pattern: regexp.MustCompile(`Sure\? $`), Answer: "yes\n"},
			{Pattern: regexp.MustCompile(`Sure\? $`), Answer: "no\n"},
			{Pattern: regexp.MustCompile(`Password: $`), Secret: inventory.NewSecret("hunter22")},
		}})
		wantSame(s, "typed", s.fleet.Calls()[0].Stdin, "hunter22\nyes\n \n \nno\n")
		wantSame(s, "exit code", end.ExitCode, 3)
	})
}

func TestAPromptAskedAgainGetsNoSecondAnswer(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.On("web", "login", asksInTurn("Password: ", "Password: "))
		end := s.run(s.client(runner.WithIdleTimeout(time.Minute)), runner.Command{Shell: "login", Prompts: []runner.Prompt{
			{Pattern: regexp.MustCompile(`Password: $`), Secret: inventory.NewSecret("wrong")},
		}})
		wantError(s.T, end.err, "idle/command/stopped")
		wantSame(s, "typed", s.fleet.Calls()[0].Stdin, "wrong\n")
	})
}

func TestAFinalPromptEndsTheCommand(t *testing.T) {
	final := []runner.Prompt{{Pattern: regexp.MustCompile(`switch# $`), Final: true}}
	for _, raw := range []bool{false, true} {
		inScene(t, func(s scene) {
			s.fleet.On("web", "show", memtransport.Reply("up\nswit"), memtransport.Reply("ch# "), memtransport.Sleep(time.Minute))
			end := s.run(s.client(), runner.Command{Shell: "show", Raw: raw, Prompts: final})
			wantSame(s, "error", end.err, nil)
			wantSame(s, "output", string(end.Stdout), "up\nswitch# ")
			wantSame(s, "duration", end.Duration, 0)
		})
	}
	inScene(t, func(s scene) {
		s.fleet.On("web", "show", memtransport.LeaveSurvivors(7), memtransport.Reply("switch# "), memtransport.Hang())
		wantError(s.T, s.run(s.client(), runner.Command{Shell: "show", Prompts: final}).err, "canceled/command/survivors", "the final prompt appeared")
	})
}
