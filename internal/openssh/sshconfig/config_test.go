package sshconfig_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/inhaul/inhaul/internal/openssh/sshconfig"
)

func TestErrorsNameFileLineAndCause(t *testing.T) {
	for text, want := range map[string]string{
		"Host other\n\n Port x":        `config:3: Port: "x" is not a port`,
		"Port 1 2":                     `config:1: Port: takes one value, but "2" follows it`,
		"User":                         "config:1: User: the value is missing",
		"Host a\n\u00a0Host b\nPort 1": `config:2: "\u00a0Host": the keyword has a character that is not ASCII`,
		"Host\u00a0h":                  "no-break space",
		`User "a`:                      "config:1: User: a quote is not closed",
		`Host a ""`:                    "config:1: Host: a value is empty",
		"Match hots a":                 `config:1: Match: unknown criterion "hots"`,
		"Match host":                   "config:1: Match: host needs a value",
		"Match all host a":             "config:1: Match: all cannot be combined",
		"Match localnetwork 1.1.1.1/8": "is not a network",
		"HostName %p":                  `config:1: HostName: token "%p" is not known`,
		"ControlPath ${UNSET}":         `config:1: ControlPath: environment variable "UNSET" is not set`,
		"ProxyJump h":                  `config:1: ProxyJump: "h" is its own jump host`,
		"RefuseConnection 'use new'":   `config:1: RefuseConnection: "use new"`,
		"Host other\nInclude bad":      "bad:2: ConnectTimeout",
		"Include config":               "config:1: Include: files are included more than 16 deep",
		"Include %n":                   "h:1: Include: files are included more than 16 deep",
		"User a\nPort 1\x00":           "config: NUL byte on line 2",
	} {
		_, err := resolve(t, files{"config": text, "bad": "\nConnectTimeout soon", "h": "Include %n"}.options(t), "h")
		wantError(t, err, want)
	}
}

func TestAnIncludeBombIsRefused(t *testing.T) {
	fs := files{"config": "Include h1"}
	for i := 1; i < 12; i++ {
		fs[fmt.Sprint("h", i)] = "Include" + strings.Repeat(fmt.Sprint(" %n", i+1), 10)
	}
	_, err := resolve(t, fs.options(t), "h")
	wantError(t, err, "more than 100000 files")
}

func TestWhichFilesAreRead(t *testing.T) {
	opts := files{"config": "Port 1", "other": "Port 2", "etc/ssh_config": "Port 3\nInclude d/*", "etc/d/a": "User sys"}.options(t)
	opts.SystemDir = filepath.Join(opts.Home, ".ssh/etc")
	for line, want := range map[string]string{"h": "sys:1", "-F ~/.ssh/other h": "me:2", "-F none h": "me:22"} {
		if s := mustResolve(t, opts, line); fmt.Sprint(s.User, ":", s.Port) != want {
			t.Errorf("%s: user %s, port %d", line, s.User, s.Port)
		}
	}
	if _, err := resolve(t, opts, "-F ~/missing h"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("missing -F file: %v", err)
	}
	if s := mustResolve(t, files{}.options(t), "h"); s.Port != 22 {
		t.Errorf("no files: port %d", s.Port)
	}
}

func TestIncludeCanDependOnTheHost(t *testing.T) {
	opts := files{"config": "Include ${VAR}/%h", "value/a": "Port 1", "value/b": "Port 2\nMatch final\nUser late"}.options(t)
	if a, b := mustResolve(t, opts, "a"), mustResolve(t, opts, "b"); a.Port != 1 || b.Port != 2 || b.User != "late" {
		t.Errorf("got %+v and %+v", a, b)
	}
	_, err := resolve(t, opts, "x/../a")
	wantError(t, err, "could be read as")
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16 := "\xff\xfe" + strings.ReplaceAll("Host h\r\n Port 7\r\n", "", "\x00")[1:]
	for _, text := range []string{
		"\ufeffHost h\r\n\tPort 7 \t", utf16, "Host h\rPort 7\r", "# caf\xe9\nHost h\nPort 7",
		"\ufeffHost a\r\nPort 1\r\n\ufeffHost h\r\nPort 7\r\n\x1a",
	} {
		if s := mustResolve(t, files{"config": text}.options(t), "h"); s.Port != 7 || len(s.Problems) > 0 {
			t.Errorf("%q: port %d, %v", text, s.Port, s.Problems)
		}
	}
}

