package sshconfig

import (
	"cmp"
	"crypto/sha1"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"os/user"
	"runtime"
	"strconv"
	"strings"
	"unicode"
)

const (
	allTokens   = "CdhijkLlnpru"
	userTokens  = "dhijkLlnpu"
	proxyTokens = "hknpr"
)

// expand replaces %% and %x, and ${NAME} too if lookupEnv is not nil.
// What it puts in is not looked at again.
func expand(s string, lookupEnv func(string) (string, bool), token func(byte) (string, error)) (string, error) {
	if !strings.ContainsAny(s, "%$") {
		return s, nil
	}
	var out strings.Builder
	for s != "" {
		value, rest := s[:1], s[1:]
		switch {
		case s == "%":
			return "", errors.New("a % at the end must be written %%")
		case strings.HasPrefix(s, "%%"):
			rest = s[2:]
		case s[0] == '%':
			var err error
			if value, err = token(s[1]); err != nil {
				return "", err
			}
			rest = s[2:]
		case lookupEnv != nil && strings.HasPrefix(s, "${"):
			name, after, ok := strings.Cut(s[2:], "}")
			if !ok || name == "" {
				return "", errors.New("${ must be followed by a name and }")
			}
			if value, ok = lookupEnv(name); !ok {
				return "", fmt.Errorf("environment variable %q is not set", name)
			}
			rest = after
		}
		out.WriteString(value)
		s = rest
	}
	return out.String(), nil
}

func checkToken(token byte, allowed string) error {
	if strings.IndexByte(allowed, token) < 0 {
		return fmt.Errorf("token %q is not known here; write %%%% for a percent sign", []byte{'%', token})
	}
	return nil
}

// tokens holds what the tokens stand for at one point of the resolution.
type tokens struct {
	config                            *Config
	alias, host, keyAlias, user, jump string
	port                              int
}

func (t tokens) value(token byte) string {
	switch token {
	case 'C':
		return fmt.Sprintf("%x", sha1.Sum([]byte(t.config.localHost+t.host+strconv.Itoa(t.port)+t.user+t.jump)))
	case 'd':
		return t.config.opts.Home
	case 'h':
		return t.host
	case 'i':
		return strconv.Itoa(os.Getuid())
	case 'j':
		return t.jump
	case 'k':
		return t.keyAlias
	case 'L':
		short, _, _ := strings.Cut(t.config.localHost, ".")
		return short
	case 'l':
		return t.config.localHost
	case 'n':
		return t.alias
	case 'p':
		return strconv.Itoa(t.port)
	case 'r':
		return t.user
	default:
		return t.config.opts.LocalUser
	}
}

// plain gives the allowed tokens as they are.
func (t tokens) plain(allowed string) func(byte) (string, error) {
	return func(token byte) (string, error) { return t.value(token), checkToken(token, allowed) }
}

// shellSafe is plain for text that a shell or a glob will read. Quoting cannot help,
// since the token may stand inside quotes already, so a doubtful name is refused.
func (t tokens) shellSafe(allowed string) func(byte) (string, error) {
	return func(token byte) (string, error) {
		if err := checkToken(token, allowed); err != nil {
			return "", err
		}
		value := t.value(token)
		if strings.IndexByte("hjknr", token) >= 0 && !isShellSafe(value) {
			return "", fmt.Errorf("%%%c would be %q, which could be read as shell syntax or an option", token, value)
		}
		return value, nil
	}
}

func isShellSafe(name string) bool {
	if addr, err := netip.ParseAddr(name); err == nil && addr.Zone() != "" {
		name = strings.Replace(name, "%", "", 1)
	}
	for i, r := range name {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != ':' && (i == 0 || !strings.ContainsRune(".-+@/", r)) {
			return false
		}
	}
	return !strings.Contains(name, "..")
}

// text expands tokens and variables.
func (t tokens) text(s string) (string, error) {
	return expand(s, t.config.opts.LookupEnv, t.plain(allTokens))
}

// path expands ~ as well.
func (t tokens) path(s string) (string, error) {
	if !strings.HasPrefix(s, "~") {
		return t.text(s)
	}
	tilde, _, _ := strings.Cut(s, "/")
	home, err := t.config.expandTilde(tilde)
	if err != nil {
		return "", err
	}
	rest, err := t.text(s[len(tilde):])
	return home + rest, err
}

func (c *Config) expandTilde(path string) (string, error) {
	if !strings.HasPrefix(path, "~") {
		return path, nil
	}
	name, _, _ := strings.Cut(path[1:], "/")
	home := c.opts.Home
	if name != "" {
		u, err := user.Lookup(name)
		if err != nil {
			return "", fmt.Errorf("expand %q: %w", path, err)
		}
		home = u.HomeDir
	}
	if home == "" {
		return "", fmt.Errorf("expand %q: the home directory is not known", path)
	}
	return home + path[1+len(name):], nil
}

// shellCommand runs script in the user's shell, as ssh does.
func (c *Config) shellCommand(script string) *exec.Cmd {
	shell, _ := c.opts.LookupEnv("SHELL")
	flag := "-c"
	if shell == "" && runtime.GOOS == "windows" {
		shell, flag, script = "cmd.exe", "/c", strings.TrimPrefix(script, "exec ")
	}
	return exec.Command(cmp.Or(shell, "/bin/sh"), flag, script)
}
