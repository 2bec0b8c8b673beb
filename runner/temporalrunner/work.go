package temporalrunner

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/inhaul/inhaul/internal/fleet/waves"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

const (
	maxTextBytes = 32 << 10 // of a command or an upload, which is repeated in every shard
	maxLimit     = 366 * 24 * time.Hour

	launchOption = "Work.LaunchTimeout"
)

// Work is what a run does, and how fast. It needs one of Command and Upload.
type Work struct {
	// Command runs on each host as a job, so its Command limit is 24 hours unless it
	// or the worker's runner sets one. It is stored in Temporal's history, and may take
	// 32 KiB. Env, streams, a terminal, Prompts, Raw and OnStart are refused. PublicEnv
	// names entries of EnvVars.
	Command runner.Command
	// EnvVars maps names in the command's environment to names of the host's variables.
	// The worker looks the values up, so this is the way to pass a secret.
	EnvVars map[string]string
	// Upload is put on each host, in place of running a command. Its Local is a path in
	// the worker's [Config].Files, so no content passes through Temporal. Its other fields
	// are stored in the history, and may take 32 KiB. FS, Reader and Progress are refused.
	//
	// An upload is no job: if its worker stops, the next repeats it. See [Result].Repeated.
	Upload *runner.Upload
	// Identity is the [inventory.Host] Identity of every host that has none in
	// [Request].Inventory. Identities are stored in Temporal's history. Each may
	// be 255 bytes of UTF-8, with no control character.
	Identity string

	// Concurrency is how many hosts are in flight in each zone. The default is 64.
	Concurrency int
	// Waves is as [runner.WithWaves], over the hosts of all zones together.
	Waves []runner.WaveSize
	// MaxFailures is as [runner.WithMaxFailures], over all zones together. Other
	// shards learn of a failure within a few seconds, and may begin hosts meanwhile.
	// With nil, the default, nothing stops the run.
	MaxFailures *int

	// LaunchTimeout is how long a zone may have no worker. After it the zone's hosts
	// that have not begun, in every wave, fail as [transport.ErrTimeout], and those
	// that may have as [transport.ErrLost]. The default is 5 minutes. For the home
	// zone, see [Handle.Wait].
	LaunchTimeout time.Duration
	// WorkerLostAfter is how long a worker may be silent before another takes its
	// hosts over. The default is 30 seconds.
	WorkerLostAfter time.Duration
	// Timeout limits the whole run. It acts as a cancel does, but gives
	// [transport.ErrTimeout]. The default is 7 days.
	//
	// Each of the three is between a second and a year.
	Timeout time.Duration
}

// A spec is a valid Work with its defaults, as the history holds it.
type spec struct {
	Command     command       `json:"command"`
	Upload      *upload       `json:"upload,omitempty"` // in place of Command
	Concurrency int           `json:"concurrency"`
	Waves       []waves.Size  `json:"waves,omitempty"`
	MaxFailures int           `json:"max_failures"` // negative for no threshold
	Launch      time.Duration `json:"launch"`
	LostAfter   time.Duration `json:"lost_after"`
	Timeout     time.Duration `json:"timeout"`
}

// format returns the oldest format that can hold s.
func (s spec) format() int {
	if s.Upload != nil {
		return 3
	}
	if c := s.Command; c.Drain != transport.DrainBriefly || c.MergeStderr || c.Cgroup || len(c.PublicEnv) > 0 {
		return 2
	}
	return 1
}

// phase returns the phase in which s does its work.
func (s spec) phase() transport.Phase {
	if s.Upload != nil {
		return transport.PhaseTransfer
	}
	return transport.PhaseCommand
}

// A command is the part of a [runner.Command] that may enter the history.
type command struct {
	Shell   string            `json:"shell,omitempty"`
	Args    []string          `json:"args,omitempty"`
	Dir     string            `json:"dir,omitempty"`
	User    string            `json:"user,omitempty"`
	Limits  runner.Limits     `json:"limits,omitzero"`
	EnvVars map[string]string `json:"env_vars,omitempty"`

	// These need format 2.
	Drain       transport.Drain `json:"drain,omitempty"`
	MergeStderr bool            `json:"merge_stderr,omitempty"`
	Cgroup      bool            `json:"cgroup,omitempty"`
	PublicEnv   []string        `json:"public_env,omitempty"`
}

