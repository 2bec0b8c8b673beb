package main

import (
	"flag"
	"io/fs"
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

	user, key, sshConfig, hostKeys string
	knownHosts                     []string
	passwordFile, passphraseFile   string
	forwardAgent, legacy           bool

	become                         bool
	becomeUser, becomePasswordFile string

	forks       int
	waves       []runner.WaveSize
	maxFailures *int
	journal     string
	rerun       bool
	limits      runner.Limits

	json, verbose    bool
	output, progress string

	raw, pty   bool
	stdin, dir string
	noStdin    bool
	env        []string
	count      int

	parents  bool
	anyLinks bool
	mode     fs.FileMode
	maxBytes int64

	only         []runner.Fact
	probeTimeout time.Duration

	rebootCommand, rebootCheck string

	id, jobDir string
	follow     bool
}

func (o *options) namesHosts() bool { return o.sources != nil || o.lists != nil || o.pattern != "" }

// flagSet returns the flags of every sub-command. help.txt describes them.
func (o *options) flagSet() *flag.FlagSet {
	flags := flag.NewFlagSet("inhaul", flag.ContinueOnError)
	for name, set := range map[string]setter{
		"i":                   repeated(&o.sources, path),
		"w":                   repeated(&o.lists, text),
		"l":                   once(&o.pattern),
		"vault-password-file": repeated(&o.vaultPasswordFile, path),

		"u":               text(&o.user),
		"key":             text(&o.key), // the library expands its ~
		"F":               path(&o.sshConfig),
		"known-hosts":     repeated(&o.knownHosts, path),
		"host-keys":       oneOf(&o.hostKeys, "strict", "accept-new", "insecure"),
		"password-file":   path(&o.passwordFile),
		"passphrase-file": path(&o.passphraseFile),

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

		"output":   oneOf(&o.output, "auto", "fold", "lines"),
		"progress": oneOf(&o.progress, "auto", "on", "off"),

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
	return flags
}
