package sshconfig

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
)

// A HostKey is what a KnownHostsCommand is told of the key that a host showed.
type HostKey struct{ Type, Fingerprint, Base64 string }

// KnownHostsCmd returns the KnownHostsCommand, not yet started, for a name as
// known_hosts has it. The key is nil before the connection. As in ssh, no shell is
// involved, so each token stays within its argument.
func (s *Settings) KnownHostsCmd(name string, key *HostKey) (*exec.Cmd, error) {
	args, err := s.knownHostsArgs(name, key)
	if err != nil {
		return nil, err
	}
	return exec.Command(args[0], args[1:]...), nil
}

func (s *Settings) knownHostsArgs(name string, key *HostKey) ([]string, error) {
	if s.tokens.config.opts.NoExec {
		return nil, ErrExecRefused
	}
	args, err := splitValue(s.KnownHostsCommand)
	switch {
	case err != nil:
		return nil, err
	case len(args) == 0:
		return nil, errNoValue
	case !filepath.IsAbs(args[0]):
		return nil, errors.New("the program must be given by its absolute path")
	}
	own := map[byte]string{'H': name, 'I': "ORDER", 't': "NONE", 'f': "NONE", 'K': "NONE"}
	if key != nil {
		own['I'], own['t'], own['f'], own['K'] = "HOSTNAME", key.Type, key.Fingerprint, key.Base64
	}
	for i := 1; i < len(args); i++ {
		args[i], err = expand(args[i], s.tokens.config.opts.LookupEnv, func(token byte) (string, error) {
			if value, ok := own[token]; ok {
				return value, nil
			}
			return s.tokens.plain(allTokens)(token)
		})
		if err != nil {
			return nil, fmt.Errorf("argument %d: %w", i, err)
		}
	}
	return args, nil
}

// HasKnownHostsCommand reports whether a names a program for host keys.
func (a Args) HasKnownHostsCommand() bool {
	return slices.ContainsFunc(a.others, func(d *directive) bool { return d.name == "knownhostscommand" && !d.isNone() })
}
