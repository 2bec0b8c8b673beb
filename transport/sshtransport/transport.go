package sshtransport

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/openssh/hostkeys"
	"github.com/inhaul/inhaul/internal/openssh/memo"
	"github.com/inhaul/inhaul/internal/openssh/sshconfig"
	"github.com/inhaul/inhaul/internal/proctree"
	"github.com/inhaul/inhaul/transport"
)

// A Transport connects to hosts over SSH. It implements [transport.Transport],
// [transport.Resolver], [transport.Sharer] and [io.Closer], and is safe for
// concurrent use.
type Transport struct {
	options
	home        string
	agentSocket string // the user's, if opted in
	algorithms  algorithms

	config       memo.Map[struct{}, *sshconfig.Config]
	args         memo.Map[string, sshconfig.Args]
	identityKeys memo.Map[string, *keyFiles]
	keys         keyFiles
	known        hostkeys.Cache
	jumps        jumps
	refusals     refusals
	reaper       proctree.Reaper

	ctx    context.Context // ends at Close
	cancel context.CancelFunc
	tasks  group
}

// New returns a Transport. It reads nothing from the environment unless an
// option says so, and so trusts no host until told which. Its errors are a
// [*transport.Error] of kind [transport.ErrConfig].
func New(opts ...Option) (*Transport, error) {
	t := &Transport{options: options{systemDir: sshconfig.SystemDir}}
	for _, opt := range opts {
		if opt == nil {
			return nil, configError(errors.New("an option is nil"))
		}
		if err := opt(&t.options); err != nil {
			return nil, configError(err)
		}
	}
	t.home, _ = os.UserHomeDir() // if there is none, a path with ~ is not found
	if t.userDefaults {
		t.agentSocket = os.Getenv("SSH_AUTH_SOCK")
	}
	t.algorithms = defaultAlgorithms(t.legacy)
	t.keys.passphrases = t.passphrases
	t.jumps.transport = t
	if _, _, err := t.loadKeys("", t.commonKeys()); err != nil {
		return nil, configError(err)
	}
	if t.configFile != "" {
		if _, err := t.sshConfig(); err != nil {
			return nil, configError(err)
		}
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	return t, nil
}

// Close ends the dials in progress and the connections to jump hosts, and with
// them those that pass through. Other connections are their callers' to close.
// It returns within 2 seconds, with an error if a callback is still running.
func (t *Transport) Close() error {
	t.cancel()
	t.jumps.close()
	defer t.reaper.Sweep()
	if !t.tasks.wait(1800 * time.Millisecond) {
		return &transport.Error{
			Kind: transport.ErrLocal, Op: "close", Effect: transport.NotStarted,
			Err: errors.New("a dial is stuck in a callback, a signer, the dialer or a file system"),
		}
	}
	return nil
}

func (t *Transport) sshConfig() (*sshconfig.Config, error) {
	return t.config.Get(struct{}{}, func() (*sshconfig.Config, error) {
		opts := sshconfig.Options{File: t.configFile, Home: t.home, SystemDir: t.systemDir, NoExec: t.noPrograms, Reaper: &t.reaper}
		if opts.File == "" && !t.userDefaults {
			opts.File = none
		}
		return sshconfig.Load(opts)
	})
}

// expandHome replaces a leading ~, which no shell has seen in a path from an inventory.
func (t *Transport) expandHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok && t.home != "" {
		return filepath.Join(t.home, rest)
	}
	return path
}
