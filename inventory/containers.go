package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/inhaul/inhaul/internal/openssh/sshconfig"
)

// These variables give the settings for which some of Ansible's plugins have none.
const (
	programVar  = "inhaul_exec_program"
	execArgsVar = "inhaul_exec_args"
	execUserVar = "inhaul_exec_user"
)

// A containerPlugin lists the variables of a connection that is made by running a
// program. In each list, the first that is set wins.
type containerPlugin struct{ address, user, program, args []string }

var containerPlugins = map[Connection]containerPlugin{
	Docker: {
		address: []string{"ansible_docker_host", "ansible_host", "ansible_ssh_host"},
		user:    []string{execUserVar, "ansible_docker_user", "ansible_user", "ansible_ssh_user"},
		program: []string{programVar},
		args:    []string{execArgsVar, "ansible_docker_extra_args"},
	},
	Podman: {
		address: []string{"ansible_podman_host", "ansible_ssh_host", "ansible_host"},
		user:    []string{execUserVar, "ansible_user"},
		program: []string{programVar, "ansible_podman_executable"},
		args:    []string{execArgsVar, "ansible_podman_extra_args"},
	},
	Kubectl: {
		address: []string{"ansible_kubectl_pod", "ansible_ssh_host", "ansible_host"},
		user:    []string{execUserVar},
		program: []string{programVar},
		args:    []string{execArgsVar, "ansible_kubectl_extra_args"},
	},
	Chroot: {
		address: []string{"ansible_ssh_host", "ansible_host"},
		user:    []string{execUserVar},
		program: []string{programVar, "ansible_chroot_exe"},
		args:    []string{execArgsVar},
	},
}

// containerConnection returns the connection that a name of Ansible's stands for, or zero.
func containerConnection(name string) Connection {
	switch name {
	case "docker", "community.docker.docker", "community.general.docker":
		return Docker
	case "podman", "containers.podman.podman":
		return Podman
	case "kubectl", "kubernetes.core.kubectl", "community.kubernetes.kubectl":
		return Kubectl
	case "chroot", "community.general.chroot":
		return Chroot
	}
	return ""
}

// ignoresLoginUser reports whether ansible_user is not the user that commands run as.
func (c Connection) ignoresLoginUser() bool { return c == Kubectl || c == Chroot }

// container resolves the settings of a container, a pod or a chroot, and returns
// the user that Ansible compares with the become user.
func (r *resolver) container() (login string) {
	h, plugin := &r.host, containerPlugins[r.host.Connection]
	login = h.User
	h.Port, h.KeyFile, h.Password, h.SSHArgs = 0, "", Secret{}, ""
	if h.Connection.ignoresLoginUser() {
		h.User = ""
	}
	address := r.text(addressField, plugin.address...)
	if address.name == "ansible_kubectl_pod" && address.text == "" { // that is its default, and means unset
		address = r.text(addressField, plugin.address[1:]...)
	}
	r.setAddress(address)
	h.User = r.text(userField, plugin.user...).or(h.User)
	r.setExecOption(&h.Exec.Program, programField, plugin.program...)
	args := r.setExecOption(&h.Exec.Args, execArgsField, plugin.args...)
	words, err := sshconfig.SplitArgs(h.Exec.Args)
	if err != nil {
		r.fail(args, err)
	}
	switch h.Connection {
	case Kubectl:
		r.kubectl(args, words)
		return cmp.Or(h.User, r.get("ansible_ssh_user", "ansible_user").or(login))
	case Chroot:
		return cmp.Or(h.User, "root")
	default:
		return h.User
	}
}

// setExecOption resolves a setting that decides what is run to reach the host.
// It holds the value of WithDefaults beforehand, which beats Ansible's settings.
func (r *resolver) setExecOption(value *string, f field, names ...string) setting {
	s := r.text(f, names...)
	if !s.isSet() || s.fromConfig && *value != "" {
		return setting{name: "WithDefaults"}
	}
	r.requireTrust(s, "this setting")
	*value = s.text
	return s
}

