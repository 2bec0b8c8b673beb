package sshtransport

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
)

const fleetConfig = `Host web
HostName 192.0.2.7
User filed
Port 2201
IdentityFile ~/.ssh/%%h
ProxyJump jump@gate:2222
Host piped
ProxyCommand nc %%h %%p
Host a
ProxyJump b
Host b
ProxyJump a
Host odd
Frobnicate yes
`

func TestResolve(t *testing.T) {
	type host = inventory.Host
	filed := []string{"~/.ssh/%h"}
	for _, tt := range []struct {
		host host
		user string
		want Settings
	}{
		{host{Name: "plain"}, "", Settings{Address: "plain", Port: 22}},
		{host{Name: "plain", Address: "own@there"}, "option", Settings{Address: "there", Port: 22, User: "own"}},
		{host{Name: "piped"}, "", Settings{Address: "piped", Port: 22, ProxyCommand: "nc %h %p"}},
		{host{Name: "web"}, "", Settings{Address: "192.0.2.7", Port: 2201, User: "filed", IdentityFiles: filed, ProxyJump: "jump@gate:2222"}},
		{host{Name: "web", SSHArgs: "-J none"}, "option", Settings{Address: "192.0.2.7", Port: 2201, User: "option", IdentityFiles: filed}},
		{host{Name: "web", SSHArgs: "-F none -l args -p 3"}, "option", Settings{Address: "web", Port: 3, User: "args"}},
		{
			host{Name: "x", User: "own", Port: 4, KeyFile: "own", SSHArgs: "-l args -p 3 -i args"}, "option",
			Settings{Address: "x", Port: 4, User: "own", IdentityFiles: []string{"own", "args"}},
		},
	} {
		got, err := newTransport(t, withConfig(t, fleetConfig), WithUser(tt.user)).Resolve(t.Context(), tt.host)
		if got.Warnings = nil; err != nil || !reflect.DeepEqual(got, tt.want) {
			t.Errorf("%#v: got %+v, %v; want %+v", tt.host, got, err, tt.want)
		}
	}
}

func TestResolveWarns(t *testing.T) {
	got, err := newTransport(t, withConfig(t, fleetConfig)).Resolve(t.Context(), inventory.Host{Name: "odd", SSHArgs: "-L 1:db:2"})
	if text := strings.Join(got.Warnings, "\n"); err != nil || !strings.Contains(text, "Frobnicate") || !strings.Contains(text, "not supported") {
		t.Errorf("got %q, %v", text, err)
	}
}

func TestEndpoint(t *testing.T) {
	var resolver transport.Resolver = newTransport(t, withConfig(t, fleetConfig))
	for host, want := range map[inventory.Host]string{
		{Name: "six", Address: "2001:db8::1"}:  "[2001:db8::1]:22",
		{Name: "web"}:                          "192.0.2.7:2201 via gate:2222",
		{Name: "other", Address: "web"}:        "192.0.2.7:2201 via gate:2222",
		{Name: "db", SSHArgs: "-J web,inner"}:  "db:22 via inner:22 via 192.0.2.7:2201 via gate:2222",
		{Name: "db", SSHArgs: "-J inner,web"}:  "db:22 via 192.0.2.7:2201 via inner:22",
		{Name: "db", SSHArgs: "-J x,piped:23"}: "db:22 via piped:23 via x:22",
	} {
		if got, err := resolver.Endpoint(t.Context(), host); got != want || err != nil {
			t.Errorf("%#v: got %q, %v; want %q", host, got, err, want)
		}
	}
	for host, says := range map[inventory.Host]string{
		{Name: "a"}:                                     "through itself",
		{Name: "db", Port: 70000}:                       "70000",
		{Name: "-oProxyCommand=x"}:                      "dash",
		{Name: "db", SSHArgs: "-o 'Port"}:               "ssh arguments",
		{Name: "db", SSHArgs: "-o BindAddress=name"}:    "BindAddress",
		{Name: "db", Connection: inventory.Local}:       "local",
		{Name: "db", SSHArgs: "-m umac-64@openssh.com"}: "MACs umac-64",
	} {
		_, err := resolver.Endpoint(t.Context(), host)
		wantError(t, err, "config//not-started", says)
	}
}

func TestBadOptions(t *testing.T) {
	for says, option := range map[string]Option{
		"nil":            nil,
		"WithKeyFiles":   WithKeyFiles(""),
		"WithKnownHosts": WithKnownHosts(""),
		"WithAgent":      WithAgent(""),
		"WithSigners":    WithSigners(ssh.Signer(nil)),
		"WithPinnedKeys": WithPinnedKeys("web"),
		"WithUser":       WithUser("a\nb"),
		"absent":         WithConfigFile(filepath.Join(t.TempDir(), "absent")),
		"config:2":       withConfig(t, "\nPort many"),
	} {
		_, err := New(option)
		wantError(t, err, "config//not-started", says)
	}
}

func TestUserDefaultsAreOptIn(t *testing.T) {
	s := lab.StartScripted(t, lab.Script{})
	home, system := t.TempDir(), t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	defaults := func(more ...Option) *Transport {
		return newTransport(t, append(more, WithUserDefaults(), withSystemDir(system))...)
	}
	early := defaults() // reads nothing yet
	writeFile(t, filepath.Join(home, ".ssh", "config"), "Host pet\nHostName "+s.Address+"\nUser "+s.User)
	writeFile(t, filepath.Join(system, "ssh_config"), "Port "+strings.TrimPrefix(s.Addr(), s.Address+":"))
	known := writeFile(t, filepath.Join(home, ".ssh", "known_hosts"), s.KnownHostsLines())
	key := writeFile(t, filepath.Join(home, ".ssh", "id_ed25519"), keyOf(&s.Endpoint).pem())
	pet, bare := inventory.Host{Name: "pet"}, keyless(s.Host("web"))
	connect(t, early, pet)
	pet.KeyFile = "~/.ssh/id_ed25519"
	connect(t, early, pet)

	plain := newTransport(t, withSystemDir(system))
	for _, tr := range []*Transport{plain, defaults(WithConfigFile("none"))} {
		if got := must(tr.Endpoint(t.Context(), pet)); got != "pet:22" {
			t.Errorf("read a config file: %s", got)
		}
	}
	wantError(t, dialErr(t, plain, bare, patience), distrusted)
	wantError(t, dialErr(t, defaults(WithKnownHosts("none")), bare, patience), distrusted)
	wantError(t, dialErr(t, defaults(WithKeyFiles(writeFile(t, "other", newKey().pem()))), bare, patience), refused)

	t.Setenv("SSH_AUTH_SOCK", startAgent(t, keyOf(&s.Endpoint)))
	wantError(t, dialErr(t, trusting(t, &s.Endpoint), bare, patience), refused, "no key or password")
	check(t, os.Remove(key))
	check(t, os.Rename(known, filepath.Join(system, "ssh_known_hosts")))
	connect(t, defaults(), bare)
	wantError(t, dialErr(t, defaults(WithAgent("none")), bare, patience), refused, "no key or password")
}
