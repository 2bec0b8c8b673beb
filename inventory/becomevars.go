package inventory

import (
	"cmp"
	"os/user"
	"strings"
)

const becomeCommandVar = "inhaul_become_command"

// methodVariables names the variables of one become method, which win over the general ones.
type methodVariables struct{ user, password, program, flags string }

var sudoVariables = methodVariables{"ansible_sudo_user", "ansible_sudo_pass", "ansible_sudo_exe", "ansible_sudo_flags"}

func variablesOf(method string) methodVariables {
	if method == "" || method == "sudo" || method == "sudosu" {
		return sudoVariables
	}
	prefix := "ansible_" + method
	return methodVariables{prefix + "_user", prefix + "_pass", prefix + "_exe", prefix + "_flags"}
}

// become resolves the settings of become, other than whether it is asked for.
func (r *resolver) become(login string) {
	b := &r.host.Become
	s := r.get("ansible_become_method")
	method := strings.TrimPrefix(pluginName(cmp.Or(s.text, b.Method)), "community.general.")
	if s.text != "" && method != b.Method {
		b.Command = "" // that of WithDefaults, which is another method
	}
	b.Method = method
	if s.secret {
		r.secret |= becomeMethodField
	}
	own := variablesOf(b.Method)
	b.User = r.text(becomeUserField, own.user, "ansible_become_user").or(b.User)
	if b.Enabled && r.host.Connection == Local {
		if me, err := user.Current(); err == nil {
			login = me.Username
		}
	}
	// Ansible does not become the user that it already is.
	if r.err == nil && cmp.Or(b.User, "root") == login && !r.node.inv.config.becomeSameUser {
		b.Enabled = false
	}
	b.Password = r.password(b.Password, own.password, "ansible_become_pass", "ansible_become_password")
	b.Command = r.trustedText(becomeCommandField, becomeCommandVar).or(b.Command)
	// What Ansible's settings say of sudo and its kin does not apply to a command of the user's own.
	if s := r.trustedText(becomeProgramField, own.program, "ansible_become_exe"); b.Command == "" || !s.fromConfig {
		b.Program = s.or(b.Program)
	}
	if s := r.trustedText(becomeFlagsField, own.flags, "ansible_become_flags"); b.Command == "" || !s.fromConfig {
		b.Flags = s.or(b.Flags)
	}
}
