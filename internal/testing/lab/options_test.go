package lab_test

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

func TestLoginShellRunsItsScriptOnce(t *testing.T) {
	programs := map[lab.Shell]string{lab.Sh: "dash", lab.Ash: "busybox"}
	for _, shell := range lab.Shells() {
		t.Run(string(shell), func(t *testing.T) {
			t.Parallel()
			lab.EachKind(t, lab.Options{Shell: shell, LoginScript: "echo welcome"}, func(t *testing.T, s *lab.Server) {
				program, ok := programs[shell]
				if !ok {
					program = string(shell)
				}
				got := run(t, login(t, s), `sh -c 'basename $(readlink /proc/$PPID/exe)'; exit 0`)
				equal(t, "output", got, "welcome\n"+program+"\n")
			})
		})
	}
}

func TestWhatCommandsSee(t *testing.T) {
	for name, c := range map[string]struct {
		options       lab.Options
		command, want string
	}{
		"sh is bash":    {lab.Options{BinSh: lab.Bash}, "basename $(readlink -f /bin/sh)", "bash\n"},
		"sh is busybox": {lab.Options{BinSh: lab.Ash}, "/bin/sh -c 'basename $(readlink /proc/$$/exe); :'", "busybox\n"},
		"ash to log in": {lab.Options{Shell: lab.Ash}, "echo $0", "ash\n"},
		"hidden":        {lab.Options{Hide: []string{"setsid", "cat", "mount"}}, "command -v setsid cat mount || echo none", "none\n"},
		"no proc":       {lab.Options{HideProc: true}, "ls /proc | wc -l", "0\n"},
		"files":         {lab.Options{Files: map[string]string{"/srv/new/hi": "#!/bin/sh\necho hi"}}, "/srv/new/hi", "hi\n"},
		"signals":       {lab.Options{}, "sh -c 'kill -INT $$; echo ignored'; echo $?", "130\n"},
		"no sudo":       {lab.Options{}, "sudo -n true 2>/dev/null || echo refused", "refused\n"},
		"sudo":          {lab.Options{Sudo: lab.SudoNoPassword}, "sudo -n id -un; sudo -nu other id -un", "root\nother\n"},
		"sudo password": {
			lab.Options{Sudo: lab.SudoPassword},
			"echo " + lab.DefaultPassword + " | sudo -Sp '' id -un; echo bad | sudo -S true 2>/dev/null || sudo -n true 2>&1 | cat",
			"root\nsudo: a password is required\n",
		},
		"sudo tty": {lab.Options{Sudo: lab.SudoRequireTTY}, "sudo -n true 2>&1 | grep -o 'have a tty'", "have a tty\n"},
		"config wins": {
			lab.Options{Config: []string{"Subsystem sftp internal-sftp", "Match User lab", "ForceCommand echo forced"}},
			"echo asked", "forced\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			lab.EachKind(t, c.options, func(t *testing.T, s *lab.Server) {
				equal(t, "output", run(t, login(t, s), c.command), c.want)
			})
		})
	}
}

func TestProcessesAreListedWithoutProc(t *testing.T) {
	s := lab.Start(t, lab.Options{HideProc: true})
	must(t, session(t, login(t, s)).Start("sleep 100"))
	equal(t, "uid", s.WaitProcess(t, "sleep 100").UID, lab.UserUID)
}

