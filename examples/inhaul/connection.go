package main

import (
	"cmp"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport/sshtransport"
)

// A connection says how a host is reached, as JSON or as a cell of the table of
// hosts. Its JSON has null where only a default applies.
type connection fmt.Stringer

type localConnection struct {
	Connection inventory.Connection `json:"connection"`
}

func (c localConnection) String() string { return string(c.Connection) }

type sshConnection struct {
	Connection   inventory.Connection `json:"connection"`
	Address      string               `json:"address"`
	Port         int                  `json:"port"`
	User         *string              `json:"user"`
	IdentityFile []string             `json:"identityfile"`
	ProxyCommand *string              `json:"proxycommand"`
	ProxyJump    *string              `json:"proxyjump"`
	Program      string               `json:"program,omitempty"`
	becomeRecord
}

func newSSHConnection(h inventory.Host, s sshtransport.Settings) sshConnection {
	return sshConnection{
		Connection: inventory.SSH, Address: s.Address, Port: s.Port, User: orNull(s.User),
		IdentityFile: append([]string{}, s.IdentityFiles...), ProxyCommand: orNull(s.ProxyCommand), ProxyJump: orNull(s.ProxyJump),
		Program: h.Exec.Program, becomeRecord: newBecomeRecord(h.Become),
	}
}

func (c sshConnection) String() string {
	return ifSet("", c.User, "@") + net.JoinHostPort(c.Address, strconv.Itoa(c.Port)) +
		ifSet(", via ", c.ProxyJump, "") + ifSet(", via `", c.ProxyCommand, "`") +
		ifSet(", key ", orNull(strings.Join(c.IdentityFile, " or ")), "") + c.describeBecome()
}

// A containerConnection is that of a container, a pod or a chroot.
type containerConnection struct {
	Connection inventory.Connection `json:"connection"`
	Address    string               `json:"address"`
	User       *string              `json:"user"`
	Namespace  *string              `json:"namespace"`
	Container  *string              `json:"container"`
	Context    *string              `json:"context"`
	Program    *string              `json:"program"`
	Args       *string              `json:"args"`
	Via        *viaHost             `json:"via"`
	becomeRecord
}

type viaHost struct {
	Host       string     `json:"host"`
	Connection connection `json:"connection"`
}

func newContainerConnection(h inventory.Host) containerConnection {
	return containerConnection{
		Connection: h.Connection, Address: cmp.Or(h.Address, h.Name), User: orNull(h.User),
		Namespace: orNull(h.Exec.Namespace), Container: orNull(h.Exec.Container), Context: orNull(h.Exec.Context),
		Program: orNull(h.Exec.Program), Args: orNull(h.Exec.Args), becomeRecord: newBecomeRecord(h.Become),
	}
}

func (c containerConnection) String() string {
	text := string(c.Connection) + " " + c.Address + ifSet(", user ", c.User, "") +
		ifSet(", namespace ", c.Namespace, "") + ifSet(", container ", c.Container, "") + ifSet(", context ", c.Context, "") +
		ifSet(", program ", c.Program, "") + ifSet(", with `", c.Args, "`") + c.describeBecome()
	if c.Via != nil {
		text += fmt.Sprintf(", via %s (%s)", c.Via.Host, c.Via.Connection)
	}
	return text
}

type becomeRecord struct {
	Become        bool    `json:"become"`
	BecomeMethod  *string `json:"become_method"`
	BecomeUser    *string `json:"become_user"`
	BecomeExe     *string `json:"become_exe,omitempty"`
	BecomeFlags   *string `json:"become_flags,omitempty"`
	BecomeCommand *string `json:"become_command,omitempty"`
}

func newBecomeRecord(b inventory.Become) becomeRecord {
	if !b.Enabled {
		return becomeRecord{}
	}
	return becomeRecord{
		Become: true, BecomeMethod: new(cmp.Or(b.Method, "sudo")), BecomeUser: new(cmp.Or(b.User, "root")),
		BecomeExe: orNull(b.Program), BecomeFlags: orNull(b.Flags), BecomeCommand: orNull(b.Command),
	}
}

func (b becomeRecord) describeBecome() string {
	return ifSet(", ", b.BecomeMethod, "") + ifSet(" to ", b.BecomeUser, "") +
		ifSet(" by `", cmp.Or(b.BecomeCommand, b.BecomeExe), "`") + ifSet(" with `", b.BecomeFlags, "`")
}

// ifSet returns value between two texts, or nothing if it is nil.
func ifSet(before string, value *string, after string) string {
	if value == nil {
		return ""
	}
	return before + *value + after
}

func orNull(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
