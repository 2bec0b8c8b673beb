package lab

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"
)

// isolatedVar is set in the environment of an isolated test.
const isolatedVar = "INHAUL_LAB_ISOLATED"

// Isolation says how [Isolate] runs a test. The zero value runs it as root,
// under a process 1 that reaps orphans.
type Isolation struct {
	// PID1 makes the test itself process 1, as in a container with no init.
	PID1 bool
	// Unprivileged runs the test as User.
	Unprivileged bool

	// These are as in Options.
	Sudo     Sudo
	Password string
	BinSh    Shell
	Hide     []string
	Cgroup   bool
	Sudoers  []string
	Files    map[string]string
}

// Isolate runs the current test again in a copy of the test binary, inside a
// host like a [Server]'s with no SSH server. In the copy it returns true. In
// the original it passes on the copy's output and result, and returns false:
//
//	if !lab.Isolate(t, lab.Isolation{}) {
//		return
//	}
//
// Call it first, because what comes before it runs twice, as do the bodies of
// parent tests. The package's directory is read-only in the copy, and all that
// the copy leaves running is killed.
//
// Without root it tries a user namespace. That isolates processes but not
// files, and allows no option but PID1.
func Isolate(t *testing.T, iso Isolation) bool {
	t.Helper()
	if os.Getenv(isolatedVar) != "" {
		return true
	}
	SkipIfShort(t)
	out, err := iso.run(t)
	if errors.Is(err, ErrUnavailable) {
		Check(t, err)
	}
	switch {
	case err != nil:
		t.Fatalf("isolated test: %v\n%s", err, out)
	case strings.Contains(out, "--- SKIP: "+t.Name()+" ("):
		t.Skipf("isolated test:\n%s", out)
	case !strings.Contains(out, "--- PASS: "+t.Name()+" ("):
		t.Fatalf("the isolated test did not run:\n%s", out)
	}
	t.Logf("isolated test:\n%s", out)
	return false
}

// Local returns the processes of an isolated test. It fails any other test.
func Local(t testing.TB) ProcessTable {
	t.Helper()
	if os.Getenv(isolatedVar) == "" {
		t.Fatal("lab.Local needs lab.Isolate")
	}
	return ProcessTable{func() (procView, error) { return procView{"/proc", os.Getpid()}, nil }}
}

// testFlags returns the flags that make a test binary run t alone.
func testFlags(t *testing.T) []string {
	levels := strings.Split(t.Name(), "/")
	for i, name := range levels {
		levels[i] = "^" + regexp.QuoteMeta(name) + "$"
	}
	flags := []string{"-test.v", "-test.run=" + strings.Join(levels, "/"), fmt.Sprint("-test.short=", testing.Short())}
	if deadline, ok := t.Deadline(); ok {
		// The copy times out first, so that its goroutines are shown.
		flags = append(flags, fmt.Sprint("-test.timeout=", time.Until(deadline)*9/10))
	}
	return flags
}

func (iso Isolation) run(t *testing.T) (string, error) {
	binary, err := os.Executable()
	if err != nil {
		return "", err
	}
	cwd, err := os.Getwd()
	if err != nil {
		return "", err
	}
	// The race detector otherwise sleeps for a second at exit.
	env := append(os.Environ(), isolatedVar+"=1", "GORACE=atexit_sleep_ms=0 "+os.Getenv("GORACE"))
	argv := append([]string{binary}, testFlags(t)...)

	var files *rootfs
	if err := needRoot(); err == nil {
		argv[0] = labDir + "/" + filepath.Base(binary)
		options := Options{Sudo: iso.Sudo, Password: iso.Password, BinSh: iso.BinSh, Hide: iso.Hide, Sudoers: iso.Sudoers, Files: iso.Files}
		files = &rootfs{
			dir:     t.TempDir(),
			shared:  map[string]string{argv[0]: binary, labDir + "/package": cwd, toolsMount: toolsDir()},
			prepare: func(im *image) { im.install(options) },
		}
		cwd = labDir + "/package"
		env = append(env, "PATH="+rootPath, "TMPDIR=/tmp", "GOTMPDIR=", "PWD="+cwd, "HOME=/root", "USER=root", "LOGNAME=root", "INHAUL_TOOLS="+toolsMount)
		// The hidden programs are for process 1 alone.
		argv = append([]string{"env", "PATH=" + systemPath}, argv...)
		if iso.Unprivileged {
			env = append(env, "HOME="+userHome, "USER="+User, "LOGNAME="+User)
			argv = append([]string{"setpriv", "--reuid", User, "--regid", User, "--clear-groups", "--pdeathsig", "keep"}, argv...)
		}
	} else if runtime.GOOS != "linux" || iso.Unprivileged || iso.Sudo != SudoNone || iso.Password != "" || iso.BinSh != "" || len(iso.Hide)+len(iso.Sudoers)+len(iso.Files) > 0 || iso.Cgroup {
		return "", err
	}

	var cgroup *os.File
	if iso.Cgroup {
		if cgroup, err = newCgroup(); err != nil {
			return "", err
		}
	}
	var out bytes.Buffer
	err = onOwnThread(func() error {
		mode := "run"
		if iso.PID1 {
			mode = "exec"
		}
		if files == nil {
			if err := checkRootless(); err != nil {
				return err
			}
		} else if err := files.enter(); err != nil {
			return err
		}
		cmd, err := initCommand(mode, cgroup, argv...)
		if err != nil {
			return err
		}
		if files == nil {
			cmd.SysProcAttr = rootlessInitAttr()
		}
		cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = cwd, env, &out, &out
		return cmd.Run()
	})
	return out.String(), errors.Join(err, removeCgroup(cgroup))
}

// checkRootless finds out whether this user may have a PID namespace and mount
// its /proc.
func checkRootless() error {
	cmd, err := initCommand("run", nil, "true")
	if err != nil {
		return err
	}
	cmd.SysProcAttr = rootlessInitAttr()
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: isolation needs root or user namespaces: %w %s", ErrUnavailable, err, out)
	}
	return nil
}
