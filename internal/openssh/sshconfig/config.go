package sshconfig

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"

	"github.com/inhaul/inhaul/internal/openssh/memo"
	"github.com/inhaul/inhaul/internal/proctree"
)

// SystemDir is where OpenSSH keeps the system's ssh_config.
const SystemDir = "/etc/ssh"

// Options say which files [Load] reads, and what they may see and do.
type Options struct {
	// File is as ssh's -F: the only file to read, which must exist, or "none".
	// If it is empty, .ssh/config in Home and ssh_config in SystemDir are read where they exist.
	File string
	// Home stands for ~ and %d. If it is empty, there is no user's file and a path that needs it is an error.
	Home string
	// SystemDir is usually [SystemDir]. If it is empty, there is no system file.
	SystemDir string
	// LocalUser is the local login name. The default is the process's.
	LocalUser string
	// LookupEnv gives ${NAME} and $SHELL. The default is os.LookupEnv.
	LookupEnv func(string) (string, bool)
	// NoExec refuses Match exec, ProxyCommand and KnownHostsCommand, with [ErrExecRefused], for the hosts that need them.
	NoExec bool
	// Reaper, if set, is handed the orphans of Match exec.
	Reaper *proctree.Reaper
}

// A Config is a set of parsed files. It is safe for concurrent use.
type Config struct {
	opts          Options
	localHost     string
	files         []*file
	includedLater memo.Map[includeKey, []*file] // by an Include whose path depends on the host
	namedByArgs   memo.Map[string, []*file]     // by -F
}

// Load reads and checks the files, and those they include. As with ssh, one bad
// line fails them all, whichever host it is for; the error is then an [*Error].
func Load(opts Options) (*Config, error) {
	if opts.LookupEnv == nil {
		opts.LookupEnv = os.LookupEnv
	}
	if opts.LocalUser == "" {
		opts.LocalUser = loginName(opts.LookupEnv)
	}
	c := &Config{opts: opts}
	c.localHost, _ = os.Hostname() // only for tokens, which are then empty
	var err error
	if opts.File != "" {
		c.files, err = c.readNamed(opts.File)
	} else {
		c.files, err = c.readDefaults()
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

// loginName falls back on the environment for a user who is not in /etc/passwd,
// as in many containers.
func loginName(lookupEnv func(string) (string, bool)) string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	name, _ := lookupEnv("USER")
	logname, _ := lookupEnv("LOGNAME")
	return cmp.Or(name, logname, strconv.Itoa(os.Getuid()))
}

func (c *Config) readNamed(path string) ([]*file, error) {
	if path == "none" {
		return nil, nil
	}
	path, err := c.expandTilde(path)
	if err != nil {
		return nil, err
	}
	f, err := (&reader{config: c}).read(path, scope{})
	return []*file{f}, err
}

func (c *Config) readDefaults() ([]*file, error) {
	var files []*file
	r := &reader{config: c}
	for _, system := range []bool{false, true} {
		dir, name, read := c.opts.Home, ".ssh/config", r.readPrivate
		if system {
			dir, name, read = c.opts.SystemDir, "ssh_config", r.read
		}
		if dir == "" {
			continue
		}
		path := filepath.Join(dir, name)
		// Like ssh, skip a default file that cannot be read.
		if _, err := os.Stat(path); err != nil {
			continue
		}
		f, err := read(path, scope{system: system})
		if _, located := errors.AsType[*Error](err); !located && errors.Is(err, fs.ErrPermission) {
			continue
		}
		if err != nil {
			return nil, err
		}
		files = append(files, f)
	}
	return files, nil
}

// filesFor returns the files that apply under args.
func (c *Config) filesFor(args Args) ([]*file, error) {
	if args.ConfigFile == "" {
		return c.files, nil
	}
	files, err := c.namedByArgs.Get(args.ConfigFile, func() ([]*file, error) { return c.readNamed(args.ConfigFile) })
	if err != nil {
		return nil, fmt.Errorf("ssh -F: %w", err)
	}
	return files, nil
}
