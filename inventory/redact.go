package inventory

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/inhaul/inhaul/internal/ansible/vardata"
)

// A field is a set of a Host's settings.
type field uint16

const (
	addressField field = 1 << iota
	portField
	userField
	keyFileField
	argsField
	becomeUserField
	becomeMethodField
	becomeProgramField
	becomeFlagsField
	becomeCommandField
	programField
	execArgsField
	namespaceField
	contextField
	containerField
)

// bareHost is a Host without its methods.
type bareHost Host

// Redacted returns h for display: a setting that its inventory made from a
// vault value or a password reads "<redacted>", and such a Port is zero.
// Its [Host.Via] is redacted too.
func (h Host) Redacted() Host {
	if via, ok := h.route.Via.get(); ok {
		h = h.WithVia(via.Redacted())
	}
	if h.details == nil {
		return h
	}
	for f, text := range map[field]*string{
		addressField: &h.Address, userField: &h.User, keyFileField: &h.KeyFile,
		argsField: &h.SSHArgs, becomeUserField: &h.Become.User, becomeMethodField: &h.Become.Method,
		becomeProgramField: &h.Become.Program, becomeFlagsField: &h.Become.Flags, becomeCommandField: &h.Become.Command,
		programField: &h.Exec.Program, execArgsField: &h.Exec.Args,
		namespaceField: &h.Exec.Namespace, contextField: &h.Exec.Context, containerField: &h.Exec.Container,
	} {
		if h.details.secret&f != 0 && *text != "" {
			*text = redacted
		}
	}
	if h.details.secret&portField != 0 {
		h.Port = 0
	}
	return h
}

// MarshalJSON writes the fields of [Host.Redacted], and its [Host.Via], if any, as "Via".
func (h Host) MarshalJSON() ([]byte, error) { return json.Marshal(bareHost(h.Redacted())) }

// GoString writes the fields of [Host.Redacted], for the %#v verb.
func (h Host) GoString() string {
	return strings.Replace(fmt.Sprintf("%#v", bareHost(h.Redacted().Bare())), "bareHost", "Host", 1)
}

// isPassword reports whether a variable is one of Ansible's that hold a
// password or a key, for any kind of connection or become method.
func isPassword(name string) bool {
	if !strings.HasPrefix(name, "ansible_") {
		return false
	}
	switch name[strings.LastIndexByte(name, '_')+1:] {
	case "pass", "password", "passwd", "passphrase":
		return true
	}
	return strings.HasSuffix(name, "_private_key") || name == "ansible_kubectl_token" || name == "ansible_kubectl_api_key"
}

// toSecret returns a value as a Secret: a scalar's text, or else its JSON.
func toSecret(v any) any {
	if hidden, ok := v.(vardata.Hidden); ok {
		return toSecret(hidden.Value)
	}
	if text, ok := vardata.Text(v); ok {
		return NewSecret(text)
	}
	data, _ := json.Marshal(vardata.Plain(v, toSecret)) // plain values always marshal
	return NewSecret(string(data))
}
