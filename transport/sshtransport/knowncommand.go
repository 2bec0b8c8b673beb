package sshtransport

import (
	"context"
	"encoding/base64"
	"fmt"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/openssh/memo"
	"github.com/inhaul/inhaul/internal/openssh/sshconfig"
	"github.com/inhaul/inhaul/internal/proctree"
)

// maxKnownOutput bounds what a KnownHostsCommand prints. That is several hundred thousand keys.
const maxKnownOutput = 64 << 20

// knownHostsCommand returns the function that runs s's KnownHostsCommand for one dial.
// It runs the program once for each name, with and without a key.
func (t *Transport) knownHostsCommand(ctx context.Context, s *sshconfig.Settings) func(string, ssh.PublicKey) (string, error) {
	type query struct {
		name   string
		hasKey bool
	}
	var outputs memo.Map[query, string]
	return func(name string, key ssh.PublicKey) (string, error) {
		return outputs.Get(query{name, key != nil}, func() (string, error) {
			var shown *sshconfig.HostKey
			if key != nil {
				shown = &sshconfig.HostKey{Type: key.Type(), Fingerprint: fingerprint(key), Base64: base64.StdEncoding.EncodeToString(key.Marshal())}
			}
			cmd, err := s.KnownHostsCmd(name, shown)
			if err != nil {
				return "", err
			}
			result, err := proctree.Output(ctx, cmd, maxKnownOutput, proctree.WithReaper(&t.reaper))
			if err == nil && result.ExitCode != 0 {
				err = fmt.Errorf("exit status %d", result.ExitCode)
			}
			if said := excerpt(string(result.Stderr)); err != nil && said != "" {
				err = fmt.Errorf("%w; it said: %s", err, said)
			}
			if err != nil {
				return "", fmt.Errorf("KnownHostsCommand: %w", err)
			}
			return string(result.Stdout), nil
		})
	}
}
