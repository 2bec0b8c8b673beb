package runner_test

import (
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport/memtransport"
	"github.com/inhaul/inhaul/watchdog"
)

func TestNewNamesABadOption(t *testing.T) {
	for words, option := range map[string]runner.Option{
		"queue limit is negative":         runner.WithQueueTimeout(-1),
		"connect limit is negative":       runner.WithConnectTimeout(-1),
		"wait-for-host limit is negative": runner.WithWaitForHost(-1),
		"start limit is negative":         runner.WithStartTimeout(-1),
		"command limit is negative":       runner.WithCommandTimeout(-1),
		"idle limit is negative":          runner.WithIdleTimeout(-1),
		"stall limit is negative":         runner.WithStallTimeout(-1),
		"lost-after limit is negative":    runner.WithLostAfter(-1),
		"grace limit is negative":         runner.WithGrace(-1),
		"grace limit is over":             runner.WithGrace(watchdog.Never),
		"capture limit is negative":       runner.WithCaptureLimit(-1),
		"WithQuietAfter is negative":      runner.WithQuietAfter(-1),
		"SessionsPerConn:-1":              runner.WithMultiplex(runner.Multiplex{SessionsPerConn: -1}),
		"ConnsPerHost:-1":                 runner.WithMultiplex(runner.Multiplex{ConnsPerHost: -1}),
		"KeepIdle:-1s":                    runner.WithMultiplex(runner.Multiplex{KeepIdle: -time.Second}),
		"MaxIdle:-1":                      runner.WithMultiplex(runner.Multiplex{MaxIdle: -1}),
		"MaxConns:-1":                     runner.WithMultiplex(runner.Multiplex{MaxConns: -1}),
		"which WithTransport replaces":    runner.WithLocalDetection(),
	} {
		_, err := runner.New(runner.WithTransport(memtransport.New()), option)
		wantError(t, err, "config//not-started", words)
	}
}

func TestBadInputIsRefusedBeforeAnyConnection(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client()
		for words, cmd := range map[string]runner.Command{
			"the command is empty":       runner.Shell(" \n"),
			"is empty":                   runner.Exec(""),
			"both Shell and Args":        {Shell: "a", Args: []string{"b"}},
			"the command has a NUL byte": runner.Exec("echo", "a\x00b"),
			"the directory has a NUL":    {Shell: "a", Dir: "\x00"},
			"not letters, digits":        {Shell: "a", Env: map[string]string{"A=B": "c"}},
			"need the supervisor":        {Shell: "a", Raw: true, Dir: "/"},
			"both Prompts and Stdin":     {Shell: "a", Prompts: []runner.Prompt{{}}, Stdin: strings.NewReader("")},
			"idle limit is negative":     {Shell: "a", Limits: runner.Limits{Idle: -1}},
			"capture limit is negative":  {Shell: "a", Limits: runner.Limits{Capture: -1}},
			"grace limit is over":        {Shell: "a", Limits: runner.Limits{Grace: watchdog.Never}},
		} {
			end := s.run(c, cmd)
			wantError(s.T, end.err, "config//not-started", "web: run: ", words)
			wantSame(s, "exit code", end.ExitCode, -1)
		}
		for words, host := range map[string]inventory.Host{
			"has no name":       {},
			"port 70000":        {Name: "web", Port: 70000},
			"control character": {Name: "web", User: "a\nb"},
			"winrm":             {Name: "web", Connection: "winrm"},
			"pbrun":             {Name: "web", Become: inventory.Become{Enabled: true, Method: "pbrun"}},
		} {
			_, err := c.Run(s.Context(), host, runner.Shell("true"))
			wantError(s.T, err, "config//not-started", words)
		}
		for words, to := range map[string][2]string{
			`"udp" cannot be tunneled`: {"udp", "db:53"}, "missing port": {"tcp", "db"}, "path is empty": {"unix", ""},
		} {
			_, err := c.Tunnel(s.Context(), s.web, to[0], to[1])
			wantError(s.T, err, "config//not-started", "web: tunnel: ", words)
		}
		wantSame(s, "dials", s.fleet.Stats().Dials, 0)
	})
}
