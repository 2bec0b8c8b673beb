package matrix_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport/sshtransport"
	"github.com/inhaul/inhaul/transport/transporttest"
)

const (
	// patience bounds a call that should take a moment, on a busy machine.
	patience = 30 * time.Second
	grace    = 2 * time.Second
)

func TestMain(m *testing.M) { lab.Main(m) }

func hosts() []lab.Options {
	return []lab.Options{
		{BinSh: lab.Dash, Processes: lab.PsOnly, StrictTools: true, NoSFTP: true}, // like a BSD
		{BinSh: lab.Bash, Processes: lab.PsOnly},                                  // like macOS
		{BinSh: lab.Ash, Tools: lab.Busybox, NoSFTP: true},                        // like Alpine
		{BinSh: lab.Mksh, Tools: lab.Toybox, NoSFTP: true},                        // like Android
		{BinSh: lab.Ksh93, NoSFTP: true},
		{BinSh: lab.Yash, Tools: lab.Busybox, Config: []string{"SetEnv LANG=C.UTF-8"}},
		{BinSh: lab.Posh},
		{BinSh: lab.Dash, Tools: lab.Toybox, Processes: lab.NoProcessTable},
	}
}

func hostName(o lab.Options) string {
	transfers := "sftp"
	if o.NoSFTP {
		transfers = "shell"
	}
	return fmt.Sprintf("%s-%s-%s-%s", o.BinSh, o.Tools, o.Processes, transfers)
}

func TestHostsCoverEachValue(t *testing.T) {
	covered := map[string]bool{}
	for _, o := range hosts() {
		for value := range strings.SplitSeq(hostName(o), "-") {
			covered[value] = true
		}
	}
	values := strings.Fields("gnu busybox toybox proc ps none sftp shell")
	for _, shell := range lab.PosixShells() {
		values = append(values, string(shell))
	}
	for _, value := range values {
		if !covered[value] {
			t.Errorf("no host has %s", value)
		}
	}
}

func TestHosts(t *testing.T) {
	for _, o := range hosts() {
		t.Run(hostName(o), func(t *testing.T) {
			t.Parallel()
			h := startHost(t, o)
			if !t.Run("Command", h.testCommand) {
				t.Fatal("the other checks need a host that runs commands")
			}
			t.Run("Become", h.testBecome)
			t.Run("Script", h.testScript)
			t.Run("Facts", h.testFacts)
			t.Run("Transfer", h.testTransfer)
			t.Run("InterruptedUpload", h.testInterruptedUpload)
			t.Run("FSAndLock", h.testFSAndLock)
			t.Run("Cancel", h.testCancel)
			t.Run("Timeout", h.testTimeout)
			t.Run("JobOutput", h.testJobOutput)
			t.Run("JobStop", h.testJobStop)
			t.Run("JobTimeout", h.testJobTimeout)
			if t.Failed() {
				t.Fatal("the conformance suites were left out: on a faulty host each of their cases can take a minute")
			}
			t.Run("FileConformance", func(t *testing.T) { transporttest.RunFiles(t, h.driver, h.target) })
			if o.Processes == lab.NoProcessTable {
				return // The suite needs to see processes, and so does the promise to leave none.
			}
			t.Run("Conformance", func(t *testing.T) { transporttest.Run(t, h.driver, h.target) })
			must(t, h.client.Close())
			h.server.WaitNoProcesses(t)
		})
	}
}

// A host is one server of the matrix, and what reaches it.
type host struct {
	options lab.Options
	server  *lab.Server
	driver  *sshtransport.Transport
	client  *runner.Client
	target  inventory.Host
}

func startHost(t *testing.T, o lab.Options) host {
	t.Helper()
	o.Shell, o.Sudo = lab.Sh, lab.SudoPassword
	o.Files = map[string]string{"/usr/local/bin/tree-member": treeMember}
	s := lab.Start(t, o)
	driver, err := sshtransport.New(sshtransport.WithKnownHosts(s.KnownHosts(t, s.Addr())))
	must(t, err)
	t.Cleanup(func() { must(t, driver.Close()) })
	client, err := runner.New(runner.WithTransport(driver), runner.WithGrace(grace), runner.WithCommandTimeout(patience))
	must(t, err)
	t.Cleanup(func() { must(t, client.Close()) })
	target := s.Host("web")
	target.Become.Password = inventory.NewSecret(lab.DefaultPassword)
	return host{o, s, driver, client, target}
}

// bounded returns a context for one check, which no job's limit would end in time.
func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	t.Cleanup(cancel)
	return ctx
}

// output returns the stdout of a command that has to succeed, and print no error.
func (h host) output(t *testing.T, cmd runner.Command) string {
	t.Helper()
	res, err := h.client.Run(t.Context(), h.target, cmd)
	must(t, err)
	equal(t, "stderr", string(res.Stderr), "")
	return string(res.Stdout)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %.300q, want %.300q", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}