// kubectlFlags lists the variables that stand for one of kubectl's flags.
var kubectlFlags = [...]struct {
	flag  string
	names []string
}{
	{"--kubeconfig", []string{"ansible_kubectl_config", "ansible_kubectl_kubeconfig"}},
	{"--server", []string{"ansible_kubectl_server", "ansible_kubectl_host"}},
	{"--username", []string{"ansible_kubectl_user", "ansible_kubectl_username"}},
	{"--client-certificate", []string{"ansible_kubectl_client_cert", "ansible_kubectl_cert_file"}},
	{"--client-key", []string{"ansible_kubectl_client_key", "ansible_kubectl_key_file"}},
	{"--certificate-authority", []string{"ansible_kubectl_ca_cert", "ansible_kubectl_ssl_ca_cert"}},
}

var errKubectlSecret = errors.New("a token or a password would show in kubectl's arguments: put it in a kubeconfig file")

// kubectl resolves the settings that only kubectl has. extra holds the words of args.
func (r *resolver) kubectl(args setting, extra []string) {
	e := &r.host.Exec
	r.setExecOption(&e.Namespace, namespaceField, "ansible_kubectl_namespace")
	r.setExecOption(&e.Context, contextField, "ansible_kubectl_context")
	r.setExecOption(&e.Container, containerField, "ansible_kubectl_container")
	for _, name := range [...]string{"ansible_kubectl_token", "ansible_kubectl_api_key", "ansible_kubectl_password"} {
		if s := r.get(name); s.text != "" {
			r.fail(s, errKubectlSecret)
		}
	}
	if slices.ContainsFunc(extra, isCredentialFlag) {
		r.fail(args, errKubectlSecret)
		e.Args, extra = "", nil
	}
	var words []string
	for _, f := range kubectlFlags {
		var value string
		r.setExecOption(&value, execArgsField, f.names...)
		if value != "" {
			words = append(words, f.flag+"="+value)
		}
	}
	if s := r.text(execArgsField, "ansible_kubectl_validate_certs", "ansible_kubectl_verify_ssl"); s.text != "" {
		r.requireTrust(s, "this setting")
		words = append(words, "--insecure-skip-tls-verify="+strconv.FormatBool(!r.boolean(s)))
	}
	if words != nil {
		e.Args = sshconfig.JoinArgs(append(words, extra...))
	}
}

func isCredentialFlag(word string) bool {
	flag, _, _ := strings.Cut(word, "=")
	return flag == "--token" || flag == "--password"
}

// parseContainer reads docker://NAME, podman://NAME or kubectl://[NAMESPACE/]POD[/CONTAINER].
// path is what follows the scheme.
func parseContainer(entry string, scheme Connection, path string) (Host, error) {
	h := Host{Name: entry, Connection: scheme, Address: path}
	parts := strings.Split(path, "/")
	form := string(scheme) + "://NAME"
	switch scheme {
	case Docker, Podman:
	case Kubectl:
		form = "kubectl://[NAMESPACE/]POD[/CONTAINER]"
		if len(parts) == 2 || len(parts) == 3 {
			h.Exec.Namespace, h.Address = parts[0], parts[1]
		}
		if len(parts) == 3 {
			h.Exec.Container = parts[2]
		}
	default:
		return Host{}, errors.New("only docker, podman and kubectl can come before ://")
	}
	isOption := func(part string) bool { return strings.HasPrefix(part, "-") }
	if h.Address == "" || strings.Contains(h.Address, "/") || strings.HasSuffix(path, "/") ||
		strings.ContainsAny(path, "@:[]") || slices.ContainsFunc(parts, isOption) {
		return Host{}, fmt.Errorf("write %s, with names that have no @ or : and do not start with -", form)
	}
	return h, h.Validate()
}
