package transport

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/remote/shell"
)

// maxWord is the longest argument or environment entry that Linux passes to a program.
const maxWord = 128<<10 - 1

// A Command is something to run on a host. It reaches a driver as the user wrote
// it, but for Limits and KeepSession, which the runner fills in, and the streams,
// which it wraps.
type Command struct {
	// Shell is text for the host's /bin/sh, whatever the login shell is.
	// Set either Shell or Args.
	Shell string
	// Args is a program, found on the host's PATH, and its arguments. No shell
	// interprets them.
	Args []string
	// Env is added to the login's environment.
	Env Env
	// PublicEnv names those of Env whose values are no secret, such as STAGE=production.
	// Errors and snapshots hide every other value wherever the command prints it.
	PublicEnv []string `json:",omitempty"`
	// Dir is the working directory. Zero means the login's, usually the home
	// directory, from which a relative Dir starts.
	Dir string

	// Stdin is streamed to the command. Nil means end of input at once. The
	// command sees the end of its input only if Stdin returned io.EOF: on any
	// other error it is killed instead.
	Stdin io.Reader `json:"-"`
	// Stdout and Stderr receive all of the output as it arrives. They may be
	// the same writer. An error from either ends the command.
	Stdout, Stderr io.Writer `json:"-"`
	// MergeStderr gives the command one pipe for both, so that their order is kept.
	// All of it arrives as Stdout. It needs [CanMergeStderr].
	MergeStderr bool `json:",omitempty"`

	// Prompts answers questions that the command asks, and can end it on one, for
	// switches and management controllers. It excludes Stdin. The runner sees to
	// them: a driver gets a Stdin in their place.
	Prompts []Prompt

	// BecomeUser runs the command as this user, in place of the one that the
	// host's Become names, with that Become's method and password.
	BecomeUser string
	// PTY gives the command a terminal. Its stderr then arrives on Stdout, and
	// the terminal edits and echoes as terminals do. Stdin is typed at it, with
	// Ctrl-D at the end; with no Stdin nothing is typed.
	PTY bool
	// Terminal is the type and size of that terminal. It needs [CanTerminal].
	Terminal Terminal `json:",omitzero"`
	// Raw hands the command straight to the server, with no supervisor, for
	// devices without sh and for forced commands. The call still returns on
	// time, but nothing ends the command on the host. It excludes Env, Dir,
	// become and LeaveRunning. With Prompts or Stdin it may be empty, which asks
	// for the device's own shell.
	Raw bool
	// LeaveRunning lets the command run on, up to its Command limit, if the
	// link or the calling program dies. Its further output is discarded. A
	// limit or a cancel that reaches the host still ends it.
	LeaveRunning bool
	// Drain says how long to read on after the exit status, while a process that
	// the command started holds its output. Zero means [DrainBriefly]; any other
	// value needs [CanDrain].
	Drain Drain
	// Cgroup holds the command in a cgroup of its own, so that no process of its tree
	// can hide. That takes Linux's cgroup v2, and root or a delegated cgroup: without
	// them the command is not started, and the error is [ErrConfig]. It needs [CanCgroup].
	Cgroup bool `json:",omitempty"`
	// OnStart is called once, when the command has started, and must not block. It is
	// what runner.Start is made of, and needs [CanControl].
	OnStart func(Control) `json:"-"`

	// Limits overrides the runner's limits for this command.
	Limits Limits
	// KeepSession is for drivers: how long they may hold the session ready for
	// the next command. The runner sets it from its multiplexing policy.
	KeepSession time.Duration `json:"-"`
}

// String returns the command as one would type it: Shell, or Args quoted where
// they need it.
func (c Command) String() string {
	if len(c.Args) > 0 {
		return shell.Join(c.Args)
	}
	return c.Shell
}

// Validate reports why c cannot be run.
func (c Command) Validate() error {
	switch {
	case c.Shell != "" && len(c.Args) > 0:
		return errors.New("the command has both Shell and Args")
	case len(c.Args) == 0 && strings.TrimSpace(c.Shell) == "" && (!c.Raw || len(c.Prompts) == 0 && c.Stdin == nil), len(c.Args) > 0 && c.Args[0] == "":
		return errors.New("the command is empty")
	case len(c.Args) > 0 && c.Args[0][0] == '-':
		return fmt.Errorf("the program name %q starts with a dash; give it as a path", c.Args[0])
	case hasNUL(c.Shell) || slices.ContainsFunc(c.Args, hasNUL):
		return errors.New("the command has a NUL byte")
	case hasNUL(c.Dir):
		return errors.New("the directory has a NUL byte")
	case hasNUL(c.BecomeUser):
		return errors.New("the become user has a NUL byte")
	case len(c.Shell) > maxWord || slices.ContainsFunc(c.Args, func(arg string) bool { return len(arg) > maxWord }):
		return fmt.Errorf("the command has a word of over %d bytes, which hosts refuse; send it as Stdin", maxWord)
	case c.Raw && (len(c.Env) > 0 || c.Dir != "" || c.BecomeUser != "" || c.LeaveRunning):
		return errors.New("a Raw command cannot have Env, Dir, BecomeUser or LeaveRunning: they need the supervisor")
	case c.Raw && (c.MergeStderr || c.Cgroup):
		return errors.New("a Raw command cannot have MergeStderr or Cgroup: they need the supervisor")
	case !c.PTY && c.Terminal != Terminal{}:
		return errors.New("the command describes a Terminal, but has no PTY")
	case c.Drain < DrainBriefly || c.Drain > DrainNone:
		return fmt.Errorf("the command's Drain is %d, which is none of DrainBriefly, DrainFully and DrainNone", c.Drain)
	case c.PTY && c.LeaveRunning:
		return errors.New("a PTY command cannot have LeaveRunning: its terminal ends with the link")
	}
	for _, name := range c.PublicEnv {
		if _, ok := c.Env[name]; !ok {
			return fmt.Errorf("PublicEnv names %q, which is not in Env", upToEquals(name))
		}
	}
	return cmp.Or(c.Env.validate(), c.validatePrompts(), c.Terminal.validate(), c.Limits.Validate())
}

// Needs returns the abilities that a driver must declare to be given c.
func (c Command) Needs() []Ability {
	var needs []Ability
	need := func(used bool, ability Ability) {
		if used {
			needs = append(needs, ability)
		}
	}
	need(c.Drain != DrainBriefly, CanDrain)
	need(c.MergeStderr, CanMergeStderr)
	need(c.Cgroup, CanCgroup)
	need(c.Terminal != Terminal{}, CanTerminal)
	need(c.OnStart != nil, CanControl)
	return needs
}

func hasNUL(s string) bool { return strings.IndexByte(s, 0) >= 0 }
