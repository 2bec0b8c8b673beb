package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os/user"
	"strconv"
	"strings"
	"unicode"

	"github.com/inhaul/inhaul/internal/ansible/jinja"
	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

// isIgnored reports whether a variable changes how Ansible connects, and has
// no counterpart here.
func isIgnored(name string) bool {
	switch name {
	case "ansible_ssh_executable", "ansible_ssh_pkcs11_provider", "ansible_private_key", "ansible_ssh_private_key",
		"ansible_private_key_passphrase", "ansible_ssh_private_key_passphrase",
		"ansible_become_exe", "ansible_become_flags", "ansible_sudo_exe", "ansible_sudo_flags", "ansible_sudo_chdir",
		"ansible_su_exe", "ansible_su_flags", "ansible_doas_exe", "ansible_doas_flags":
		return true
	}
	return false
}

// A resolver turns one host's variables into its settings. It renders only the
// variables that it needs, and keeps the first error.
type resolver struct {
	node   *node
	host   Host
	err    error
	secret field
	// paramiko says that the connection is paramiko, whose own variables then count.
	paramiko bool
}

// A setting is the rendered variable that won. It is zero if none is set.
type setting struct {
	name, text string
	secret     bool
	// byCaller says that an option or the environment gave it, which are always trusted.
	byCaller bool
}

func (s setting) isSet() bool { return s.name != "" }

// or returns the text of s if it is set, even to nothing.
func (s setting) or(fallback string) string {
	if s.isSet() {
		return s.text
	}
	return fallback
}

// quoted returns the text of s for a message.
func (s setting) quoted() string {
	if s.secret {
		return "the value"
	}
	return fmt.Sprintf("%.80q", s.text)
}

func resolve(n *node) *Host {
	r := resolver{node: n, host: n.inv.config.defaults}
	r.host.Name, r.err = n.name, n.varsError()
	login := ""
	if r.connection(); r.host.Connection == Local {
		r.host = Host{Name: n.name, Connection: Local, Become: r.host.Become}
	} else {
		login = r.ssh()
	}
	if s := r.get("ansible_become"); s.isSet() {
		r.host.Become.Enabled = r.boolean(s)
	}
	d := &details{node: n, err: r.err}
	// The rest is resolved even if become is off, since a caller may turn it on.
	r.err = nil
	r.become(login)
	d.becomeErr, d.secret = r.err, r.secret
	h := r.host
	h.Identity, h.details = cmp.Or(n.identity, n.inv.config.defaults.Identity), d
	return &h
}

func (r *resolver) fail(s setting, err error) {
	if r.err == nil {
		r.err = fmt.Errorf("%s: %w", s.name, err)
	}
}

// get returns the first of names that is set as a variable, or else in Ansible's
// settings. Null and omit count as unset.
func (r *resolver) get(names ...string) setting {
	for _, name := range names {
		if v, ok := r.node.variable(name); ok && r.applies(name) {
			if s, decided := r.read(name, v); decided {
				return s
			}
		}
	}
	for _, name := range names {
		if f, ok := r.node.inv.config.fallbacks[name]; ok && r.applies(name) {
			if s, decided := r.read(f.origin, f.get()); decided {
				s.byCaller = !f.inFile
				return s
			}
		}
	}
	return setting{}
}

func (r *resolver) applies(name string) bool {
	return r.paramiko || !strings.HasPrefix(name, "ansible_paramiko_")
}

// read renders v, the value of name. It is decided if it has a value or fails.
func (r *resolver) read(name string, v any) (s setting, decided bool) {
	v, secret, err := r.node.render(v)
	if errors.Is(err, jinja.ErrOmit) || err == nil && v == nil {
		return s, false
	}
	text, scalar := vardata.Text(v)
	if err == nil && !scalar {
		err = fmt.Errorf("the value is %s, not text", vardata.Kind(v))
	}
	if err != nil {
		r.fail(setting{name: name}, err)
		return s, true
	}
	return setting{name: name, text: text, secret: secret}, true
}

// text is get for a setting that goes into field f as it is.
func (r *resolver) text(f field, names ...string) setting {
	s := r.get(names...)
	if s.secret {
		r.secret |= f
	}
	if strings.ContainsFunc(s.text, unicode.IsControl) {
		r.fail(s, fmt.Errorf("%s has a control character", s.quoted()))
	}
	return s
}