func TestPasswordAndRootLogin(t *testing.T) {
	configs := func(s *lab.Server, password string) (byPassword, asRoot *ssh.ClientConfig) {
		byPassword, asRoot = s.ClientConfig(), s.ClientConfig()
		byPassword.Auth, asRoot.User = []ssh.AuthMethod{ssh.Password(password)}, "root"
		return byPassword, asRoot
	}
	t.Run("allowed", func(t *testing.T) {
		lab.EachKind(t, lab.Options{Password: "s3 cret", RootLogin: true}, func(t *testing.T, s *lab.Server) {
			byPassword, asRoot := configs(s, "s3 cret")
			equal(t, "user", run(t, dial(t, s.Addr(), byPassword), "id -un"), "lab\n")
			equal(t, "user", run(t, dial(t, s.Addr(), asRoot), "id -un"), "root\n")
			wrong, _ := configs(s, "wrong")
			refused(t, s.Addr(), wrong, "unable to authenticate")
		})
	})
	t.Run("by default", func(t *testing.T) {
		lab.EachKind(t, lab.Options{}, func(t *testing.T, s *lab.Server) {
			byPassword, asRoot := configs(s, lab.DefaultPassword)
			refused(t, s.Addr(), byPassword, "unable to authenticate")
			refused(t, s.Addr(), asRoot, "unable to authenticate")
		})
	})
}

func TestFailedLoginsBringNoPenalty(t *testing.T) {
	s := lab.Start(t, lab.Options{Kind: lab.OpenSSHNew})
	stranger := s.ClientConfig()
	stranger.User = lab.OtherUser
	stranger.Auth = []ssh.AuthMethod{ssh.PublicKeys(lab.StartScripted(t, lab.Script{}).Signer)}
	for range 8 {
		refused(t, s.Addr(), stranger, "unable to authenticate")
	}
	login(t, s)
}

func TestRSAHostKey(t *testing.T) {
	lab.EachKind(t, lab.Options{HostKeys: []string{ssh.KeyAlgoRSA}}, func(t *testing.T, s *lab.Server) {
		equal(t, "key type", s.HostKeys[0].Type(), ssh.KeyAlgoRSA)
		login(t, s)
	})
}

func TestNoSFTP(t *testing.T) {
	s := lab.Start(t, lab.Options{NoSFTP: true})
	if session(t, login(t, s)).RequestSubsystem("sftp") == nil {
		t.Error("the subsystem started")
	}
}

func TestRestartWithNewConfig(t *testing.T) {
	s := lab.Start(t, lab.Options{})
	must(t, s.Restart("MaxSessions 1"))
	client := login(t, s)
	session(t, client)
	if _, err := client.NewSession(); err == nil {
		t.Error("a second session opened")
	}
}

func TestManyAddresses(t *testing.T) {
	var o lab.Options
	for i := range 20 {
		o.Addresses = append(o.Addresses, fmt.Sprint("127.0.1.", i+1))
	}
	lab.EachKind(t, o, func(t *testing.T, s *lab.Server) {
		addrs := s.Addrs()
		equal(t, "addresses", len(addrs), 21)
		for _, i := range []int{1, 10, 20} {
			contains(t, run(t, dial(t, addrs[i], s.ClientConfig()), "echo $SSH_CONNECTION"), fmt.Sprint(" 127.0.1.", i, " "))
		}
	})
}

func TestBadOptionsLeaveNothing(t *testing.T) {
	lab.Start(t, lab.Options{})
	tmp := t.TempDir()
	t.Setenv("TMPDIR", tmp)
	for want, o := range map[string]lab.Options{
		"127.0.0.0/8":    {Addresses: []string{"localhost"}},
		"excludes":       {Addresses: []string{"127.0.0.2"}, Network: true},
		"no sshd_config": {Kind: lab.Dropbear, Config: []string{"MaxSessions 1"}},
		"server kind":    {Kind: "telnet"},
		"key type":       {HostKeys: []string{"dsa"}},
		"no-such-shell":  {Shell: "no-such-shell"},
		"NoSuchKeyword":  {Config: []string{"NoSuchKeyword yes"}},
	} {
		s, err := lab.NewServer(o)
		if err == nil {
			s.Close()
			t.Fatalf("%+v was accepted", o)
		}
		contains(t, err.Error(), want)
	}
	left, err := os.ReadDir(tmp)
	must(t, err)
	equal(t, "files left", len(left), 0)
}
