package main

import (
	"errors"
	"flag"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/inhaul/inhaul/runner"
)

// options holds the flags. A zero field means the default.
type options struct {
	sources, lists    []string
	pattern           string
	vaultPasswordFile []string
	untrusted         bool
	inventoryTimeout  time.Duration
	exclusions        []string

	ansibleConfig, playbookDir string
	skipBadSources             bool
	extraVars                  map[string]any

	user, key, sshConfig, hostKeys string
	knownHosts                     []string
	passwordFile, passphraseFile   string
	forwardAgent, legacy           bool
	sshProgram                     string
	askPassword, askBecomePassword bool

	become                         bool
	becomeUser, becomePasswordFile string
	becomeMethod                   string

	forks       int
	waves       []runner.WaveSize
	maxFailures *int
	journal     string
	rerun       bool
	lock        string
	lockTimeout time.Duration
	limits      runner.Limits

	json, verbose    bool
	largestStatus    bool
	output, progress string

	raw, pty   bool
	stdin, dir string
	noStdin    bool
	expand     bool
	env        []string
	count      int

	parents  bool
	anyLinks bool
	mode     fs.FileMode
	maxBytes int64
	change   changeFlags

	only         []runner.Fact
	probeTimeout time.Duration

	rebootCommand, rebootCheck string

	id, jobDir string
	follow     bool
}

func (o *options) namesHosts() bool { return o.sources != nil || o.lists != nil || o.pattern != "" }

// stdinReaders returns the flags that read standard input.
func (o *options) stdinReaders() (flags []string) {
	for flag, values := range map[string][]string{"-i": o.sources, "-w": listItems(o.lists), "-x": listItems(o.exclusions), "--stdin": {o.stdin}} {
		if slices.Contains(values, "-") {
			flags = append(flags, flag+" -")
		}
	}
	slices.Sort(flags)
	return flags
}

// check refuses flags that contradict each other.
func (o *options) check() error {
	switch readers := o.stdinReaders(); {
	case o.noStdin && o.stdin != "":
		return errors.New("-n and --stdin exclude each other")
	case len(readers) > 1:
		return errors.New(strings.Join(readers, " and ") + " exclude each other: there is one standard input")
	case o.rerun && o.journal == "":
		return errors.New("--rerun needs --journal")
	case o.lockTimeout != 0 && o.lock == "":
		return errors.New("--lock-timeout needs --lock")
	case o.lock != "" && o.raw:
		return errors.New("--lock and --raw exclude each other: a lock needs sh")
	case o.askPassword && o.passwordFile != "":
		return errors.New("-k and --password-file exclude each other")
	case o.sshProgram != "" && (o.askPassword || o.passwordFile != "" || o.passphraseFile != ""):
		return errors.New("--ssh-program excludes -k, --password-file and --passphrase-file: ssh cannot be given a password")
	case o.sshProgram != "" && (o.untrusted || o.legacy):
		return errors.New("--ssh-program excludes --untrusted and --legacy-algorithms, which only inhaul's own SSH can honour")
	case o.askBecomePassword && o.becomePasswordFile != "":
		return errors.New("-K and --become-password-file exclude each other")
	}
	return nil
}

// choices has the values of the flags that take one of a few.
var choices = map[string][]string{
	"become-method": {"sudo", "su", "doas", "runuser", "sudosu"},
	"host-keys":     {"strict", "accept-new", "insecure"},
	"output":        {"auto", "fold", "lines"},
	"progress":      {"auto", "on", "off"},
}

// flagSet returns the flags of every sub-command. help.txt describes them.
func (o *options) flagSet() *flag.FlagSet {
	flags := flag.NewFlagSet("inhaul", flag.ContinueOnError)
	for name, set := range map[string]setter{
		"i":                   repeated(&o.sources, path),
		"w":                   repeated(&o.lists, text),
		"l":                   once(&o.pattern),
		"vault-password-file": repeated(&o.vaultPasswordFile, path),
		"x":                   repeated(&o.exclusions, text),
		"ansible-config":      path(&o.ansibleConfig),
		"playbook-dir":        path(&o.playbookDir),
		"e":                   variable(&o.extraVars),

		"u":               text(&o.user),
		"key":             text(&o.key), // the library expands its ~
		"F":               path(&o.sshConfig),
		"known-hosts":     repeated(&o.knownHosts, path),
		"host-keys":       oneOf(&o.hostKeys, choices["host-keys"]...),
		"ssh-program":     path(&o.sshProgram),
		"password-file":   path(&o.passwordFile),
		"passphrase-file": path(&o.passphraseFile),

		"become-method":        oneOf(&o.becomeMethod, choices["become-method"]...),
		"become-user":          text(&o.becomeUser),
		"become-password-file": path(&o.becomePasswordFile),

		"f":       atLeast(1, &o.forks),
		"journal": path(&o.journal),
		"waves": func(s string) (err error) {
			o.waves, err = runner.ParseWaves(s)
			return err
		},
		"max-failures": func(s string) error {
			o.maxFailures = new(int)
			return atLeast(0, o.maxFailures)(s)
		},

		"lock":         lockFlag(&o.lock),
		"lock-timeout": limit(&o.lockTimeout),

		"inventory-timeout": limit(&o.inventoryTimeout),
		"connect-timeout":   limit(&o.limits.Connect),
		"wait-for-host":     limit(&o.limits.WaitForHost),
		"start-timeout":     limit(&o.limits.Start),
		"timeout":           limit(&o.limits.Command),
		"idle-timeout":      limit(&o.limits.Idle),
		"stall-timeout":     limit(&o.limits.Stall),
		"lost-after":        limit(&o.limits.LostAfter),
		"grace":             limit(&o.limits.Grace),
		"capture":           atLeast(1, &o.limits.Capture),

		"output":   oneOf(&o.output, choices["output"]...),
		"progress": oneOf(&o.progress, choices["progress"]...),

		"stdin": path(&o.stdin),
		"dir":   text(&o.dir),
		"env":   repeated(&o.env, text),
		"c":     atLeast(1, &o.count),

		"mode":           permissions(&o.mode),
		"max-bytes":      atLeast(1, &o.maxBytes),
		"only":           factList(&o.only),
		"probe-timeout":  limit(&o.probeTimeout),
		"reboot-command": text(&o.rebootCommand),
		"reboot-check":   text(&o.rebootCheck),
		"id":             once(&o.id),
		"job-dir":        text(&o.jobDir),
	} {
		flags.Func(name, "", set)
	}
	for name, on := range map[string]*bool{
		"untrusted":         &o.untrusted,
		"skip-bad-sources":  &o.skipBadSources,
		"k":                 &o.askPassword,
		"K":                 &o.askBecomePassword,
		"S":                 &o.largestStatus,
		"expand":            &o.expand,
		"forward-agent":     &o.forwardAgent,
		"legacy-algorithms": &o.legacy,
		"b":                 &o.become,
		"rerun":             &o.rerun,
		"json":              &o.json,
		"v":                 &o.verbose,
		"raw":               &o.raw,
		"pty":               &o.pty,
		"n":                 &o.noStdin,
		"parents":           &o.parents,
		"any-links":         &o.anyLinks,
		"follow":            &o.follow,
	} {
		flags.BoolVar(on, name, false, "")
	}
	o.change.addTo(flags)
	return flags
}
