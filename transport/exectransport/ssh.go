package exectransport

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/inhaul/inhaul/internal/openssh/sshconfig"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/shelltransport"
)

// noMaster keeps ssh from using or leaving a connection that others share.
const noMaster = "-o ControlPath=none"

// SSH returns the Program for the system's ssh, for logins that only it can do: Kerberos,
// a smart card, a vendor's own build. program is its path, or empty for "ssh"; a host's
// Exec.Program wins over it. flags go before each host's settings.
//
// ssh never prompts, so a host with a Password is refused. A host with an Identity does
// not use a ControlMaster.
func SSH(program string, flags ...string) Program {
	args := func(host inventory.Host, req shelltransport.Request) ([]string, error) {
		own, err := sshconfig.SplitArgs(host.SSHArgs)
		address := cmp.Or(host.Address, host.Name)
		switch {
		case host.Connection != "" && host.Connection != inventory.SSH:
			return nil, fmt.Errorf("the connection type is %s, not %s", host.Connection, inventory.SSH)
		case err != nil:
			return nil, errors.New("the host's ssh arguments have a quote that is not closed")
		case !host.Password.IsZero():
			return nil, errors.New("the system's ssh cannot be given a password")
		case !isPlainName(address) || host.User != "" && !isPlainName(host.User):
			return nil, errors.New("the address or the user could be read as an option, or as shell syntax in a ProxyCommand")
		}
		// Of each option, ssh takes the first value.
		args := []string{cmp.Or(host.Exec.Program, program, "ssh"), "-o", "BatchMode=yes", "-e", "none"}
		if host.Identity != "" {
			args = append(args, strings.Fields(noMaster)...)
		}
		if host.Port != 0 {
			args = append(args, "-p", strconv.Itoa(host.Port))
		}
		if host.User != "" {
			args = append(args, "-l", host.User)
		}
		if host.KeyFile != "" {
			args = append(args, "-i", host.KeyFile)
		}
		terminal := "-T"
		if req.Terminal {
			terminal = "-tt"
		}
		args = slices.Concat(args, flags, own, []string{terminal, "--", address})
		if req.Line != "" {
			args = append(args, req.Line)
		}
		return args, nil
	}
	return Program{Args: args, Explain: explainSSH, login: true, hangUp: " closed by remote host.\r\n"}
}

func isPlainName(name string) bool {
	return name != "" && name[0] != '-' && !strings.ContainsAny(name, " \t\n'\"`$;&|<>(){}*?!#~")
}

// explainSSH reads OpenSSH's messages, which it does not translate.
func explainSSH(status int, output string) transport.Kind {
	switch {
	case status != 255:
		return ""
	case containsAny(output, "Host key verification failed", "REMOTE HOST IDENTIFICATION HAS CHANGED", "REVOKED HOST KEY"):
		return transport.ErrHostKey
	case containsAny(output, "Permission denied (", "Too many authentication failures"):
		return transport.ErrAuth
	case containsAny(output, "Bad configuration option", "bad configuration options", "Can't open user config file", "usage: ssh", "command-line line"):
		return transport.ErrConfig
	case strings.Contains(output, "Unable to negotiate"):
		return transport.ErrProtocol
	}
	return transport.ErrUnreachable
}
