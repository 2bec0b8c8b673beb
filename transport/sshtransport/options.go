package sshtransport

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/inventory"
)

// An Option configures a [Transport]. Options that take a list add to it; of the
// others, the last one wins. A bad value makes [New] fail with a config error.
type Option func(*options) error

// none turns off a file or a socket, as it does for ssh.
const none = "none"

type options struct {
	userDefaults bool
	systemDir    string
	configFile   string
	noPrograms   bool

	user        string
	keyFiles    []string
	signers     []ssh.Signer
	passphrases []inventory.Secret
	password    inventory.Secret
	challenge   func(context.Context, inventory.Host, Challenge) ([]inventory.Secret, error)
	credentials func(context.Context, inventory.Host) (Credentials, error)
	agent       string
	forward     bool

	knownHosts   []string
	pinned       map[string][]ssh.PublicKey
	hostKeyCheck HostKeyCheck
	policy       policy
	legacy       bool
	dialer       func(ctx context.Context, network, address string) (net.Conn, error)
}

func set(f func(*options)) Option {
	return func(o *options) error {
		f(o)
		return nil
	}
}

// WithUserDefaults connects as the user's own ssh would: it opts in to
// ~/.ssh/config and the system's, the agent at $SSH_AUTH_SOCK, the default keys
// and the known_hosts files. ~ follows $HOME. Each is read when first needed, so
// a broken one is a config error from the dial, not from [New]. [WithConfigFile],
// [WithKnownHosts], [WithAgent] and named keys each replace their part. By
// default none of them is read.
func WithUserDefaults() Option { return set(func(o *options) { o.userDefaults = true }) }

// WithConfigFile reads this ssh_config and no other, as ssh -F does; "none"
// reads none. Its ProxyCommand, KnownHostsCommand and Match exec lines run local
// programs: see [WithoutLocalPrograms]. A file that is missing or does not parse is a config
// error from [New]. The default is none, or that of [WithUserDefaults].
func WithConfigFile(path string) Option {
	return func(o *options) error {
		o.configFile = path
		return nonEmpty("WithConfigFile", path)
	}
}

// WithoutLocalPrograms is for settings that are not trusted: a host that needs a
// ProxyCommand, a KnownHostsCommand or a Match exec fails with a config error, and
// nothing is run. By default they are run, as ssh runs them.
func WithoutLocalPrograms() Option { return set(func(o *options) { o.noPrograms = true }) }

// WithUser sets the login name of hosts that have none of their own. It wins
// over ssh_config, as ssh -l does. The default is ssh_config's, or else the
// local login name.
func WithUser(name string) Option {
	return func(o *options) error {
		if strings.ContainsFunc(name, unicode.IsControl) {
			return errors.New("WithUser: the name has a control character")
		}
		o.user = name
		return nil
	}
}

// WithKeyFiles offers these private keys, after a host's own and before
// ssh_config's. A certificate beside one, named FILE-cert.pub, is offered first.
// A file is read again when it changes. One that cannot be read or is not a key
// is a config error from [New]. The default is none.
func WithKeyFiles(paths ...string) Option {
	return func(o *options) error {
		o.keyFiles = append(o.keyFiles, paths...)
		return nonEmpty("WithKeyFiles", paths...)
	}
}

// WithSigners offers keys that are not in files, before those of [WithKeyFiles].
// A signer's error is reported in the auth error if nothing else logs in. The
// default is none.
func WithSigners(signers ...ssh.Signer) Option {
	return func(o *options) error {
		if slices.Contains(signers, nil) {
			return errors.New("WithSigners: a signer is nil")
		}
		o.signers = append(o.signers, signers...)
		return nil
	}
}

// WithPassphrases gives passphrases, each of which is tried on each encrypted
// key file. A key that none opens, and that the agent does not hold, is skipped,
// and named in the auth error if nothing else logs in. The default is none.
func WithPassphrases(passphrases ...inventory.Secret) Option {
	return set(func(o *options) { o.passphrases = append(o.passphrases, passphrases...) })
}

// WithPassword sets the password of hosts that have none of their own, jump
// hosts included. It also answers a keyboard-interactive password prompt. It is
// sent at most once a dial, and a refusal is an auth error. The default is none.
func WithPassword(password inventory.Secret) Option {
	return set(func(o *options) { o.password = password })
}

// A Challenge is one round of a keyboard-interactive login. Its text is the
// host's: escape it before showing it.
type Challenge struct {
	Name        string
	Instruction string
	Questions   []string
}

// WithKeyboardInteractive has answer reply to a server's questions, such as for
// a one-time code, with one answer each. It is called concurrently, for jump
// hosts too, and should return when its context ends. Its error is an auth
// error. By default only a password prompt is answered.
func WithKeyboardInteractive(answer func(context.Context, inventory.Host, Challenge) ([]inventory.Secret, error)) Option {
	return set(func(o *options) { o.challenge = answer })
}

