package sshconfig_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/openssh/sshconfig"
)

var sshCases = flag.Int("ssh-cases", 300, "random cases to compare with ssh -G")

// referenceSSH finds an ssh of the release that the package follows.
func referenceSSH(t *testing.T) string {
	tools := cmp.Or(os.Getenv("INHAUL_TOOLS"), "/opt/inhaul-tools")
	for _, ssh := range []string{filepath.Join(tools, "openssh-new/bin/ssh"), "ssh"} {
		if out, _ := exec.Command(ssh, "-V").CombinedOutput(); strings.HasPrefix(string(out), "OpenSSH_10.5") {
			return ssh
		}
	}
	t.Skip("OpenSSH 10.5 is not installed")
	return ""
}

func TestRandomConfigsAgreeWithSSH(t *testing.T) {
	ssh := referenceSSH(t)
	opts := files{}.options(t)
	opts.LocalUser, opts.File = "", filepath.Join(opts.Home, ".ssh", "config")
	refused := 0
	for seed := range *sshCases {
		g := generator{rand.New(rand.NewPCG(uint64(seed), 0))}
		fs := files{"config": g.file(true), "a.conf": g.file(false), "web1.conf": g.file(false)}
		fs.write(t, opts.Home)
		words := g.commandLine()

		// -G prints the settings and connects nowhere.
		cmd := exec.Command(ssh, append(append([]string{"-G", "-F", opts.File}, words...), "exec /bin/sh")...)
		cmd.Env = []string{"HOME=" + opts.Home, "VAR=value", "SHELL=/bin/sh"}
		var stderr strings.Builder
		cmd.Stderr = &stderr
		out, sshErr := cmd.Output()
		s, err := resolve(t, opts, sshconfig.JoinArgs(words))

		var difference string
		switch {
		case (err == nil) != (sshErr == nil):
			difference = fmt.Sprintf("error %v; ssh: %v, %s", err, sshErr, &stderr)
		case err != nil:
			refused++
		default:
			difference = compare(s, string(out))
		}
		if difference != "" {
			t.Fatalf("seed %d, ssh %q: %s\nconfig:\n%s\na.conf:\n%s\nweb1.conf:\n%s",
				seed, words, difference, fs["config"], fs["a.conf"], fs["web1.conf"])
		}
	}
	if t.Logf("both refused %d of %d", refused, *sshCases); refused > *sshCases/2 {
		t.Error("too few cases reach the comparison")
	}
}

func yesNo(b bool) string { return map[bool]string{true: "yes", false: "no"}[b] }

func seconds(d time.Duration) string { return strconv.Itoa(int(d.Seconds())) }

func compare(s sshconfig.Settings, dump string) string {
	theirs := map[string]string{}
	for line := range strings.Lines(dump) {
		key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		if previous, repeated := theirs[key]; repeated {
			value = previous + "|" + value
		}
		theirs[key] = cmp.Or(map[string]string{"true": "yes", "false": "no"}[value], value)
	}
	theirs["proxyjump"] = regexp.MustCompile(`\[([0-9.]+)\]`).ReplaceAllString(theirs["proxyjump"], "$1")
	theirs["connecttimeout"] = strings.Replace(theirs["connecttimeout"], "none", "0", 1)
	ciphers := strings.Split("chacha20-poly1305@openssh.com,aes128-gcm@openssh.com,aes256-gcm@openssh.com,aes128-ctr,aes192-ctr,aes256-ctr", ",")
	ours := map[string]string{
		"hostname": s.HostName, "port": strconv.Itoa(s.Port), "user": s.User,
		"proxyjump": s.ProxyJump, "proxycommand": s.ProxyCommand, "controlpath": s.ControlPath,
		"addressfamily": s.AddressFamily, "bindaddress": s.BindAddress, "hostkeyalias": s.HostKeyAlias,
		"connecttimeout": seconds(s.ConnectTimeout), "serveraliveinterval": seconds(s.ServerAliveInterval),
		"connectionattempts": strconv.Itoa(s.ConnectionAttempts), "identitiesonly": yesNo(s.IdentitiesOnly),
		"forwardagent": yesNo(s.ForwardAgent), "hashknownhosts": yesNo(s.HashKnownHosts),
		"pubkeyauthentication": yesNo(s.PubkeyAuthentication), "passwordauthentication": yesNo(s.PasswordAuthentication),
		"kbdinteractiveauthentication": yesNo(s.KbdInteractiveAuthentication),
		"stricthostkeychecking":        string(s.StrictHostKeyChecking),
		"preferredauthentications":     strings.Join(s.PreferredAuthentications, ","),
		"certificatefile":              strings.Join(s.CertificateFiles, "|"),
		"identityagent":                s.IdentityAgent,
		"setenv":                       strings.Join(s.SetEnv, "|"),
		"revokedhostkeys":              cmp.Or(strings.Join(s.RevokedHostKeys, " "), "none"),
		"ciphers":                      strings.Join(s.Ciphers.Apply(ciphers, []string{"aes128-cbc", "3des-cbc"}), ","),
	}
	if len(s.RawIdentityFiles) > 0 || !strings.HasPrefix(theirs["identityfile"], "~/.ssh/id_rsa|") {
		ours["identityfile"] = strings.Join(s.RawIdentityFiles, "|")
	}
	if s.UserKnownHostsFiles != nil || !strings.HasSuffix(theirs["userknownhostsfile"], "known_hosts2") {
		ours["userknownhostsfile"] = strings.Replace(strings.Join(s.UserKnownHostsFiles, " "), os.DevNull, "none", 1)
	}
	for key, value := range ours {
		if value != theirs[key] {
			return fmt.Sprintf("%s is %q; ssh has %q", key, value, theirs[key])
		}
	}
	return ""
}