func TestPathsAndHopsAreExpanded(t *testing.T) {
	opts := files{"config": `
IdentityFile ~/%h_%r_${VAR}
IdentityFile none
CertificateFile %d/c
IdentityAgent $UNSET
ForwardAgent $VAR
UserKnownHostsFile none
GlobalKnownHostsFile ~/g%h
ProxyJump %r@gate.%h,ssh://u%40x@[::1]:2`}.options(t)
	s := mustResolve(t, opts, "H")
	got := []any{s.IdentityFiles, s.CertificateFiles, s.IdentityAgent, s.ForwardAgent, s.ForwardAgentSocket, s.UserKnownHostsFiles, s.GlobalKnownHostsFiles, s.Jumps}
	want := []any{
		[]string{opts.Home + "/h_me_value"}, []string{opts.Home + "/c"}, "none", true, "value",
		[]string{os.DevNull}, []string{opts.Home + "/g%h"},
		[]sshconfig.Hop{{User: "me", Host: "gate.h"}, {User: "u@x", Host: "::1", Port: 2}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
	if at, ok := s.Origin("CertificateFile"); !ok || at.Line != 4 {
		t.Errorf("origin %v, %v", at, ok)
	}
}

func TestWhatCannotBeHonouredIsReported(t *testing.T) {
	for text, want := range map[string]string{
		"UseKeychain yes":                                              "",
		"ProxyUseFdpass yes":                                           "",
		"BindInterface eth1":                                           "fatal 1",
		"KnownHostsCommand x %H":                                       "fatal 1",
		"KnownHostsCommand /bin/x %z":                                  "fatal 1",
		"KnownHostsCommand none\nKnownHostsCommand x":                  "",
		"CanonicalizeHostname yes\nCanonicalDomains a.test":            "fatal 1",
		"CanonicalizeHostname yes":                                     "",
		"CanonicalizeHostname yes\nCanonicalDomains a\nHostName a.b.c": "",
		"CanonicalizeHostname yes\nCanonicalDomains a\nProxyJump j":    "",
		"IdentityFile ${UNSET}":                                        "fatal 1",
		"ProxyCommand nc %z":                                           "fatal 1",
		"ProxyJump a b":                                                "fatal 1",
		"GSSAPIAuthentication yes\nPKCS11Provider x\nRemoteCommand y":  "warning 1,warning 2,warning 3",
		"GSSAPIAuthentication no\nForwardX11 false\nSendEnv LC_*":      "",
		"LocalForward 1 a:2\nLocalForward 3 a:4":                       "warning 1,warning 2",
		"LocalForward 1 a:2\nClearAllForwardings yes":                  "",
		"LocalCommand x":                                               "",
		"Host other\nBindInterface eth1\nUseMagic yes":                 "",
		"UseMagic yes\nMatch final":                                    "warning 1",
		"\"Port 3":                                                     "warning 1",
		"IgnoreUnknown Use*\nusemagic yes\nOther 1":                    "warning 3",
	} {
		s := mustResolve(t, files{"config": text}.options(t), "h")
		var got []string
		for _, p := range s.Problems {
			got = append(got, fmt.Sprint(map[bool]string{true: "fatal ", false: "warning "}[p.Fatal], p.Line))
		}
		if strings.Join(got, ",") != want || (s.Err() != nil) != strings.Contains(want, "fatal") {
			t.Errorf("%q: got %v, want %s", text, s.Problems, want)
		}
	}
}

func TestAlgorithmsApply(t *testing.T) {
	defaults, supported := []string{"a1", "a2", "b1"}, []string{"old", "a1", "a3"}
	for list, want := range map[sshconfig.Algorithms]string{
		"": "a1 a2 b1", "+old,future": "a1 a2 b1 old", "^b1,old": "b1 old a1 a2", "-a*": "b1", "-*,!a2": "a2",
		"b1,a*": "b1 a1 a2 a3", "a?,!a2": "a1 a3", "future": "",
	} {
		if got := list.Apply(defaults, supported); got == nil || !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%q: got %q", list, got)
		}
	}
}

func manyHosts(n int) files {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "Host h%d rack%d-* *.zone%d\n HostName %%h.test\n Port %d\n", i, i, i, i+1)
	}
	return files{"config": text.String() + "Host *\n IdentityFile ~/k\n Include %u", "me": "User shared"}
}

func TestConcurrentResolves(t *testing.T) {
	config, err := sshconfig.Load(manyHosts(100).options(t))
	if err != nil {
		t.Fatal(err)
	}
	var wg sync.WaitGroup
	for i := range 100 {
		wg.Go(func() {
			alias := fmt.Sprintf([]string{"h%d", "rack%d-x", "x.zone%d"}[i%3], i)
			if s, err := config.Resolve(t.Context(), alias, sshconfig.Args{}); err != nil || s.Port != i+1 || s.User != "shared" {
				t.Errorf("%s: %+v, %v", alias, s, err)
			}
		})
	}
	wg.Wait()
}

func BenchmarkResolve(b *testing.B) {
	for _, n := range []int{100, 5000, 40000} {
		b.Run(fmt.Sprint(n, "-blocks"), func(b *testing.B) {
			config, err := sshconfig.Load(manyHosts(n).options(b))
			for i := 0; err == nil && b.Loop(); i++ {
				_, err = config.Resolve(b.Context(), fmt.Sprint("h", i%n), sshconfig.Args{})
			}
			if err != nil {
				b.Fatal(err)
			}
		})
	}
}

func checkInvariants(t *testing.T, s sshconfig.Settings) {
	t.Helper()
	if s.HostName == "" || s.User == "" || s.Port < 1 || s.Port > 65535 ||
		s.ProxyJump != "" && s.ProxyCommand != "" || (s.ProxyJump == "") != (len(s.Jumps) == 0) {
		t.Fatalf("got %+v", s)
	}
}

func FuzzConfig(f *testing.F) {
	seeds, _ := filepath.Glob("testdata/conformance/*/config")
	for _, path := range seeds {
		text, _ := os.ReadFile(path)
		f.Add(string(text), "app")
	}
	opts := files{}.options(f)
	opts.NoExec = true
	f.Fuzz(func(t *testing.T, text, alias string) {
		if lower := strings.ToLower(strings.NewReplacer(`"`, "", "\x00", "").Replace(text)); strings.Contains(lower, "include") {
			return // it could name any file of this machine
		}
		files{"config": text}.write(t, opts.Home)
		config, err := sshconfig.Load(opts)
		if err != nil {
			return
		}
		if s, err := config.Resolve(t.Context(), alias, sshconfig.Args{}); err == nil {
			checkInvariants(t, s)
		}
	})
}
