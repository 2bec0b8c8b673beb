package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/remote/shell"
)

// describeRun returns a paragraph on the command, the machine and the peers.
func describeRun(ctx context.Context, args []string, start time.Time) string {
	model, err := procField("cpuinfo", "model name")
	if err != nil {
		model = "an unnamed processor"
	}
	memory, _ := procSize("meminfo", "MemTotal") // Without /proc, nothing was measured.
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	return fmt.Sprintf("`%s` on %s, in %v. The machine: %d cores of %s (%s), %.0f GiB, Linux %s, %s. The peers: %s.",
		shell.Join(append([]string{"go", "run", "./internal/testing/bench"}, args...)), start.UTC().Format(time.DateOnly), time.Since(start).Round(time.Second),
		runtime.NumCPU(), model, runtime.GOARCH, memory/(1<<30), regexp.MustCompile(`^\d+\.\d+`).Find(release), runtime.Version(),
		strings.Join(append(moduleVersions(), toolVersions(ctx)...), ", "))
}

func moduleVersions() []string {
	var versions []string
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range info.Deps {
			if _, name, _ := strings.Cut(dep.Path, "/"); name == xcrypto || name == "pkg/sftp" {
				versions = append(versions, name+" "+dep.Version)
			}
		}
	}
	return versions
}

func toolVersions(ctx context.Context) []string {
	home, err := os.MkdirTemp("", "bench")
	if err != nil {
		return []string{"versions unknown: " + err.Error()}
	}
	defer os.RemoveAll(home)
	var versions []string
	for _, tool := range []struct{ name, program, flag string }{
		{"OpenSSH", "ssh", "-V"}, {pdsh, "pdsh", "-V"}, {pssh, "parallel-ssh", "--version"},
		{clush, "clush", "--version"}, {"ansible-core", "ansible", "--version"},
	} {
		cmd := exec.CommandContext(ctx, tool.program, tool.flag)
		cmd.Env = toolTask{Home: home}.environment()
		text, _ := cmd.CombinedOutput() // A missing tool has no version.
		if version := regexp.MustCompile(`\d+\.\d[\w.]*`).Find(text); version != nil {
			versions = append(versions, tool.name+" "+string(version))
		}
	}
	return versions
}
