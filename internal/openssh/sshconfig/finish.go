package sshconfig

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/openssh/sshpattern"
)

// settings turns the chosen directives into values.
func (r *resolver) settings() (Settings, error) {
	r.finalPass = true
	s := r.plainSettings()
	for _, step := range []func(*Settings) error{r.setUser, r.setRoute, r.setPaths, r.setAgents, r.setEnv} {
		if err := step(&s); err != nil {
			return Settings{}, err
		}
	}
	r.setIdentities(&s)
	if s.KnownHostsCommand != "" {
		if _, err := s.knownHostsArgs("", nil); err != nil {
			r.report(r.chosen["knownhostscommand"], err, true)
		}
	}
	r.reportUnsupported()
	s.Problems = r.problems
	return s, nil
}

func (r *resolver) plainSettings() Settings {
	s := Settings{
		Alias:          r.alias,
		HostName:       r.name,
		Port:           r.number("port", 22),
		ProxyJump:      r.text("proxyjump"),
		ProxyCommand:   r.text("proxycommand"),
		ProxyUseFdpass: r.isOn("proxyusefdpass"),

		AddressFamily:       cmp.Or(r.text("addressfamily"), "any"),
		BindAddress:         r.text("bindaddress"),
		ConnectTimeout:      time.Duration(r.number("connecttimeout", 0)) * time.Second,
		ConnectionAttempts:  r.number("connectionattempts", 1),
		ServerAliveInterval: time.Duration(r.number("serveraliveinterval", 0)) * time.Second,
		ServerAliveCountMax: r.number("serveralivecountmax", 3),

		IdentitiesOnly:               r.isOn("identitiesonly"),
		PubkeyAuthentication:         r.text("pubkeyauthentication") != "no",
		PasswordAuthentication:       r.text("passwordauthentication") != "no",
		KbdInteractiveAuthentication: r.text("kbdinteractiveauthentication") != "no",

		HostKeyAlias:                     sshpattern.Lower(r.text("hostkeyalias")),
		StrictHostKeyChecking:            cmp.Or(HostKeyChecking(r.text("stricthostkeychecking")), CheckAsk),
		KnownHostsCommand:                r.text("knownhostscommand"),
		HashKnownHosts:                   r.isOn("hashknownhosts"),
		NoHostAuthenticationForLocalhost: r.isOn("nohostauthenticationforlocalhost"),
		RequiredRSASize:                  r.number("requiredrsasize", 1024),

		Ciphers:                  Algorithms(r.text("ciphers")),
		MACs:                     Algorithms(r.text("macs")),
		KexAlgorithms:            Algorithms(r.text("kexalgorithms")),
		HostKeyAlgorithms:        Algorithms(r.text("hostkeyalgorithms")),
		PubkeyAcceptedAlgorithms: Algorithms(r.text("pubkeyacceptedalgorithms")),
		CASignatureAlgorithms:    Algorithms(r.text("casignaturealgorithms")),

		chosen: r.chosen,
	}
	if list := r.text("preferredauthentications"); list != "" {
		s.PreferredAuthentications = strings.Split(list, ",")
	}
	s.tokens, _ = r.tokensSoFar() // only HostName can fail, and it is fixed
	s.tokens.keyAlias = cmp.Or(s.HostKeyAlias, s.Alias)
	return s
}

func (r *resolver) setUser(s *Settings) error {
	if d := r.chosen["user"]; d != nil && !d.literal {
		name, err := expand(d.value(), r.config.opts.LookupEnv, s.tokens.plain(userTokens))
		if err == nil && name != d.value() {
			err = checkUserName(name)
		}
		if err == nil && name == "" {
			err = errNoValue
		}
		if err != nil {
			return d.errorf("%w", err)
		}
		s.tokens.user = name
	}
	s.User = s.tokens.user
	return nil
}

func (r *resolver) setRoute(s *Settings) error {
	if s.ConnectionAttempts < 1 {
		return r.chosen["connectionattempts"].errorf("must be at least 1")
	}
	if s.ProxyCommand != "" {
		if _, err := s.proxyScript(); err != nil {
			r.report(r.chosen["proxycommand"], err, true)
		}
		if s.ProxyUseFdpass && runtime.GOOS == "windows" {
			r.report(r.chosen["proxyusefdpass"], errors.New("not supported on Windows"), true)
		}
	}
	if s.ProxyJump == "" {
		return nil
	}
	d := r.chosen["proxyjump"]
	s.Jumps, _ = ParseJump(s.ProxyJump) // checked when it was read
	if last := s.Jumps[len(s.Jumps)-1]; last.Host == s.HostName && cmp.Or(last.Port, 22) == s.Port && cmp.Or(last.User, s.User) == s.User {
		return d.errorf("%q is its own jump host", s.HostName)
	}
	for i, hop := range s.Jumps {
		// ssh passes each hop through a shell, which would drop quotes around it.
		host, hostErr := expand(strings.Trim(hop.Host, `"'`), nil, s.tokens.plain(proxyTokens))
		user, userErr := expand(strings.Trim(hop.User, `"'`), nil, s.tokens.plain(proxyTokens))
		if err := cmp.Or(hostErr, userErr, checkHostName(host), checkUserName(user)); err != nil {
			r.report(d, err, true)
		}
		s.Jumps[i].Host, s.Jumps[i].User = host, user
	}
	return nil
}