// Credentials are what one dial logs in with. They come after the host's own
// KeyFile and Password, and before the transport's.
type Credentials struct {
	Signers  []ssh.Signer
	Password inventory.Secret
}

// WithCredentials has fetch called before each dial, for secrets that expire or
// differ by host. It is called concurrently, for jump hosts too, with the values of
// the dial's context, and should return when that ends. Its error is an auth error,
// and nothing is dialed. The default is none.
//
// Connections are reused. Where the credentials depend on who asks, choose them by
// the host's Identity, which each of its jump hosts has too, and not by the context.
func WithCredentials(fetch func(context.Context, inventory.Host) (Credentials, error)) Option {
	return set(func(o *options) { o.credentials = fetch })
}

// WithAgent uses the agent on this Unix socket, whatever ssh_config says; "none"
// uses none. An agent that is absent or mute is skipped, and named in the auth
// error if nothing else logs in. The default is ssh_config's IdentityAgent, or
// that of [WithUserDefaults], or none.
func WithAgent(socket string) Option {
	return func(o *options) error {
		o.agent = socket
		return nonEmpty("WithAgent", socket)
	}
}

// WithAgentForwarding lets commands, and root on their hosts, use the agent
// while connected. With no agent, a dial fails with a config error. The default
// is ssh_config's ForwardAgent, or else off.
func WithAgentForwarding() Option { return set(func(o *options) { o.forward = true }) }

// WithKnownHosts checks host keys against these files and no others; "none"
// names no file. Only a UserKnownHostsFile in a host's own SSHArgs wins over it.
// A missing file is an empty one, and one that cannot be used a config
// error from the dial. An unknown, changed or revoked key is a host-key error.
// The default is ssh_config's files, or those of [WithUserDefaults], or none.
func WithKnownHosts(paths ...string) Option {
	return func(o *options) error {
		o.knownHosts = append(o.knownHosts, paths...)
		return nonEmpty("WithKnownHosts", paths...)
	}
}

// WithPinnedKeys accepts these keys and no others from the host with this Name,
// or the jump host written so, whatever known_hosts and the policy say. Any
// other key is a host-key error. By default no host is pinned.
func WithPinnedKeys(host string, keys ...ssh.PublicKey) Option {
	return func(o *options) error {
		if len(keys) == 0 || slices.Contains(keys, nil) {
			return errors.New("WithPinnedKeys: a key is missing for " + host)
		}
		if o.pinned == nil {
			o.pinned = map[string][]ssh.PublicKey{}
		}
		o.pinned[host] = append(o.pinned[host], keys...)
		return nonEmpty("WithPinnedKeys", host)
	}
}

// A policy says what to do with a host key that known_hosts does not vouch for.
type policy int

const (
	policyUnset policy = iota
	policyStrict
	policyAcceptNew
	policyLax // StrictHostKeyChecking no
	policyInsecure
)

// WithStrictHostKeys refuses unknown hosts with a host-key error even where
// ssh_config or a host's SSHArgs would accept them. The default is their
// StrictHostKeyChecking, or else strict.
func WithStrictHostKeys() Option { return set(func(o *options) { o.policy = policyStrict }) }

// WithAcceptNewHostKeys trusts the key of an unknown host, and adds it to the
// first known_hosts file; several programs can do so at once. A changed key, or
// one that cannot be recorded, is still a host-key error. The default is that of
// [WithStrictHostKeys].
func WithAcceptNewHostKeys() Option { return set(func(o *options) { o.policy = policyAcceptNew }) }

// WithInsecureIgnoreHostKeys accepts any key from a host that is not pinned, so
// that whoever controls the network can pose as it. By default keys are checked.
func WithInsecureIgnoreHostKeys() Option { return set(func(o *options) { o.policy = policyInsecure }) }

// WithLegacyAlgorithms also offers, last, what old devices need: SHA-1 key
// exchanges and RSA signatures, CBC ciphers and hmac-sha1-96. By default such a
// device gives a protocol error that lists both sides' algorithms.
func WithLegacyAlgorithms() Option { return set(func(o *options) { o.legacy = true }) }

// WithDialer has dial make every TCP connection: to a host, or to the first of
// its jump hosts. It is given the name unresolved, is called concurrently, and
// should return when its context ends. Its error is an unreachable error. The
// default is a [net.Dialer].
func WithDialer(dial func(ctx context.Context, network, address string) (net.Conn, error)) Option {
	return set(func(o *options) { o.dialer = dial })
}

func nonEmpty(option string, values ...string) error {
	if slices.Contains(values, "") {
		return errors.New(option + ": the name is empty")
	}
	return nil
}
