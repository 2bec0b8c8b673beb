package sshconfig_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/inhaul/inhaul/internal/openssh/sshconfig"
)

func TestSplitArgs(t *testing.T) {
	for text, want := range map[string][]string{
		"":                         nil,
		" a\tb\r\nc ":              {"a", "b", "c"},
		`-o P="nc %h 'x'" # $HOME`: {"-o", "P=nc %h 'x'", "#", "$HOME"},
		`'' a""b`:                  {"", "ab"},
		`a\ b \q 'c\' "d\"\\\$\n"`: {"a b", "q", `c\`, `d"\\$\n`},
	} {
		if got, err := sshconfig.SplitArgs(text); err != nil || !slices.Equal(got, want) {
			t.Errorf("SplitArgs(%q) = %q, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{`"a`: "not closed", `a'`: "not closed", `a\`: "backslash"} {
		_, err := sshconfig.SplitArgs(text)
		wantError(t, err, want)
	}
}

func TestJoinArgsRoundTrips(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOf(rapid.String()).Draw(t, "words")
		if got, err := sshconfig.SplitArgs(sshconfig.JoinArgs(words)); err != nil || !slices.Equal(got, words) {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func TestParseArgs(t *testing.T) {
	type args = sshconfig.Args
	for line, want := range map[string]args{
		"-C -o ControlMaster=auto -o ControlPersist=60s --": {},
		"-vqp2200 -p bad -o Port=1":                         {Port: 2200},
		"-oUser=a -l b":                                     {User: "a"},
		"-i a -o IdentityFile=b -ia":                        {IdentityFiles: []string{"a", "b"}},
		"-F a -F b":                                         {ConfigFile: "b"},
		"-J a,ssh://u@[::1]:2 -o ProxyCommand=c":            {ProxyJump: "a,u@[::1]:2"},
		"-o 'ProxyCommand nc %h' -o ProxyJump=a":            {ProxyCommand: "nc %h"},
		"-J NONE -o ProxyCommand=c":                         {ProxyJump: "none", ProxyCommand: "c"},
		"-o ProxyCommand=None -o ProxyCommand=c":            {ProxyCommand: "none"},
	} {
		words, _ := sshconfig.SplitArgs(line)
		a, err := sshconfig.ParseArgs(words)
		got := args{Port: a.Port, User: a.User, IdentityFiles: a.IdentityFiles, ProxyJump: a.ProxyJump, ProxyCommand: a.ProxyCommand, ConfigFile: a.ConfigFile}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", line, got, err)
		}
	}
}

func TestParseArgsRefusesWhatSSHRefuses(t *testing.T) {
	for line, want := range map[string]string{
		"-p":                          "-p needs a value",
		"-p 0":                        `"0" is not a port`,
		"-o Port=1 -o Port=x":         `"x" is not a port`,
		"-J a -J b":                   "only one -J",
		"-o ProxyCommand=none -J a":   "cannot follow a ProxyCommand",
		"-J a;b":                      "does not allow",
		"-J ::1":                      "needs brackets",
		"-l -oProxyCommand=x":         "starts with a dash",
		"-o Include=a":                "only allowed in a file",
		"-c nope":                     "no known algorithm",
		"-e ab":                       "not an escape character",
		"-1":                          "protocol 1",
		"-W h:22":                     "other than run a command",
		"-vz":                         `unknown option "-z"`,
		"--help":                      "not an option",
		"-v host":                     `"host" is not an option`,
		"-o StrictHostKeyChecking=eh": "not one of",
	} {
		_, err := sshconfig.ParseArgs(strings.Fields(line))
		wantError(t, err, "ssh arguments: ")
		wantError(t, err, want)
	}
}

func TestArgsSetByTheCallerBeatTheFiles(t *testing.T) {
	config, err := sshconfig.Load(files{"config": "User file\nPort 1\nIdentityFile b\nProxyCommand c"}.options(t))
	if err != nil {
		t.Fatal(err)
	}
	s, err := config.Resolve(t.Context(), "other@h", sshconfig.Args{User: "100%", Port: 2, IdentityFiles: []string{"a"}, ProxyJump: "j"})
	if err != nil || s.User != "100%" || s.Port != 2 || !slices.Equal(s.IdentityFiles, []string{"a", "b"}) || s.ProxyJump != "j" || s.ProxyCommand != "" {
		t.Errorf("got %+v, %v", s, err)
	}
}

func FuzzArgs(f *testing.F) {
	f.Add(`-vp22 -o 'ProxyCommand nc %h "x"' -J u@[::1]:2,ssh://a -o User=%h -i ~/%C`)
	config, err := sshconfig.Load(sshconfig.Options{File: "none", Home: "/home/me"})
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, line string) {
		words, _ := sshconfig.SplitArgs(line)
		if again, err := sshconfig.SplitArgs(sshconfig.JoinArgs(words)); err != nil || !slices.Equal(again, words) {
			t.Fatalf("%q came back as %q, %v", words, again, err)
		}
		args, err := sshconfig.ParseArgs(words)
		if err != nil || args.ConfigFile != "" {
			return
		}
		if s, err := config.Resolve(t.Context(), "h", args); err == nil {
			checkInvariants(t, s)
		}
	})
}
