package inventory

import (
	"path/filepath"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

// This file finds editing and pasting mistakes that Ansible accepts silently. They
// get a warning, which never quotes the line: it may hold a password.

// hasInvisible reports whether name has an unprintable character or invalid UTF-8.
func hasInvisible(name string) bool {
	for _, r := range name {
		if (r < ' ' || r > '~') && (r == utf8.RuneError || !unicode.IsPrint(r)) {
			return true
		}
	}
	return false
}

// lintVariable says what looks mistaken in a variable, if anything.
func lintVariable(e vardata.Entry) string {
	const prefix = "ansible_"
	if hasInvisible(e.Key) {
		return "a variable's name has an invisible character, such as a no-break space"
	}
	if len(e.Key) < len(prefix) || !strings.EqualFold(e.Key[:len(prefix)], prefix) {
		return ""
	}
	if strings.ToLower(e.Key) != e.Key {
		return "a variable's name has capitals: the ansible_ settings are in lower case"
	}
	text, _ := e.Value.(string)
	if first, _ := utf8.DecodeRuneInString(text); strings.ContainsRune("“”‘’„", first) {
		return "a setting starts with a curly quote, which is part of its value: use \" or '"
	}
	return ""
}

var unquotedDrivePath = regexp.MustCompile(`=[A-Za-z]:\\[^\\]`)

// lintHostLine says what looks mistaken in the variables on a host's line of an INI
// file, if anything.
func lintHostLine(line string) string {
	_, vars, _ := strings.Cut(line, "=")
	switch {
	case strings.Contains(vars, "\u00a0"):
		return "the line has a no-break space, which does not separate variables"
	case !utf8.ValidString(vars):
		return notUTF8
	case strings.Contains(vars, `\`) && unquotedDrivePath.MatchString(line):
		return "the backslashes of a Windows path are dropped: write it with / instead"
	}
	return ""
}

const notUTF8 = "a value is not in UTF-8: save the file as UTF-8"

// isMisnamed reports whether a file of variables is skipped only because its
// extension has capitals, or because Notepad has added .txt to it.
func isMisnamed(file string) bool {
	lower := strings.ToLower(file)
	meant := filepath.Ext(strings.TrimSuffix(lower, ".txt"))
	return meant != "" && isYAMLExt(meant) && !isYAMLExt(filepath.Ext(file)) && !isHiddenOrBackup(file)
}

func (l *loader) warnOfMisnamed(file string) {
	l.at = position{file: file}
	l.warn("skipped: the name must end in .yml, .yaml or .json, in lower case")
}

// caveat says why a variable may not do what it does in Ansible, if it may not.
// The text follows the name. untrusted says that its source is not trusted.
func caveat(name string, untrusted bool) string {
	const ignored = " has no effect, because the inventory is not trusted (WithUntrustedSources)"
	switch name {
	case "ansible_ssh_pkcs11_provider", "ansible_private_key", "ansible_ssh_private_key",
		"ansible_private_key_passphrase", "ansible_ssh_private_key_passphrase", "ansible_sudo_chdir",
		"ansible_docker_extra_env", "ansible_docker_working_dir", "ansible_docker_privileged", "ansible_docker_timeout",
		"ansible_podman_extra_env", "ansible_podman_working_directory", "ansible_podman_timeout",
		"ansible_kubectl_local_env_vars":
		return " is not supported, and has no effect"
	case "ansible_ssh_executable":
		if untrusted {
			return ignored
		}
		return " counts only when hosts are reached through the system's ssh"
	case "ansible_become_exe", "ansible_become_flags", "ansible_sudo_exe", "ansible_sudo_flags",
		"ansible_su_exe", "ansible_su_flags", "ansible_doas_exe", "ansible_doas_flags",
		"ansible_runuser_exe", "ansible_runuser_flags", becomeCommandVar, programVar, execArgsVar:
		if untrusted {
			return ignored
		}
	}
	return ""
}
