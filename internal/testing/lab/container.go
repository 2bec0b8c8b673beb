package lab

import (
	_ "embed" // for the script
	"os/exec"
	"testing"
)

// The containers that [ContainerScript] starts, and the directory that it makes.
const (
	Container = "box"       // has busybox, and the account User
	NoShell   = "no-shell"  // has sleep and echo, and no sh
	Stopped   = "stopped"   // has exited
	Jail      = "/tmp/jail" // for chroot: busybox, with /proc and /dev
)

//go:embed container.sh
var containerScript string

// PodmanScript sets podman up inside a host. It goes ahead of a script that starts containers,
// and makes that stop at its first failure.
//
//go:embed podman.sh
var PodmanScript string

// ContainerScript returns a script that starts real podman containers. It is for root, on a
// [Server] or in an isolated test that has the option Cgroup; they end with that host.
func ContainerScript(t testing.TB) string {
	t.Helper()
	script, err := Containers()
	Check(t, err)
	return script
}

// Containers is [ContainerScript] for a caller that is no test.
func Containers() (script string, _ error) {
	for _, program := range []string{"podman", "crun", "busybox"} {
		if _, err := findProgram(systemPath, program); err != nil {
			return "", err
		}
	}
	return PodmanScript + containerScript, nil
}

// StartContainers runs [ContainerScript] in an isolated test.
func StartContainers(t testing.TB) {
	t.Helper()
	Local(t)
	cmd := exec.Command("sh", "-c", ContainerScript(t))
	cmd.Env = append(cmd.Environ(), ownMark)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("starting containers: %v\n%s", err, out)
	}
}
