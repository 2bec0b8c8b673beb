package sshconfig

import (
	"fmt"
	"os/exec"
	"strings"
	"time"
)

// HostKeyChecking is the value of StrictHostKeyChecking.
type HostKeyChecking string

// The values of StrictHostKeyChecking.
const (
	CheckAsk       HostKeyChecking = "ask" // ssh's default
	CheckStrict    HostKeyChecking = "yes"
	CheckAcceptNew HostKeyChecking = "accept-new"
	CheckOff       HostKeyChecking = "no"
)

// Settings say where and how to connect to one host. What nothing sets has
// ssh's default unless noted, and [Settings.Origin] tells the two apart.
// Paths have ~, tokens and variables expanded.
type Settings struct {
	Alias    string // the destination without its user
	HostName string
	Port     int
	User     string

	// At most one of ProxyJump and ProxyCommand is set. Both are as ssh -G prints them.
	ProxyJump      string
	Jumps          []Hop  // ProxyJump with its tokens expanded, nearest hop first
	ProxyCommand   string // see [Settings.ProxyCmd]
	ProxyUseFdpass bool   // the ProxyCommand passes a descriptor back

	AddressFamily       string // any, inet or inet6
	BindAddress         string
	ConnectTimeout      time.Duration
	ConnectionAttempts  int
	ServerAliveInterval time.Duration
	ServerAliveCountMax int
	ControlPath         string

	// RawIdentityFiles is as written. If it is empty, ssh tries its default keys;
	// "none" prevents that, and is left out of IdentityFiles.
	RawIdentityFiles []string
	IdentityFiles    []string
	CertificateFiles []string
	IdentitiesOnly   bool
	// IdentityAgent is a socket, "none" for no agent, or empty for the usual one, $SSH_AUTH_SOCK.
	IdentityAgent      string
	ForwardAgent       bool
	ForwardAgentSocket string // empty for the agent that logs in

	PreferredAuthentications     []string
	PubkeyAuthentication         bool
	PasswordAuthentication       bool
	KbdInteractiveAuthentication bool

	HostKeyAlias          string
	StrictHostKeyChecking HostKeyChecking
	// The known_hosts lists are nil if unset. "none" is given as the null device.
	UserKnownHostsFiles              []string
	GlobalKnownHostsFiles            []string
	RevokedHostKeys                  []string
	KnownHostsCommand                string // see [Settings.KnownHostsCmd]
	HashKnownHosts                   bool
	NoHostAuthenticationForLocalhost bool
	RequiredRSASize                  int

	Ciphers                  Algorithms
	MACs                     Algorithms
	KexAlgorithms            Algorithms
	HostKeyAlgorithms        Algorithms
	PubkeyAcceptedAlgorithms Algorithms
	CASignatureAlgorithms    Algorithms

	SetEnv []string // NAME=value

	// Problems are the settings for this host that cannot be honoured.
	Problems []Problem

	chosen map[string]*directive
	tokens tokens
}

// Origin tells where a keyword got its value, and false if it has the default.
func (s *Settings) Origin(keyword string) (Position, bool) {
	if d := s.chosen[currentName(strings.ToLower(keyword))]; d != nil {
		return d.at, true
	}
	return Position{}, false
}

// Err returns the first fatal [Problem]. A host that has one must not be connected to.
func (s *Settings) Err() error {
	for _, p := range s.Problems {
		if p.Fatal {
			return p
		}
	}
	return nil
}

// ProxyCmd returns the ProxyCommand with its tokens expanded, in the user's shell
// and not yet started, or nil if there is none. It fails with [ErrExecRefused],
// or if a host or user name in it could be read as shell syntax or an option.
func (s *Settings) ProxyCmd() (*exec.Cmd, error) {
	if s.ProxyCommand == "" {
		return nil, nil
	}
	script, err := s.proxyScript()
	if err != nil {
		at, _ := s.Origin("ProxyCommand")
		return nil, &Error{at, fmt.Errorf("ProxyCommand: %w", err)}
	}
	return s.tokens.config.shellCommand("exec " + script), nil
}

func (s *Settings) proxyScript() (string, error) {
	if s.tokens.config.opts.NoExec {
		return "", ErrExecRefused
	}
	return expand(s.ProxyCommand, nil, s.tokens.shellSafe(proxyTokens))
}