func (r *resolver) setPaths(s *Settings) error {
	var controlPath []string
	for _, list := range []struct {
		name   string
		paths  *[]string
		expand func(string) (string, error)
		none   []string
	}{
		{"userknownhostsfile", &s.UserKnownHostsFiles, s.tokens.path, []string{os.DevNull}},
		{"globalknownhostsfile", &s.GlobalKnownHostsFiles, r.config.expandTilde, []string{os.DevNull}},
		{"revokedhostkeys", &s.RevokedHostKeys, s.tokens.path, nil},
		{"controlpath", &controlPath, s.tokens.path, nil},
	} {
		d := r.chosen[list.name]
		if d == nil {
			continue
		}
		if d.isNone() {
			*list.paths = list.none
			continue
		}
		for _, arg := range d.args {
			path, err := list.expand(arg)
			if err != nil {
				return d.errorf("%w", err)
			}
			*list.paths = append(*list.paths, path)
		}
	}
	s.ControlPath = cmp.Or(controlPath...)
	return nil
}

// setIdentities reports a path that does not expand instead of failing, since
// ssh -G still answers for such a host.
func (r *resolver) setIdentities(s *Settings) {
	for _, d := range r.accumulated {
		paths := &s.CertificateFiles
		if d.name == "identityfile" {
			paths, s.RawIdentityFiles = &s.IdentityFiles, append(s.RawIdentityFiles, d.value())
		} else if d.name != "certificatefile" {
			continue
		}
		if path, err := s.tokens.path(d.value()); err != nil {
			r.report(d, err, true)
		} else if !d.isNone() && !slices.Contains(*paths, path) {
			*paths = append(*paths, path)
		}
	}
}

func (r *resolver) setAgents(s *Settings) (err error) {
	if d := r.chosen["identityagent"]; d != nil && d.value() != "SSH_AUTH_SOCK" {
		if s.IdentityAgent, err = r.agentSocket(d, s.tokens); err != nil {
			return err
		}
		s.IdentityAgent = cmp.Or(s.IdentityAgent, "none")
	}
	if d := r.chosen["forwardagent"]; d != nil {
		choice, _ := parseChoice(d.value(), yesNo) // anything else is a socket
		s.ForwardAgent = choice != "no"
	}
	if d := r.chosen[agentSocketKey]; d != nil && s.ForwardAgent {
		s.ForwardAgentSocket, err = r.agentSocket(d, s.tokens)
	}
	return err
}

// agentSocket reads a path, or $NAME for the path in that variable, which may be unset.
func (r *resolver) agentSocket(d *directive, t tokens) (string, error) {
	if name, ok := strings.CutPrefix(d.value(), "$"); ok && !strings.HasPrefix(name, "{") {
		if name == "" || strings.ContainsFunc(name, func(r rune) bool { return !isAlphanumeric(r) && r != '_' }) {
			return "", d.errorf("%q is not the name of an environment variable", name)
		}
		path, _ := r.config.opts.LookupEnv(name)
		return path, nil
	}
	path, err := t.path(d.value())
	if err != nil {
		return "", d.errorf("%w", err)
	}
	return path, nil
}

func (r *resolver) setEnv(s *Settings) error {
	d := r.chosen["setenv"]
	if d == nil {
		return nil
	}
	seen := map[string]bool{}
	for _, assignment := range d.args {
		name, value, _ := strings.Cut(assignment, "=")
		if seen[name] {
			continue
		}
		seen[name] = true
		value, err := s.tokens.text(value)
		if err != nil {
			return d.errorf("%q: %w", name, err)
		}
		s.SetEnv = append(s.SetEnv, name+"="+value)
	}
	return nil
}

func (r *resolver) reportUnsupported() {
	var found []*directive
	for _, d := range slices.Concat(slices.Collect(maps.Values(r.chosen)), r.accumulated) {
		if d.unsupported != "" && r.takesEffect(d) {
			found = append(found, d)
		}
	}
	slices.SortStableFunc(found, func(a, b *directive) int {
		return cmp.Or(cmp.Compare(a.at.File, b.at.File), cmp.Compare(a.at.Line, b.at.Line), cmp.Compare(a.name, b.name))
	})
	for _, d := range found {
		r.report(d, errors.New("not supported: "+d.unsupported), d.fatal)
	}
}

// takesEffect reports whether ssh would act on an unsupported directive.
func (r *resolver) takesEffect(d *directive) bool {
	if len(d.args) == 0 || d.isNone() || d.syntax == oneOf && d.value() == "no" {
		return false
	}
	switch d.name {
	case "bindinterface", "checkhostip":
		return !r.isProxied()
	case "securitykeyprovider":
		return d.value() != "internal"
	case "localcommand":
		return r.isOn("permitlocalcommand")
	case "localforward", "remoteforward", "dynamicforward", "tunnel":
		return !r.isOn("clearallforwardings")
	}
	return true
}
