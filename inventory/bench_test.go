package inventory_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/inhaul/inhaul/inventory"
)

// fleet returns the files of n hosts with three variables each, and a template
// in common. The source is "hosts".
func fleet(shape string, n int) files {
	const user = `"{{ role }}-admin"`
	var text strings.Builder
	f := files{"group_vars/all.yml": "ansible_user: " + user + "\nansible_ssh_common_args: -J gate\n"}
	write := func(format string, args ...any) { fmt.Fprintf(&text, format, args...) }
	each := func(line func(i int, name, address string)) {
		for i := range n {
			line(i, fmt.Sprintf("node%05d.example.com", i), fmt.Sprintf("10.0.%d.%d", i/256, i%256))
		}
	}
	switch shape {
	case "yaml":
		each(func(i int, name, address string) {
			if i%400 == 0 {
				write("rack%d:\n  hosts:\n", i/400)
			}
			write("    %s:\n      ansible_host: %s\n      ansible_port: 2222\n      role: web\n", name, address)
		})
	case "json":
		write(`{"web": [`)
		each(func(_ int, name, _ string) { write("%q,", name) })
		write(`"node00000.example.com"], "_meta": {"hostvars": {`)
		each(func(_ int, name, address string) {
			write(`%q: {"ansible_host": %q, "ansible_port": 2222, "role": "web"},`, name, address)
		})
		write(`"": {}}}}`)
	case "host_vars":
		write("[web]\n")
		each(func(_ int, name, address string) {
			write("%s\n", name)
			f["host_vars/"+name+".yml"] = "ansible_host: " + address + "\nansible_port: 2222\nrole: web\n"
		})
	default:
		each(func(i int, name, address string) {
			if shape == "groups" { // a group for each host, and a parent for each ten
				write("[own%[1]d]\n%[2]s\n[own%[1]d:vars]\nslot=%[1]d\n[row%[3]d:children]\nown%[1]d\n", i, name, i/10)
			}
			write("[rack%d]\n%s ansible_host=%s ansible_port=2222 role=web\n", i/400, name, address)
		})
	}
	f["hosts"] = text.String()
	return f
}

// BenchmarkLoad loads an inventory from disk and resolves every host. ns/host
// is level when the cost is linear, and B/op bounds the heap from above.
func BenchmarkLoad(b *testing.B) {
	for _, shape := range []string{"ini", "yaml", "json", "groups", "host_vars"} {
		for _, n := range []int{4000, 40000} {
			b.Run(fmt.Sprintf("%s/%d", shape, n), func(b *testing.B) {
				dir := b.TempDir()
				for name, text := range fleet(shape, n) {
					name = filepath.Join(dir, name)
					if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o644)); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportAllocs()
				var hosts []inventory.Host
				for b.Loop() {
					inv, err := inventory.Load(b.Context(), []string{filepath.Join(dir, "hosts")})
					if err != nil {
						b.Fatal(err)
					}
					hosts = inv.Hosts()
				}
				if last := hosts[len(hosts)-1]; len(hosts) != n || last.User != "web-admin" || last.Port != 2222 {
					b.Fatalf("got %d hosts, and %#v", len(hosts), last)
				}
				var m runtime.MemStats
				runtime.GC()
				runtime.ReadMemStats(&m)
				b.ReportMetric(float64(m.HeapAlloc)/(1<<20), "MiB-kept")
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(hosts)), "ns/host")
				runtime.KeepAlive(hosts)
			})
		}
	}
}
