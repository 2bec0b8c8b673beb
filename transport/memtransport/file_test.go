package memtransport_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"mvdan.cc/sh/v3/shell"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	mem "github.com/inhaul/inhaul/transport/memtransport"
	"github.com/inhaul/inhaul/transport/transporttest"
)

func TestFileConformance(t *testing.T) {
	t.Parallel()
	fleet := mem.New()
	fleet.On("*", "grep -q good *", mem.Func(func(_ context.Context, p *mem.Process) (int, error) {
		words, err := shell.Fields(p.Command.Shell, nil)
		if err != nil {
			return 0, err
		}
		if content, _ := fleet.ReadFile(p.Host.Name, words[3]); !strings.Contains(string(content), "good") {
			return 1, nil
		}
		return 0, nil
	}))
	transporttest.RunFiles(t, fleet, inventory.Host{Name: "web1"})
}

func uploadTo(ctx context.Context, fleet *mem.Fleet, host string, up transport.Upload) error {
	conn, err := fleet.Dial(ctx, inventory.Host{Name: host})
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.(transport.Transferer).Upload(ctx, up)
	return err
}

func TestEachHostHasItsOwnFiles(t *testing.T) {
	fleet := mem.New()
	want := func(host, content string) {
		t.Helper()
		got, err := fleet.ReadFile(host, "/etc/app/conf")
		if string(got) != content || errors.Is(err, fs.ErrNotExist) != (content == "") {
			t.Errorf("%s has %q, %v; want %q", host, got, err, content)
		}
	}
	fleet.WriteFile("web*", "/etc/app/conf", []byte("shared"), 0o640)
	fleet.WriteFile("web2", "etc/app/conf", []byte("own"), 0o600)
	if err := uploadTo(t.Context(), fleet, "web3", transport.Upload{Reader: strings.NewReader("sent"), Remote: "/etc/app/conf"}); err != nil {
		t.Fatal(err)
	}
	want("web1", "shared")
	want("web2", "own")
	want("web3", "sent")
	want("db1", "")

	files := fleet.FS("web3")
	if err := fstest.TestFS(files, "etc/app/conf", "tmp"); err != nil {
		t.Error(err)
	}
	if list, _ := fs.ReadDir(files, "etc/app"); len(list) != 1 {
		t.Errorf("the upload left %v", list)
	}
	if info, err := fs.Stat(files, "etc/app/conf"); err != nil || info.Mode() != 0o640 {
		t.Errorf("the upload gave %v, %v; want the old mode", info, err)
	}

	fleet.WriteFile("*", "/etc/app/conf", []byte("latest"), 0o644)
	for _, host := range []string{"web1", "web2", "web3", "db1"} {
		want(host, "latest")
	}
}

func TestTransferFaults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fleet := mem.New()
		fleet.Inject("full", mem.FailAt(transport.PhaseTransfer, transport.ErrFile))
		fleet.Inject("stuck", mem.HangAt(transport.PhaseTransfer))
		for host, want := range map[string]transport.Kind{"full": transport.ErrFile, "stuck": transport.ErrTimeout, "silent": transport.ErrLost, "down": transport.ErrLost} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			err := uploadTo(ctx, fleet, host, transport.Upload{Reader: strings.NewReader("x"), Remote: "/tmp/x", Progress: func(p transport.Progress) {
				if p.Bytes > 0 {
					fleet.Silence("silent")
					fleet.Down("down", time.Nanosecond)
				}
			}})
			cancel()
			if e, ok := errors.AsType[*transport.Error](err); !ok || e.Kind != want || e.Phase != transport.PhaseTransfer {
				t.Errorf("%s gave %v, want %s in the transfer phase", host, err, string(want))
			}
			if left, _ := fs.ReadDir(fleet.FS(host), "tmp"); len(left) > 0 {
				t.Errorf("%s was left with %v", host, left)
			}
			time.Sleep(time.Second)
		}
	})
}

// BenchmarkFileOnEveryHost reports what a host costs that was sent the same 64 KiB as all others.
func BenchmarkFileOnEveryHost(b *testing.B) {
	const hosts = 40_000
	source := fstest.MapFS{"script": {Data: make([]byte, 64<<10)}}
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for b.Loop() {
		fleet, before := mem.New(), heap()
		for i := range hosts {
			if err := uploadTo(b.Context(), fleet, fmt.Sprint("web", i), transport.Upload{FS: source, Local: "script", Remote: "/tmp/"}); err != nil {
				b.Fatal(err)
			}
		}
		b.ReportMetric((heap()-before)/hosts, "B/host")
		runtime.KeepAlive(fleet)
	}
}
