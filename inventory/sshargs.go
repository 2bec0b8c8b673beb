package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/inhaul/inhaul/internal/openssh/sshconfig"
)

// sshOptions is the ssh arguments of one variable, parsed.
type sshOptions struct {
	sshconfig.Args
	quoted string // as SSHArgs has it
	err    error
}

// parseOptions reads each text once, since whole groups share theirs.
func (inv *Inventory) parseOptions(text string) *sshOptions {
	if o, ok := inv.options.Load(text); ok {
		return o.(*sshOptions)
	}
	words, err := sshconfig.SplitArgs(text)
	o := &sshOptions{quoted: sshconfig.JoinArgs(words), err: err}
	if err == nil {
		o.Args, o.err = sshconfig.ParseArgs(words)
	}
	inv.options.Store(text, o)
	return o
}

// sshArgs arranges the host's settings so that they say what Ansible's command
// line would. That is ansible_ssh_args, then the variables, then the common and
// the extra arguments, and ssh takes the first value of each option.
func (r *resolver) sshArgs() {
	h := &r.host
	first, common, extra := r.argumentLists()

	h.Port = cmp.Or(first.Port, h.Port, common.Port, extra.Port)
	if name := cmp.Or(first.User, h.User, common.User, extra.User); name != h.User {
		// A user with tokens is left to SSHArgs, where they are expanded.
		h.User = name
		if strings.ContainsAny(name, "%$") {
			h.User = ""
		}
	}
	var middle []string
	if len(first.IdentityFiles) > 0 && h.KeyFile != "" {
		// KeyFile would be offered first, and here it is not.
		middle, h.KeyFile = []string{"-o", `IdentityFile="` + h.KeyFile + `"`}, ""
		if r.secret&keyFileField != 0 {
			r.secret |= argsField
		}
	}
	middle = append(middle, r.variableOptions()...)
	parts := slices.DeleteFunc([]string{first.quoted, sshconfig.JoinArgs(middle), common.quoted, extra.quoted},
		func(part string) bool { return part == "" })
	h.SSHArgs = strings.Join(parts, " ")
	if len(parts) > 1 {
		// Options that are valid in each list may conflict once joined.
		r.options(setting{
			name: "ansible_ssh_args, ansible_ssh_common_args and ansible_ssh_extra_args",
			text: h.SSHArgs, secret: r.secret&argsField != 0, byCaller: true,
		})
	}
}

// argumentLists returns the host's three lists of arguments for ssh. Paramiko's
// proxy command replaces them all, since they could name another way to the host.
func (r *resolver) argumentLists() (first, common, extra sshOptions) {
	if proxy := r.get("ansible_paramiko_proxy_command"); proxy.text != "" {
		return r.options(r.proxyOption(proxy)), common, extra
	}
	first = r.options(r.get("ansible_ssh_args"))
	commonVar := r.get("ansible_ssh_common_args")
	if !commonVar.isSet() {
		commonVar = setting{name: "WithDefaults", text: r.host.SSHArgs, byCaller: true}
	}
	return first, r.options(commonVar), r.options(r.get("ansible_ssh_extra_args"))
}

// proxyOption rewrites paramiko's proxy command as an option of ssh. Paramiko
// runs it without a shell, and replaces only %h, %p and %r.
func (r *resolver) proxyOption(s setting) setting {
	words, err := sshconfig.SplitArgs(s.text)
	if err != nil {
		r.fail(s, errors.New("a quote is not closed"))
	}
	command := strings.NewReplacer("%h", "%h", "%p", "%p", "%r", "%r", "%", "%%").Replace(sshconfig.JoinArgs(words))
	s.text = sshconfig.JoinArgs([]string{"-o", "ProxyCommand=" + command})
	return s
}

// variableOptions returns the options for variables that Host has no field for.
func (r *resolver) variableOptions() (words []string) {
	if s := r.get("ansible_paramiko_host_key_checking", "ansible_ssh_host_key_checking", "ansible_host_key_checking"); s.isSet() && !r.boolean(s) {
		words = append(words, "-o", "StrictHostKeyChecking=no")
	}
	if s := r.get("ansible_paramiko_timeout", "ansible_ssh_timeout", "ansible_timeout"); s.isSet() {
		words = append(words, "-o", "ConnectTimeout="+strconv.Itoa(r.number(s, 0, math.MaxInt32)))
	}
	return words
}

// options parses s, and refuses what would run a program for an untrusted source.
func (r *resolver) options(s setting) sshOptions {
	if s.text == "" {
		return sshOptions{}
	}
	o := *r.node.inv.parseOptions(s.text)
	if s.secret {
		r.secret |= argsField
		if o.User != "" {
			r.secret |= userField
		}
		if o.Port != 0 {
			r.secret |= portField
		}
	}
	refuse := !s.byCaller && r.node.inv.config.untrusted
	switch {
	case o.err != nil && s.secret:
		r.fail(s, errors.New("the value does not hold valid options of ssh"))
	case o.err != nil:
		r.fail(s, o.err)
	case refuse && o.ProxyCommand != "" && o.ProxyCommand != "none":
		r.fail(s, fmt.Errorf("ProxyCommand is %w", ErrUntrusted))
	case refuse && o.HasKnownHostsCommand():
		r.fail(s, fmt.Errorf("KnownHostsCommand is %w", ErrUntrusted))
	case refuse && o.ConfigFile != "" && o.ConfigFile != "none":
		r.fail(s, fmt.Errorf("-F, whose file could run programs, is %w", ErrUntrusted))
	}
	return o
}
