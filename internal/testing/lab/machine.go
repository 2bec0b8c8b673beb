package lab

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"
)

// patience bounds every wait for something that should happen at once.
const patience = 30 * time.Second

var errPoweredOff = errors.New("lab: the host is powered off")

// A rootfs describes a host's files.
type rootfs struct {
	dir     string            // keeps all that the host writes
	shared  map[string]string // inside path to the machine's; read-only
	prepare func(*image)      // edits the files before the host starts
}

// A child is a process that a goroutine waits for.
type child struct {
	process *os.Process
	done    chan struct{}
}

func (c *child) exited() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func (c *child) kill() error {
	_ = c.process.Kill() // It may have exited already.
	select {
	case <-c.done:
		return nil
	case <-time.After(patience):
		return fmt.Errorf("lab: process %d outlived SIGKILL by %v", c.process.Pid, patience)
	}
}

// A machine is one boot of a host: its namespaces and their process 1.
type machine struct {
	init     child
	lifeline *os.File // process 1 exits when this closes
	keeper   int      // the process inside that reads the lifeline
	cgroup   *os.File // nil unless the host has its own
}

// initCommand returns the command for process 1. The calling thread must
// already have the root directory that it is to run in. cgroup may be nil.
func initCommand(mode string, cgroup *os.File, argv ...string) (*exec.Cmd, error) {
	shell, err := findProgram(rootPath, "dash")
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(shell, append([]string{"-c", initScript, "init", mode}, argv...)...)
	cmd.SysProcAttr = inCgroup(initAttr(), cgroup)
	if cgroup != nil {
		cmd.Args = slices.Insert(cmd.Args, 4, "--cgroup")
	}
	return cmd, nil
}

// boot starts a host, in the given network namespace unless that is nil.
func boot(files rootfs, network *os.File, mode string, ownCgroup bool) (*machine, error) {
	stdin, lifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	console, stdout, err := os.Pipe()
	if err != nil {
		lifeline.Close()
		return nil, err
	}
	defer console.Close()

	m := &machine{init: child{done: make(chan struct{})}, lifeline: lifeline}
	if ownCgroup {
		if m.cgroup, err = newCgroup(); err != nil {
			return nil, errors.Join(err, lifeline.Close(), stdout.Close())
		}
	}
	started := make(chan struct{})
	var runErr error
	go func() {
		defer close(m.init.done)
		runErr = onOwnThread(func() error {
			if network != nil {
				if err := setNamespace(network); err != nil {
					return err
				}
			}
			if err := files.enter(); err != nil {
				return err
			}
			cmd, err := initCommand(mode, m.cgroup)
			if err != nil {
				return err
			}
			cmd.Env = []string{"PATH=" + rootPath}
			cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stdout
			if err := cmd.Start(); err != nil {
				return err
			}
			m.init.process = cmd.Process
			close(started)
			return cmd.Wait()
		})
	}()
	select {
	case <-started:
	case <-m.init.done:
	}
	stdout.Close()
	if m.init.process == nil {
		lifeline.Close()
		return nil, errors.Join(runErr, removeCgroup(m.cgroup))
	}

	_ = console.SetReadDeadline(time.Now().Add(patience)) // Pipes have deadlines.
	said, err := bufio.NewReader(console).ReadString('\n')
	if _, scanErr := fmt.Sscanf(said, "ready %d", &m.keeper); scanErr != nil {
		return nil, errors.Join(fmt.Errorf("lab: process 1 said %q: %w", said, cmp.Or(err, scanErr)), m.halt())
	}
	return m, nil
}

// halt returns when every process of the host is gone.
func (m *machine) halt() error {
	defer m.lifeline.Close()
	return errors.Join(m.init.kill(), removeCgroup(m.cgroup))
}

func (m *machine) running() bool { return m != nil && !m.init.exited() }

// path returns the name, in this process, of a file inside.
func (m *machine) path(name string) string {
	return fmt.Sprintf("/proc/%d/root/%s", m.init.process.Pid, relative(name))
}

// start starts cmd inside, as root, looking up its program there.
func (m *machine) start(cmd *exec.Cmd) error {
	if !m.running() {
		return errPoweredOff
	}
	return onOwnThread(func() (err error) {
		if err := join(m.init.process.Pid); err != nil {
			return err
		}
		if cmd.Path = cmd.Args[0]; cmd.Path[0] != '/' {
			if cmd.Path, err = findProgram(rootPath, cmd.Path); err != nil {
				return err
			}
		}
		cmd.Err = nil // from the search outside
		cmd.Env = append(cmd.Env, "PATH="+rootPath, "HOME=/root", ownMark)
		cmd.SysProcAttr = inCgroup(sessionAttr(), m.cgroup)
		return cmd.Start()
	})
}

// poll waits until done returns true, and reports whether it did in time.
func poll(limit time.Duration, done func() bool) bool {
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; !done(); pause = min(pause*5/4, 25*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
