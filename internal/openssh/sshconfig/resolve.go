package sshconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/inhaul/inhaul/internal/openssh/sshpattern"
)

// Resolve returns the settings that `ssh args alias` would use. The alias may
// also be user@name or an ssh:// URI. Only Match exec waits on ctx.
//
// An error means that ssh would refuse too, that a name is unsafe, or that
// Match exec was refused or cut short. Check [Settings.Err] before connecting.
func (c *Config) Resolve(ctx context.Context, alias string, args Args) (Settings, error) {
	dest, err := parseDestination(alias)
	if err != nil {
		return Settings{}, err
	}
	args.User, args.Port = cmp.Or(args.User, dest.User), cmp.Or(args.Port, dest.Port)
	options, err := args.directives()
	if err != nil {
		return Settings{}, err
	}
	files, err := c.filesFor(args)
	if err != nil {
		return Settings{}, err
	}

	r := &resolver{config: c, alias: dest.Host, name: dest.Host, chosen: map[string]*directive{}}
	for _, d := range options {
		if err := r.apply(d); err != nil {
			return Settings{}, err
		}
	}
	if err := r.walk(ctx, files); err != nil {
		return Settings{}, err
	}
	if err := r.fixHostName(); err != nil {
		return Settings{}, err
	}
	if r.wantsFinal || r.isOn("canonicalizehostname") {
		r.finalPass = true
		if err := r.walk(ctx, files); err != nil {
			return Settings{}, err
		}
	}
	return r.settings()
}

func parseDestination(alias string) (dest Hop, err error) {
	dest.Host = alias
	if rest, ok := strings.CutPrefix(alias, "ssh://"); ok {
		if dest, err = parseURI(rest); err != nil {
			return Hop{}, fmt.Errorf("destination %q: %w", alias, err)
		}
	} else if i := strings.LastIndexByte(alias, '@'); i == 0 {
		return Hop{}, fmt.Errorf("destination %q: the user is empty", alias)
	} else if i > 0 {
		dest.User, dest.Host = alias[:i], alias[i+1:]
	}
	return dest, checkHostName(dest.Host)
}

// A resolver is the state of one call of Resolve.
type resolver struct {
	config *Config
	alias  string
	name   string // what Host sees: the alias, and in the final pass the host name

	chosen      map[string]*directive // the first for each keyword
	accumulated []*directive          // all, for the keywords that add up
	problems    []Problem
	filesSeen   int
	wantsFinal  bool
	finalPass   bool
}

// agentSocketKey is the second thing that ForwardAgent sets. It has its own first value.
const agentSocketKey = "forwardagent socket"

