package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/inhaul/inhaul/internal/ansible/jinja"
	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

// A resolver turns one host's variables into its settings. It renders only the
// variables that it needs, and keeps the first error.
type resolver struct {
	node   *node
	host   Host
	err    error
	secret field
	// names saves searching for each of the many variables that a host does not have.
	names vardata.KeyFilter
	// paramiko says that the connection is paramiko, whose own variables then count.
	paramiko bool
}

// A setting is the rendered variable that won. It is zero if none is set.
type setting struct {
	name, text string
	secret     bool
	// byCaller says that an option or the environment gave it, which are always trusted.
	byCaller bool
	// fromConfig says that it is one of Ansible's settings, and not a variable.
	fromConfig bool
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

func resolve(n *node) *details {
	r := resolver{node: n, host: n.inv.config.defaults, names: n.varsFilter()}
	r.host.Name, r.err = n.name, n.varsError()
	r.connection()
	login := ""
	switch r.host.Connection {
	case Local:
		r.host = Host{Name: n.name, Connection: Local, Become: r.host.Become}
	case "":
		login = r.ssh()
	default:
		login = r.container()
	}
	via := r.via()
	if s := r.get("ansible_become"); s.isSet() {
		r.host.Become.Enabled = r.boolean(s)
	}
	d := &details{node: n, err: r.err, via: via}
	if via != nil {
		d.withVias = sync.OnceValue(n.followVias)
	}
	// The rest is resolved even if become is off, since a caller may turn it on.
	r.err = nil
	r.become(login)
	d.becomeErr, d.secret = r.err, r.secret
	d.address = r.host.Address
	r.host.Name, r.host.Address, r.host.Identity = "", "", cmp.Or(n.identity, n.inv.config.defaults.Identity)
	d.shared = n.inv.share(&r.host)
	return d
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
		if !r.names.MayHave(name) {
			continue
		}
		if v, ok := r.node.variable(name); ok && r.applies(name) {
			if s, decided := r.read(name, v); decided {
				return s
			}
		}
	}
	if r.node.inv.config.fallbacks == nil {
		return setting{}
	}
	return r.configured(true, names)
}

// configured returns the first of names that Ansible's settings give: those of the
// environment, and those of the file if withFile is set.
func (r *resolver) configured(withFile bool, names []string) setting {
	for _, name := range names {
		if f, ok := r.node.inv.config.fallbacks[name]; ok && r.applies(name) && (withFile || !f.inFile) {
			if s, decided := r.read(f.origin, f.get()); decided {
				s.byCaller, s.fromConfig = !f.inFile, true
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
	if s := r.get(names...); s.isSet() {
		return r.into(f, s)
	}
	return setting{}
}

// trustedText is text for a setting that is passed over if its source is not trusted.
func (r *resolver) trustedText(f field, names ...string) setting {
	if r.node.inv.config.untrusted {
		return r.into(f, r.configured(false, names))
	}
	return r.text(f, names...)
}

// requireTrust fails the host if s comes from a source that is not trusted.
func (r *resolver) requireTrust(s setting, what string) {
	if r.node.inv.config.untrusted && s.isSet() && !s.byCaller {
		r.fail(s, fmt.Errorf("%s is %w", what, ErrUntrusted))
	}
}

// into checks s as the value of field f.
func (r *resolver) into(f field, s setting) setting {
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