type generator struct{ *rand.Rand }

// pick returns one of the choices, which are separated by |.
func (g generator) pick(choices string) string {
	list := strings.Split(choices, "|")
	return list[g.IntN(len(list))]
}

func (g generator) repeat(most int, separator string, f func() string) string {
	parts := make([]string, 1+g.IntN(most))
	for i := range parts {
		parts[i] = f()
	}
	return strings.Join(parts, separator)
}

func (g generator) pattern() string {
	return g.pick("|||!") + g.pick("*|*|web1|web?|w*|*1|WEB1|db|*.test|db.test|d*.t*t|10.0.0.*|a|?")
}

func (g generator) criterion() string {
	patterns := g.repeat(2, ",", g.pattern)
	return g.pick("|||!") + g.pick("host "+patterns+"|host="+patterns+"|OriginalHost "+patterns+
		"|user ann,bob|user *,!ann|localuser *|localuser nobody|tagged t|tagged *|tagged \"\"|final|canonical"+
		"|exec \"test %h = web1\"|exec 'test %p%n != 22db'|localnetwork 127.0.0.0/8|localnetwork 192.0.2.77"+
		"|sessiontype exec|sessiontype shell|command exec*|version OpenSSH_1*|version OpenSSH_9*")
}

func (g generator) setting() string {
	if g.IntN(200) == 0 {
		return g.pick(`Port 0|Port 1 2|Port|User "a|HostName %z|ConnectTimeout 1x|ProxyJump a:b|IdentitiesOnly maybe|SetEnv A` +
			`|Ciphers nope|ControlPath ${UNSET}|ConnectionAttempts 0|RefuseConnection no|UserKnownHostsFile a none|LogLevel loud`)
	}
	keyword, values, _ := strings.Cut(g.pickSetting(), " ")
	if g.IntN(4) == 0 {
		keyword = strings.ToUpper(keyword)
	}
	return keyword + g.pick(" | | |=| = |\t|  ") + g.pick(values)
}

func (g generator) pickSetting() string {
	settings := []string{
		`HostName db.test|%h.test|DB.Test|web1|10.0.0.1|010.1|FE80:0::1|"a"`,
		`HostName web1 # comment|%h`,
		`User ann|bob|'c d'|%h-%p|${VAR}|e\ f|"g\\h"|i#j`,
		`Port 22|2222|+23|ssh|"24" #x`,
		`IdentityFile k1|~/k2|k_%h|"k 3"|none`,
		`CertificateFile c1|c2`,
		`IdentitiesOnly yes|no|True`,
		`IdentityAgent none|/a/%h|/${VAR}`,
		`ForwardAgent yes|no`,
		`ProxyJump none|gate|u@gate:22|a,ssh://u@gate:23|[::1]:24|10.0.0.9 # c|db.test|%h.gate`,
		`ProxyCommand none|nc %h %p|"nc" 'a b' # c`,
		`HostKeyAlias Alias|b`,
		`StrictHostKeyChecking yes|no|off|ask|accept-new`,
		`UserKnownHostsFile none|a b|/%k/%r|#`,
		`RevokedHostKeys none|r_%n|a b`,
		`HashKnownHosts yes|no`,
		`ConnectTimeout 5|1m5|none|0|2.5s`,
		`ConnectionAttempts 1|3`,
		`ServerAliveInterval 10|1h|none`,
		`AddressFamily any|inet|INET6`,
		`BindAddress 127.0.0.1|::1`,
		`PreferredAuthentications password|publickey,password`,
		`PubkeyAuthentication yes|no`,
		`PasswordAuthentication no|yes`,
		`ChallengeResponseAuthentication no|yes`,
		`Ciphers +aes128-cbc|^3des-cbc,aes256-ctr|-aes*gcm*|aes256-ctr,aes128-ctr,aes256-ctr|-*,!aes128-ctr`,
		`SetEnv A=1|A=%h B="x y" A=2|C=${VAR}`,
		`ControlPath none|/%C|%r@%h:%p-%n-%k-%j-%%|%i%u%L%l`,
		`Tag t|u`,
		`CanonicalizeHostname no|no|yes`,
		`Compression yes|no`,
		`Protocol 2|1,2`,
	}
	return settings[g.IntN(len(settings))]
}

// file is sometimes long enough for its blocks to be indexed.
func (g generator) file(top bool) string {
	return g.repeat([]int{8, 25, 90}[g.IntN(3)], g.pick("\n|\n|\r\n| \n"), func() string {
		indent := g.pick("|  |\t")
		switch n := g.IntN(20); {
		case n < 5:
			return indent + "Host " + g.repeat(3, " ", g.pattern)
		case n < 7:
			return indent + "Match " + g.repeat(2, " ", g.criterion)
		case n == 7 && top:
			return indent + "Include " + g.pick("a.conf|*.conf|missing a.conf|~/.ssh/[a-c].conf|[!a]*.conf")
		case n == 8:
			return indent + g.pick("|# comment|Match all|Host *")
		}
		return indent + g.setting()
	})
}

func (g generator) commandLine() []string {
	var words []string
	for range g.IntN(4) {
		if g.IntN(2) == 0 {
			words = append(words, "-o", g.setting())
			continue
		}
		words = append(words, strings.Fields(g.pick("-p 2200|-p2201|-l ann|-qlbob|-4|-6|-A|-a|-Cvtt|-J gate|-J none|-Jx,y:2"+
			"|-c aes128-ctr|-b 127.0.0.2|-P t|-S /s|-oUser=bob|-o Port=9"))...)
	}
	return append(words, g.pick("web1|web1|WEB1|db|db.test|ann@db|10.0.0.1|a|ssh://bob@web1:2022|::1"))
}
