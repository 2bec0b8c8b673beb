package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
)

// pluginName drops the collection from the name of one of Ansible's own plugins.
func pluginName(name string) string {
	return strings.TrimPrefix(strings.TrimPrefix(name, "ansible.builtin."), "ansible.legacy.")
}

func (r *resolver) connection() {
	h := &r.host
	byDefault := cmp.Or(h.Connection, SSH)
	s := r.get("ansible_connection")
	switch name := pluginName(s.or(string(byDefault))); name {
	case "ssh", "smart":
		h.Connection = ""
	case "paramiko", "paramiko_ssh":
		h.Connection, r.paramiko = "", true
	case "local":
		h.Connection = Local
		if !r.node.implicit {
			r.requireTrust(s, "a local connection")
		}
	default:
		h.Connection = containerConnection(name)
		if h.Connection == "" {
			r.fail(s, fmt.Errorf("%s is not a supported connection type: use ssh, local, docker, podman, kubectl or chroot", s.quoted()))
		}
		r.requireTrust(s, "a connection to a container or a chroot")
	}
	if cmp.Or(h.Connection, SSH) != byDefault { // those of WithDefaults are for another program
		h.Exec, h.route = Exec{}, route{}
	}
}

func (r *resolver) setAddress(s setting) {
	r.host.Address = s.text
	if s.isSet() && s.text == "" {
		r.fail(s, errors.New("the value is empty"))
	}
}

// ssh resolves the settings of an SSH connection, and returns the user that
// Ansible compares with the become user. The old names of variables beat the new.
func (r *resolver) ssh() (login string) {
	h := &r.host
	r.setAddress(r.text(addressField, "ansible_paramiko_host", "ansible_ssh_host", "ansible_host"))
	h.User = r.text(userField, "ansible_paramiko_user", "ansible_ssh_user", "ansible_user").or(h.User)
	h.KeyFile = r.text(keyFileField, "ansible_paramiko_private_key_file", "ansible_ssh_private_key_file", "ansible_private_key_file").or(h.KeyFile)
	h.Password = r.password(h.Password, "ansible_paramiko_password", "ansible_paramiko_pass",
		"ansible_ssh_password", "ansible_ssh_pass", "ansible_password")
	if s := r.text(portField, "ansible_paramiko_port", "ansible_ssh_port", "ansible_port"); s.isSet() {
		h.Port = r.number(s, 1, math.MaxUint16)
	}
	login = h.User
	r.sshArgs()
	r.sshProgram()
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

// sshProgram resolves the settings that only the system's ssh needs. Other transports
// reach the host without them, so one that cannot be resolved counts as unset.
func (r *resolver) sshProgram() {
	e, before := &r.host.Exec, r.err
	program := r.trustedText(programField, programVar, "ansible_ssh_executable")
	if r.err == nil && (!program.fromConfig || e.Program == "") {
		e.Program = program.or(e.Program)
	}
	r.err = before
	e.Args = r.trustedText(execArgsField, execArgsVar).or(e.Args)
}