// forRunner returns c as a worker runs it, but for its Env.
func (c command) forRunner() runner.Command {
	return runner.Command{
		Shell: c.Shell, Args: c.Args, Dir: c.Dir, BecomeUser: c.User, Limits: c.Limits,
		Drain: c.Drain, MergeStderr: c.MergeStderr, Cgroup: c.Cgroup, PublicEnv: c.PublicEnv,
	}
}

// text returns all the text in c.
func (c command) text() string {
	words := slices.Concat([]string{c.Shell, c.Dir, c.User}, c.Args, c.PublicEnv)
	for _, name := range slices.Sorted(maps.Keys(c.EnvVars)) {
		words = append(words, name, c.EnvVars[name])
	}
	return strings.Join(words, " ")
}

func (w Work) spec() (spec, error) {
	s := spec{
		Concurrency: cmp.Or(w.Concurrency, 64),
		MaxFailures: -1,
		Launch:      cmp.Or(w.LaunchTimeout, 5*time.Minute),
		LostAfter:   cmp.Or(w.WorkerLostAfter, 30*time.Second),
		Timeout:     cmp.Or(w.Timeout, 7*24*time.Hour),
	}
	if w.Concurrency < 0 {
		return s, fmt.Errorf("Work.Concurrency is negative (%d)", w.Concurrency)
	}
	if w.MaxFailures != nil {
		s.MaxFailures = *w.MaxFailures
		if s.MaxFailures < 0 {
			return s, fmt.Errorf("Work.MaxFailures is negative (%d); nil means no threshold", s.MaxFailures)
		}
	}
	for _, size := range w.Waves {
		if err := waves.Size(size).Validate(); err != nil {
			return s, err
		}
		s.Waves = append(s.Waves, waves.Size(size))
	}
	var err error
	if w.Upload != nil {
		s.Upload, err = w.upload()
	} else {
		s.Command, err = w.command()
	}
	return s, cmp.Or(err, checkLimit(launchOption, s.Launch), checkLimit("Work.WorkerLostAfter", s.LostAfter), checkLimit("Work.Timeout", s.Timeout))
}

func checkLimit(name string, d time.Duration) error {
	if d < time.Second || d > maxLimit {
		return fmt.Errorf("%s (%v) is not between a second and a year", name, d)
	}
	return nil
}

func (w Work) command() (command, error) {
	cmd := w.Command
	c := command{
		Shell: cmd.Shell, Args: cmd.Args, Dir: cmd.Dir, User: cmd.BecomeUser, Limits: cmd.Limits, EnvVars: w.EnvVars,
		Drain: cmd.Drain, MergeStderr: cmd.MergeStderr, Cgroup: cmd.Cgroup, PublicEnv: cmd.PublicEnv,
	}
	switch text := c.text(); {
	case len(cmd.Env) > 0:
		return c, errors.New("the command's Env would be stored in Temporal's history; name host variables in Work.EnvVars instead")
	case cmd.Stdin != nil || cmd.Stdout != nil || cmd.Stderr != nil:
		return c, errors.New("the command runs on other machines, so it cannot have Stdin, Stdout or Stderr")
	case len(text) > maxTextBytes:
		return c, fmt.Errorf("the command is too large for Temporal: %d bytes, and the most is %d; put it in a file on the hosts", len(text), maxTextBytes)
	case !utf8.ValidString(text):
		return c, errors.New("the command is not UTF-8, so Temporal's JSON would change it")
	}
	cmd.Env = transport.Env{}
	for name := range w.EnvVars {
		cmd.Env[name] = ""
	}
	return c, transport.JobRequest{Verb: transport.JobStart, ID: "id", BecomeUser: cmd.BecomeUser, Command: cmd}.Validate()
}

// configError returns err as an error of kind [transport.ErrConfig].
func configError(op string, err error) error {
	return &transport.Error{Op: op, Kind: transport.ErrConfig, Effect: transport.NotStarted, Err: err}
}