func (r *resolver) password(fallback Secret, names ...string) Secret {
	if s := r.get(names...); s.isSet() {
		return NewSecret(s.text)
	}
	return fallback
}

func (r *resolver) boolean(s setting) bool {
	value, ok := parseBoolean(s.text)
	if !ok {
		r.fail(s, fmt.Errorf("%s is not true or false", s.quoted()))
	}
	return value
}

func parseBoolean(text string) (value, ok bool) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "t", "yes", "y", "on", "1", "1.0":
		return true, true
	case "false", "f", "no", "n", "off", "0", "0.0":
		return false, true
	}
	return false, false
}

func (r *resolver) number(s setting, least, most int) int {
	f, err := strconv.ParseFloat(strings.TrimSpace(s.text), 64)
	if err != nil || f != math.Trunc(f) || f < float64(least) || f > float64(most) {
		r.fail(s, fmt.Errorf("%s is not a number between %d and %d", s.quoted(), least, most))
		return 0
	}
	return int(f)
}

// pluginName drops the collection from the name of one of Ansible's own plugins.
func pluginName(name string) string {
	return strings.TrimPrefix(strings.TrimPrefix(name, "ansible.builtin."), "ansible.legacy.")
}

func (r *resolver) connection() {
	switch s := r.get("ansible_connection"); pluginName(s.or(string(cmp.Or(r.host.Connection, SSH)))) {
	case "ssh", "smart":
		r.host.Connection = ""
	case "paramiko", "paramiko_ssh":
		r.host.Connection, r.paramiko = "", true
	case "local":
		r.host.Connection = Local
		if r.node.inv.config.untrusted && s.isSet() && !s.byCaller && !r.node.implicit {
			r.fail(s, fmt.Errorf("a local connection is %w", ErrUntrusted))
		}
	default:
		r.fail(s, fmt.Errorf("%s is not a supported connection type: use ssh or local", s.quoted()))
	}
}

// ssh resolves the settings of an SSH connection, and returns the user that
// Ansible compares with the become user. The old names of variables beat the new.
func (r *resolver) ssh() (login string) {
	h := &r.host
	address := r.text(addressField, "ansible_paramiko_host", "ansible_ssh_host", "ansible_host")
	h.Address = address.text
	if address.isSet() && address.text == "" {
		r.fail(address, errors.New("the value is empty"))
	}
	h.User = r.text(userField, "ansible_paramiko_user", "ansible_ssh_user", "ansible_user").or(h.User)
	h.KeyFile = r.text(keyFileField, "ansible_paramiko_private_key_file", "ansible_ssh_private_key_file", "ansible_private_key_file").or(h.KeyFile)
	h.Password = r.password(h.Password, "ansible_paramiko_password", "ansible_paramiko_pass",
		"ansible_ssh_password", "ansible_ssh_pass", "ansible_password")
	if s := r.text(portField, "ansible_paramiko_port", "ansible_ssh_port", "ansible_port"); s.isSet() {
		h.Port = r.number(s, 1, math.MaxUint16)
	}
	login = h.User
	r.sshArgs()
	// ssh uses the user of user@address only if no option gives one.
	if name, address, ok := cutUser(cmp.Or(h.Address, h.Name)); ok && name != "" && address != "" {
		h.Address = address
		if h.User == "" {
			h.User = name
			if r.secret&addressField != 0 {
				r.secret |= userField
			}
		}
	}
	return login
}

func (r *resolver) become(login string) {
	b := &r.host.Become
	method := r.get("ansible_become_method")
	b.Method = strings.TrimPrefix(pluginName(cmp.Or(method.text, b.Method)), "community.general.")
	if method.secret {
		r.secret |= becomeMethodField
	}
	userVar, passwordVar := "ansible_sudo_user", "ansible_sudo_pass"
	if b.Method != "" {
		userVar, passwordVar = "ansible_"+b.Method+"_user", "ansible_"+b.Method+"_pass"
	}
	b.User = r.text(becomeUserField, userVar, "ansible_become_user").or(b.User)
	if b.Enabled && r.host.Connection == Local {
		if me, err := user.Current(); err == nil {
			login = me.Username
		}
	}
	// Ansible does not become the user that it already is.
	if r.err == nil && cmp.Or(b.User, "root") == login && !r.node.inv.config.becomeSameUser {
		b.Enabled = false
	}
	b.Password = r.password(b.Password, passwordVar, "ansible_become_pass", "ansible_become_password")
}