func (r *resolver) walk(ctx context.Context, files []*file) error {
	for _, f := range files {
		r.wantsFinal = r.wantsFinal || f.wantsFinal
		for _, i := range f.index.candidates(r.name) {
			if err := r.walkBlock(ctx, &f.blocks[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *resolver) walkBlock(ctx context.Context, b *block) error {
	if applies, err := r.applies(ctx, b); !applies {
		return err
	}
	for _, l := range b.lines {
		if l.include == nil {
			if err := r.apply(l.directive); err != nil {
				return err
			}
			continue
		}
		files, err := r.included(l.include)
		if err == nil {
			err = r.walk(ctx, files)
		}
		if err != nil {
			return locate(l.directive, err)
		}
	}
	return nil
}

func (r *resolver) included(inc *include) ([]*file, error) {
	files := inc.files
	if inc.template != "" {
		t, err := r.tokensSoFar()
		if err != nil {
			return nil, err
		}
		pattern, err := expand(inc.template, r.config.opts.LookupEnv, t.shellSafe(allTokens))
		if err != nil {
			return nil, err
		}
		files, err = r.config.includedLater.Get(includeKey{pattern, inc.scope}, func() ([]*file, error) {
			return (&reader{config: r.config}).readMatches(pattern, inc.scope)
		})
		if err != nil {
			return nil, err
		}
	}
	// Each per-host Include had its own reader, so the total is checked here, for both passes.
	r.filesSeen += len(files)
	if r.filesSeen > 2*maxFiles {
		return nil, errTooManyFiles
	}
	return files, nil
}

func (r *resolver) apply(d *directive) error {
	switch d.name {
	case unknownKeyword:
		if !sshpattern.MatchList(d.values, sshpattern.Lower(r.text("ignoreunknown"))) {
			r.report(d, errors.New("unknown keyword"), false)
		}
		return nil
	case "refuseconnection":
		return d.errorf("%q", d.value())
	case "identityfile", "certificatefile", "localforward", "remoteforward", "dynamicforward":
		same := func(e *directive) bool { return e.name == d.name && slices.Equal(e.args, d.args) }
		if !slices.ContainsFunc(r.accumulated, same) {
			r.accumulated = append(r.accumulated, d)
		}
	case "proxycommand":
		if r.text("proxyjump") != "" {
			return nil
		}
	case "proxyjump":
		if r.chosen["proxycommand"] != nil {
			return nil
		}
	case "forwardagent":
		if _, err := parseChoice(d.value(), yesNo); err != nil {
			r.choose(agentSocketKey, d)
		}
	}
	r.choose(d.name, d)
	return nil
}

func (r *resolver) choose(key string, d *directive) {
	// A time of none, like an empty list, lets a later line set the keyword.
	if r.chosen[key] == nil && d.number >= 0 && len(d.args) > 0 {
		r.chosen[key] = d
	}
}

func (r *resolver) report(d *directive, err error, fatal bool) {
	// The final pass meets the same lines again.
	if !slices.ContainsFunc(r.problems, func(p Problem) bool { return p.Position == d.at && p.Keyword == d.written }) {
		r.problems = append(r.problems, Problem{Position: d.at, Keyword: d.written, Err: err, Fatal: fatal})
	}
}

// text returns a keyword's value. It is empty if unset, or none where that means unset.
func (r *resolver) text(name string) string {
	d := r.chosen[name]
	if d == nil {
		return ""
	}
	switch name {
	case "proxyjump", "proxycommand", "knownhostscommand", "controlpath", "canonicaldomains", "canonicalizepermittedcnames":
		if d.isNone() {
			return ""
		}
	}
	return d.value()
}

func (r *resolver) isOn(name string) bool { return r.chosen[name] != nil && r.text(name) != "no" }

func (r *resolver) number(name string, fallback int) int {
	if d := r.chosen[name]; d != nil {
		return d.number
	}
	return fallback
}

func (r *resolver) hostNameSoFar() (string, error) {
	d := r.chosen["hostname"]
	if d == nil || r.finalPass {
		return r.name, nil
	}
	name, err := expand(d.value(), nil, tokens{config: r.config, host: r.name}.plain("h"))
	if err != nil {
		return "", d.errorf("%w", err)
	}
	return name, nil
}

// fixHostName ends the first pass, after which HostName has no effect.
func (r *resolver) fixHostName() error {
	name, err := r.hostNameSoFar()
	if err != nil {
		return err
	}
	r.name = normalHostName(name, r.text("addressfamily"))
	if r.wouldCanonicalize() {
		r.report(r.chosen["canonicalizehostname"],
			fmt.Errorf("%q would have to be completed through DNS; give the full name", r.name), true)
	}
	return nil
}

// wouldCanonicalize reports whether ssh might replace the host name. For other
// names CanonicalizeHostname only brings about the final pass.
func (r *resolver) wouldCanonicalize() bool {
	if !r.isOn("canonicalizehostname") || looksLikeAddress(r.name) || r.isProxied() && r.text("canonicalizehostname") != "always" {
		return false
	}
	searched := r.text("canonicaldomains") != "" || r.text("canonicalizefallbacklocal") == "no"
	return searched && strings.Count(r.name, ".") <= r.number("canonicalizemaxdots", 1) ||
		strings.HasSuffix(r.name, ".") || r.text("canonicalizepermittedcnames") != ""
}

func (r *resolver) isProxied() bool { return r.text("proxyjump") != "" || r.text("proxycommand") != "" }

func (r *resolver) tokensSoFar() (tokens, error) {
	host, err := r.hostNameSoFar()
	t := tokens{
		config:   r.config,
		alias:    r.alias,
		host:     host,
		keyAlias: cmp.Or(r.text("hostkeyalias"), host),
		user:     cmp.Or(r.text("user"), r.config.opts.LocalUser),
		port:     r.number("port", 22),
	}
	if jump := r.text("proxyjump"); jump != "" {
		hops, _ := ParseJump(jump) // checked when it was read
		t.jump = hops[len(hops)-1].Host
	}
	return t, err
}
