package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A toolbox sets the command-line peers up for a site, with a home and an
// ssh_config of their own.
type toolbox struct {
	rig    *rig
	site   site
	home   string
	config string
	names  []string // of the hosts
}

// shared is the ssh_config with which later commands reuse a host's connection.
func shared() []string { return []string{"ControlMaster auto", "ControlPersist 600"} }

// toolbox adds the given lines to the peers' ssh_config.
func (r *rig) toolbox(s site, config ...string) toolbox {
	b := toolbox{rig: r, site: s, home: r.dir()}
	for _, addr := range s.Addrs {
		b.names = append(b.names, addr.Addr().String())
	}
	b.config = r.file(b.home, "ssh_config", lines(append(config,
		fmt.Sprint("Port ", s.Addrs[0].Port()),
		"User "+s.User,
		"IdentityFile "+s.KeyFile,
		"IdentitiesOnly yes",
		"IdentityAgent none",
		"PreferredAuthentications publickey",
		"BatchMode yes",
		"UserKnownHostsFile "+s.KnownHosts,
		"GlobalKnownHostsFile none",
		"StrictHostKeyChecking yes",
		"UpdateHostKeys no",
		"ControlPath "+b.home+"/master-%h",
	)...))
	return b
}

func lines(text ...string) string { return strings.Join(text, "\n") + "\n" }

// task runs the given command lines one after another.
func (b toolbox) task(steps ...[]string) toolTask {
	return toolTask{Home: b.home, Steps: steps, Env: []string{
		"PDSH_SSH_ARGS=-F " + b.config + " %h",
		"ANSIBLE_SSH_ARGS=-F " + b.config,
		"ANSIBLE_SSH_USETTY=false",
		"ANSIBLE_PIPELINING=true",
		"ANSIBLE_PYTHON_INTERPRETER=/usr/bin/python3",
	}}
}

// openssh is ssh, scp or sftp.
func (b toolbox) openssh(program string, args ...string) []string {
	return append([]string{program, "-F", b.config}, args...)
}

func (b toolbox) ssh(command string) []string { return b.openssh("ssh", b.names[0], command) }

func (b toolbox) pdsh(fanout int, command string, flags ...string) []string {
	return slices.Concat([]string{"pdsh", "-S", "-R", "ssh", "-f", strconv.Itoa(fanout), "-w", strings.Join(b.names, ",")}, flags, []string{command})
}

func (b toolbox) pssh(fanout int, command string, flags ...string) []string {
	return slices.Concat([]string{"parallel-ssh", "-i", "-x", "-F " + b.config, "-p", strconv.Itoa(fanout), "-H", strings.Join(b.names, " ")}, flags, []string{command})
}

func (b toolbox) clush(fanout int, command string, flags ...string) []string {
	return slices.Concat([]string{"clush", "-S", "-n", "-o", "-F " + b.config, "-f", strconv.Itoa(fanout), "-w", strings.Join(b.names, ",")}, flags, []string{command})
}

// inhaul builds the tool, and returns a command line for it.
func (b toolbox) inhaul(args ...string) []string {
	program := filepath.Join(b.home, "inhaul")
	if out, err := exec.Command("go", "build", "-o", program, "github.com/inhaul/inhaul/examples/inhaul").CombinedOutput(); err != nil {
		b.rig.check(fmt.Errorf("building the tool: %w: %s", err, out))
	}
	return append([]string{program, "-F", b.config}, args...)
}

// ansible is ansible or ansible-playbook.
func (b toolbox) ansible(program string, fanout int, args ...string) []string {
	return append([]string{program, "-f", strconv.Itoa(fanout), "-i", strings.Join(b.names, ",") + ","}, args...)
}

// A toolTask runs other programs. Its CPU is that of all their processes.
type toolTask struct {
	Home   string
	Env    []string
	Warmup []string // is not timed
	Steps  [][]string
	// Hosts and Commands, if set, say how many greetings the output must hold.
	Hosts, Commands int
	// Weigh asks for the memory of the masters that the steps leave, one a host.
	Weigh bool
}

func (t toolTask) greeting(hosts, commands int) toolTask {
	t.Hosts, t.Commands = hosts, commands
	return t
}

func (t toolTask) outputFile() string { return filepath.Join(t.Home, "output") }

func (t toolTask) environment() []string {
	return append([]string{"HOME=" + t.Home, "PATH=" + os.Getenv("PATH"), "LANG=C.UTF-8"}, t.Env...)
}

// command appends its output to a file, which a lingering process cannot hold up.
func (t toolTask) command(ctx context.Context, argv []string, output *os.File) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr = t.environment(), t.Home, output, output
	return cmd
}

func (t toolTask) run(ctx context.Context, out *outcome) error {
	output, err := os.Create(t.outputFile())
	if err != nil {
		return err
	}
	defer output.Close()
	if err = t.runSteps(ctx, output, out); err == nil && t.Weigh {
		out.Figures[held], err = weighChildren(t.Hosts)
	}
	err = errors.Join(err, t.stopMasters(ctx, output))
	out.Figures[cpu], out.Figures[peak] = childrenUsage()
	text, readErr := os.ReadFile(t.outputFile())
	if err = errors.Join(err, readErr); err == nil && t.Hosts > 0 {
		err = checkGreetings(text, t.Hosts, t.Commands)
	}
	if err != nil {
		return fmt.Errorf("%w: %s", err, tail(string(text)))
	}
	return nil
}

func (t toolTask) runSteps(ctx context.Context, output *os.File, out *outcome) error {
	if t.Warmup != nil {
		if err := t.command(ctx, t.Warmup, output).Run(); err != nil {
			return err
		}
	}
	var times []float64
	for _, argv := range t.Steps {
		start := time.Now()
		if err := t.command(ctx, argv, output).Run(); err != nil {
			return err
		}
		times = append(times, time.Since(start).Seconds())
		out.Figures[wall] += times[len(times)-1]
	}
	out.Figures[latency] = median(times)
	return nil
}

// stopMasters ends ssh's masters, so that their CPU is counted and the next
// round starts cold.
func (t toolTask) stopMasters(ctx context.Context, output *os.File) error {
	sockets, err := filepath.Glob(filepath.Join(t.Home, "master-*"))
	for _, socket := range sockets {
		err = errors.Join(err, t.command(ctx, []string{"ssh", "-F", "none", "-S", socket, "-O", "exit", "master"}, output).Run())
	}
	if !reapOrphans(10 * time.Second) {
		err = errors.Join(err, errors.New("it left a process running"))
	}
	return err
}
