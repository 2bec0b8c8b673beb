//go:build unix

package runner_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport/localtransport"
)

// withFewDescriptors runs test in a process of its own that may have 256, against a
// server in this one. host names that server afresh for each number.
func withFewDescriptors(t *testing.T, test func(c *runner.Client, host func(int) inventory.Host)) {
	const variable = "INHAUL_TEST_FEW_DESCRIPTORS"
	given := strings.Split(os.Getenv(variable), "\n")
	if len(given) == 1 {
		t.Parallel()
		server := lab.StartScripted(t, lab.Script{})
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v", "-test.timeout=5m")
		child.Env = append(os.Environ(), variable+"="+strings.Join(
			[]string{server.Address, strconv.Itoa(server.Port), server.KeyFile, server.KnownHosts(t)}, "\n"))
		if out, err := child.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	port, err := strconv.Atoi(given[1])
	if err := errors.Join(err, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 256, Max: 256})); err != nil {
		t.Fatal(err)
	}
	test(sshClient(t, given[3]), func(i int) inventory.Host {
		return inventory.Host{Name: nthHost(i).Name, Address: given[0], Port: port, User: "test", KeyFile: given[2]}
	})
}

// takeDescriptors opens all but spare of the descriptors that are left, and returns
// the function that gives them back.
func takeDescriptors(t *testing.T, spare int) (giveBack func()) {
	var taken []*os.File
	keep := func(n int) {
		for _, f := range taken[n:] {
			_ = f.Close()
		}
		taken = taken[:n]
	}
	for {
		f, err := os.Open(os.DevNull)
		if errors.Is(err, syscall.EMFILE) {
			keep(len(taken) - spare)
			return func() { keep(0) }
		} else if err != nil {
			t.Fatal(err)
		}
		taken = append(taken, f)
	}
}

var rawTrue = runner.Command{Shell: "true", Raw: true}

func wantAllToSucceed(t *testing.T, c *runner.Client, n int, host func(int) inventory.Host) {
	hosts := make([]inventory.Host, n)
	for i := range hosts {
		hosts[i] = host(i)
	}
	run := func(ctx context.Context, h inventory.Host) (runner.Result, error) { return c.Run(ctx, h, rawTrue) }
	for o := range runner.Each(t.Context(), hosts, run, runner.WithConcurrency(500)) {
		if n--; o.Err != nil {
			t.Fatal(o.Err)
		}
	}
	if n != 0 {
		t.Errorf("%d hosts have no outcome", n)
	}
}

func TestTwoThousandHostsWith256Descriptors(t *testing.T) {
	withFewDescriptors(t, func(c *runner.Client, host func(int) inventory.Host) {
		wantAllToSucceed(t, c, 2000, host)
		if dials := c.Stats().Dials; dials != 2000 {
			t.Errorf("%d dials: the pool ran out of descriptors", dials)
		}
	})
}

func TestAProgramThatHoldsMostDescriptors(t *testing.T) {
	withFewDescriptors(t, func(c *runner.Client, host func(int) inventory.Host) {
		defer takeDescriptors(t, 5)()
		wantAllToSucceed(t, c, 100, host)
	})
}

func TestRealExhaustionIsLocal(t *testing.T) {
	withFewDescriptors(t, func(c *runner.Client, host func(int) inventory.Host) {
		giveBack := takeDescriptors(t, 0)
		_, err := c.Run(t.Context(), host(0), rawTrue)
		giveBack()
		wantError(t, err, "local/dial/not-started", "too many open files")
		mustRun(t, c, host(0), rawTrue) // nothing has remembered the failure

		// A dial needs two, for its socket and for known_hosts.
		mustRun(t, c, host(1), rawTrue)
		defer takeDescriptors(t, 0)()
		mustRun(t, c, host(2), rawTrue)
	})
}

func TestALocalCommandWithoutDescriptorsIsLocal(t *testing.T) {
	withFewDescriptors(t, func(*runner.Client, func(int) inventory.Host) {
		c := newClient(t, runner.WithTransport(localtransport.New()))
		defer takeDescriptors(t, 1)()
		_, err := runner.Ping(t.Context(), c, inventory.Host{Name: "here"})
		wantError(t, err, "local/session/not-started", "too many open files")
	})
}
