package lab

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// ErrUnavailable is wrapped by errors that mean that this machine lacks a
// program, a privilege or a kernel feature.
var ErrUnavailable = errors.New("lab: unavailable")

const systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Need skips the test, or fails it under CI, unless the programs are installed.
func Need(t testing.TB, programs ...string) {
	t.Helper()
	for _, name := range programs {
		_, err := findProgram(systemPath, name)
		Check(t, err)
	}
}

// SkipIfShort skips a test of real hosts under "go test -short". [Start] and
// [Isolate] call it.
func SkipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("lab: -short leaves out real hosts")
	}
}

// Check fails the test if err is not nil. Outside CI, an [ErrUnavailable]
// skips it instead.
func Check(t testing.TB, err error) {
	t.Helper()
	switch {
	case err == nil:
	case errors.Is(err, ErrUnavailable) && os.Getenv("CI") != "true":
		t.Skip(err)
	default:
		t.Fatal(err)
	}
}

func toolsDir() string {
	return cmp.Or(os.Getenv("INHAUL_TOOLS"), "/opt/inhaul-tools")
}

// findProgram looks for name in the directories of a search path.
func findProgram(searchPath, name string) (string, error) {
	for dir := range strings.SplitSeq(searchPath, ":") {
		file := filepath.Join(dir, name)
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
			return file, nil
		}
	}
	return "", fmt.Errorf("%w: %s is not in %s; \"make tools\" installs it", ErrUnavailable, name, searchPath)
}

// findTool returns the path, inside a host, of a program that is in one of the
// system's directories or else in subdir of the tools directory.
func findTool(name, subdir string, system ...string) (string, error) {
	dir := filepath.Join(toolsDir(), subdir)
	file, err := findProgram(strings.Join(append(system, dir), ":"), name)
	if err == nil && filepath.Dir(file) == dir {
		file = toolsMount + "/" + subdir + "/" + name
	}
	return file, err
}

// programs returns the paths, inside a host, of the daemon and its SFTP server.
func (k Kind) programs() (daemon, sftp string, err error) {
	sftp, sftpErr := findTool("sftp-server", "openssh-debian/usr/lib/openssh",
		"/usr/lib/openssh", "/usr/libexec/openssh", "/usr/lib/ssh")
	switch k {
	case OpenSSH:
		daemon, err = findTool("sshd", "openssh-debian/usr/sbin", "/usr/sbin")
	case OpenSSHNew:
		daemon, err = findTool("sshd", "openssh-new/bin")
		sftp, sftpErr = findTool("sftp-server", "openssh-new/libexec")
	case Dropbear:
		daemon, err = findProgram(systemPath, "dropbear")
	default:
		err = fmt.Errorf("lab: unknown server kind %q", k)
	}
	return daemon, sftp, cmp.Or(err, sftpErr)
}
