package exectransport

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/inhaul/inhaul/internal/openssh/sshconfig"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/shelltransport"
)

// Docker returns the Program "docker exec". A host's Address, or else its Name, is the
// container, and its User the user inside.
func Docker() Program {
	return Program{
		Args:    containerExec("docker"),
		Explain: unreachableOn("Error response from daemon:", "Error: No such container", "to the Docker daemon", "to the docker API", "error during connect:"),
	}
}

// Podman returns the Program "podman exec", for the same settings as [Docker].
func Podman() Program {
	return Program{
		// Even with no terminal, podman would detach at the bytes Ctrl-P Ctrl-Q.
		Args: containerExec("podman", "--detach-keys="),
		Explain: func(status int, output string) transport.Kind {
			if (status == 125 || status == 255) && strings.Contains(output, "Error: ") {
				return transport.ErrUnreachable
			}
			return ""
		},
		detaches: true,
	}
}

func containerExec(program string, flags ...string) func(inventory.Host, shelltransport.Request) ([]string, error) {
	return func(host inventory.Host, req shelltransport.Request) ([]string, error) {
		args, name, err := begin(host, program)
		args = slices.Concat(args, []string{"exec"}, streamFlags(req), flags, option("--user", host.User))
		return slices.Concat(args, []string{name}, req.Args), cmp.Or(err, requireUTF8(req, program))
	}
}

// Kubectl returns the Program "kubectl exec". A host's Address, or else its Name, is the
// pod, and its Exec has the namespace, the context and the container.
func Kubectl() Program {
	return Program{
		Args: func(host inventory.Host, req shelltransport.Request) ([]string, error) {
			args, pod, err := begin(host, "kubectl")
			if host.User != "" {
				err = errors.New("kubectl cannot choose the user in a pod: use become")
			}
			args = slices.Concat(args, option("--context", host.Exec.Context), option("--namespace", host.Exec.Namespace), []string{"exec"})
			return slices.Concat(args, streamFlags(req), option("--container", host.Exec.Container), []string{pod, "--"}, req.Args), cmp.Or(err, requireUTF8(req, "kubectl"))
		},
		Explain: func(status int, output string) transport.Kind {
			switch {
			case strings.Contains(output, "command terminated with exit code"):
				return ""
			case containsAny(output, "Error from server (Forbidden)", "(Unauthorized)", "You must be logged in"):
				return transport.ErrAuth
			}
			return unreachableOn("Error from server", "Unable to connect to the server", "The connection to the server", "unable to upgrade connection")(status, output)
		},
	}
}

// Chroot returns the Program chroot. A host's Address, or else its Name, is the directory,
// which needs /dev/null, and /proc for a tree to be seen. A User takes GNU's chroot.
func Chroot() Program {
	return Program{
		Args: func(host inventory.Host, req shelltransport.Request) ([]string, error) {
			args, dir, err := begin(host, "chroot")
			if err == nil && !path.IsAbs(dir) {
				err = fmt.Errorf("the chroot directory %q is not an absolute path", dir)
			}
			return slices.Concat(args, option("--userspec", host.User), []string{dir}, req.Args), err
		},
		Explain: func(status int, output string) transport.Kind {
			if status == 125 && strings.Contains(output, "chroot: ") {
				return transport.ErrUnreachable
			}
			return ""
		},
		Direct: true,
	}
}

// begin returns host's program with its own arguments, and the name of what it is to reach.
func begin(host inventory.Host, program string) (args []string, name string, _ error) {
	own, err := sshconfig.SplitArgs(host.Exec.Args)
	if err != nil {
		return nil, "", fmt.Errorf("the arguments for %s have a quote that is not closed", program)
	}
	name = cmp.Or(host.Address, host.Name)
	if name == "" || name[0] == '-' {
		return nil, "", fmt.Errorf("%s would not take %q for a name", program, name)
	}
	return append([]string{cmp.Or(host.Exec.Program, program)}, own...), name, nil
}

// requireUTF8 refuses a Raw command's arguments if the JSON that carries them would change them.
func requireUTF8(req shelltransport.Request, program string) error {
	if slices.ContainsFunc(req.Args, func(arg string) bool { return !utf8.ValidString(arg) }) {
		return fmt.Errorf("%s would change an argument that is not UTF-8", program)
	}
	return nil
}

func streamFlags(req shelltransport.Request) []string {
	if req.Terminal {
		return []string{"-i", "-t"}
	}
	return []string{"-i"}
}

// option returns a flag with its value in one word, so that the value cannot be a flag.
// It returns nothing if there is no value.
func option(flag, value string) []string {
	if value == "" {
		return nil
	}
	return []string{flag + "=" + value}
}

// unreachableOn returns an Explain for a program that exits with status 1 by itself, as
// many commands do, so that only its words tell.
func unreachableOn(phrases ...string) func(int, string) transport.Kind {
	return func(status int, output string) transport.Kind {
		if (status == 1 || status == 125) && containsAny(output, phrases...) {
			return transport.ErrUnreachable
		}
		return ""
	}
}

func containsAny(text string, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}
