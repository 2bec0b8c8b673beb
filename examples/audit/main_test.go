package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
	"github.com/inhaul/inhaul/transport/sshtransport"
)

func TestMain(m *testing.M) {
	log.SetOutput(io.Discard)
	lab.Main(m)
}

func auditOver(t *testing.T, tr transport.Transport, dir string, hosts ...inventory.Host) runner.Summary {
	t.Helper()
	r, err := runner.New(runner.WithTransport(tr))
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	summary, err := audit(t.Context(), r, hosts, dir)
	if err != nil {
		t.Fatal(err)
	}
	return summary
}

func wantReport(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || !strings.HasPrefix(string(got), want) {
		t.Errorf("%s holds %q, %v; want %q", path, got, err, want)
	}
}

func TestAuditDoesWhatIsMissing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fleet := memtransport.New()
		fleet.On("*", "*run_script audit.sh *")
		fleet.On("web2", "*run_script audit.sh *", memtransport.Hang()).Times(1)
		fleet.WriteFile("*", report, []byte("clean"), 0o600)
		dir, hosts := t.TempDir(), []inventory.Host{{Name: "web1"}, {Name: "web2"}, {Name: "../web3"}}

		if s := auditOver(t, fleet, dir, hosts...); s.Succeeded != 2 || fmt.Sprint(s.Retry) != "[web2]" {
			t.Errorf("the first run gives %v", s)
		}
		if s := auditOver(t, fleet, dir, hosts...); !s.OK() || s.Resumed != 2 {
			t.Errorf("the second run gives %v", s)
		}
		for _, name := range []string{"web1.txt", "web2.txt", "..%2Fweb3.txt"} {
			wantReport(t, filepath.Join(dir, name), "clean")
		}
	})
}

func TestAuditOfARealHost(t *testing.T) {
	s := lab.Start(t, lab.Options{Sudo: lab.SudoNoPassword})
	ssh, err := sshtransport.New(sshtransport.WithKnownHosts(s.KnownHosts(t)))
	if err != nil {
		t.Fatal(err)
	}
	defer ssh.Close()
	dir := t.TempDir()
	if summary := auditOver(t, ssh, dir, s.Host("web1")); !summary.OK() {
		t.Fatal(summary)
	}
	wantReport(t, filepath.Join(dir, "web1.txt"), "Accounts with uid 0:\n  root\n")
}
