package lab_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

const bootID = "cat /proc/sys/kernel/random/boot_id"

func TestLoginWithTheFiles(t *testing.T) {
	lab.EachKind(t, lab.Options{}, func(t *testing.T, s *lab.Server) {
		proxy := lab.StartProxy(t, s.Addr())
		host := s.HostAt("web", proxy.Addr())
		must(t, host.Validate())
		pem, err := os.ReadFile(host.KeyFile)
		must(t, err)
		signer, err := ssh.ParsePrivateKey(pem)
		must(t, err)
		known, err := knownhosts.New(s.KnownHosts(t, proxy.Addr()))
		must(t, err)
		client := dial(t, net.JoinHostPort(host.Address, fmt.Sprint(host.Port)),
			&ssh.ClientConfig{User: host.User, Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)}, HostKeyCallback: known})

		equal(t, "output", run(t, client, "id -un; pwd"), "lab\n/home/lab\n")
		equal(t, "connections", proxy.Stats().Total, 1)
		contains(t, string(client.ServerVersion()),
			map[lab.Kind]string{lab.OpenSSH: "OpenSSH", lab.OpenSSHNew: "OpenSSH_10.", lab.Dropbear: "dropbear"}[s.Kind])
		contains(t, s.Log(), ssh.FingerprintSHA256(signer.PublicKey()))
	})
}

func TestTerminalAndSFTP(t *testing.T) {
	lab.EachKind(t, lab.Options{}, func(t *testing.T, s *lab.Server) {
		client := login(t, s)
		terminal := session(t, client)
		must(t, terminal.RequestPty("xterm", 24, 80, nil))
		out, err := terminal.Output("tty")
		must(t, err)
		equal(t, "tty", string(out), "/dev/pts/0\r\n")

		files, err := sftp.NewClient(login(t, s))
		must(t, err)
		defer files.Close()
		must(t, files.Mkdir("made"))
		_, err = os.Stat(filepath.Join(s.Home(), "made"))
		must(t, err)
	})
}

func TestFilesStayInside(t *testing.T) {
	s, neighbour := lab.Start(t, lab.Options{}), lab.Start(t, lab.Options{})
	for _, dir := range []string{"/etc", "/usr/bin", "/tmp", "/root", "/var/lib", "/run", "/dev/shm"} {
		file := fmt.Sprint(dir, "/inhaul-lab-test-", s.Port)
		s.MustRun(t, "echo inside >"+file)
		got, err := os.ReadFile(s.Path(file))
		must(t, err)
		equal(t, file, string(got), "inside\n")
		for _, outside := range []string{file, neighbour.Path(file)} {
			if _, err := os.Stat(outside); !os.IsNotExist(err) {
				t.Errorf("%s: %v, want it absent", outside, err)
			}
		}
	}
	home := s.Home()
	must(t, s.Close())
	if _, err := os.Stat(home); !os.IsNotExist(err) {
		t.Errorf("after Close, %s: %v", home, err)
	}
}

func TestProcesses(t *testing.T) {
	lab.EachKind(t, lab.Options{}, func(t *testing.T, s *lab.Server) {
		client := login(t, s)
		s.MustRun(t, "sleep 99 >/dev/null 2>&1 &")
		s.WaitNoProcesses(t)

		// The shell becomes a sleep, which never waits for the shell's child.
		pid := run(t, client, `sh -c 'sleep 101 & exec sleep 100' >/dev/null 2>&1 & echo $!`)
		parent, child := s.WaitProcess(t, "sleep 100"), s.WaitProcess(t, "sleep 101")
		equal(t, "pid", fmt.Sprintln(parent.PID), pid)
		equal(t, "uid", parent.UID, lab.UserUID)
		must(t, s.Signal(child.PID, syscall.SIGKILL))
		lab.Eventually(t, "one zombie and one live process", func() bool {
			zombies, _ := s.Zombies()
			live, _ := s.Processes()
			return len(zombies) == 1 && zombies[0].PID == child.PID && len(live) == 1
		})

		must(t, s.Signal(parent.PID, syscall.SIGKILL))
		s.WaitNoProcesses(t)
		lab.Eventually(t, "process 1 reaps", func() bool {
			zombies, err := s.Zombies()
			return err == nil && len(zombies) == 0
		})
	})
}

func TestStopRestartReboot(t *testing.T) {
	lab.EachKind(t, lab.Options{}, func(t *testing.T, s *lab.Server) {
		client := login(t, s)
		firstBoot := run(t, client, "echo kept >file; sleep 100 >/dev/null 2>&1 & "+bootID)
		s.WaitProcess(t, "sleep 100")

		must(t, s.Stop())
		_ = client.Wait() // Stop drops the connection.
		refused(t, s.Addr(), s.ClientConfig(), "connection refused")
		must(t, s.Restart())
		equal(t, "boot id after Restart", run(t, login(t, s), bootID), firstBoot)
		equal(t, "jobs after Restart", len(s.Find(t, "sleep 100")), 1)

		must(t, s.PowerOff())
		refused(t, s.Addr(), s.ClientConfig(), "connection refused")
		must(t, s.Reboot())
		must(t, s.Reboot())
		equal(t, "jobs after Reboot", len(s.Find(t, "sleep 100")), 0)
		equal(t, "file", run(t, login(t, s), "cat file"), "kept\n")
		if id := run(t, login(t, s), bootID); id == firstBoot || len(id) != 37 {
			t.Errorf("boot id went from %q to %q", firstBoot, id)
		}
	})
}

func TestOwnNetworkAndFirewall(t *testing.T) {
	lab.Need(t, "nft")
	s := lab.Start(t, lab.Options{Network: true})
	inside, err := os.Readlink(s.Path("/proc/1/ns/net"))
	must(t, err)
	if outside, _ := os.Readlink("/proc/self/ns/net"); inside == outside {
		t.Fatal("the host shares the machine's network")
	}
	contains(t, run(t, login(t, s), "echo $SSH_CONNECTION"), fmt.Sprint(s.Address, " ", s.Port))

	s.MustRun(t, `nft 'add table inet lab; add chain inet lab in { type filter hook input priority 0; }; add rule inet lab in iif eth0 drop'`)
	if conn, err := net.DialTimeout("tcp", s.Addr(), moment); err == nil {
		conn.Close()
		t.Error("connected through the firewall")
	}
	s.MustRun(t, "nft delete table inet lab")
	must(t, s.Reboot())
	equal(t, "output", run(t, login(t, s), "echo back"), "back\n")

	must(t, s.Close())
	if _, err := net.InterfaceByName(fmt.Sprint("inhaul", s.Port)); err == nil {
		t.Error("the veth pair outlived the server")
	}
}

func TestCloseWithADeadMount(t *testing.T) {
	lab.Need(t, "sshfs")
	s := lab.Start(t, lab.Options{})
	server := s.MustRun(t, `set -e; mkdir /mnt/dead; cd /run; mkfifo up down
		/usr/lib/openssh/sftp-server <>up 1<>down 2>/dev/null & echo $!
		sshfs -f -o passive,allow_other :/tmp /mnt/dead <>down 1<>up 2>/dev/null &
		until grep -q /mnt/dead /proc/mounts; do sleep 0.01; done`)
	client := login(t, s)
	run(t, client, "ls /mnt/dead")
	s.MustRun(t, "kill -STOP "+server)
	must(t, session(t, client).Start("stat /mnt/dead/file"))
	stuck := s.WaitProcess(t, "stat /mnt/dead/file")
	lab.Eventually(t, "stat waits for FUSE", func() bool {
		wchan, _ := os.ReadFile(s.Path(fmt.Sprintf("/proc/%d/wchan", stuck.PID)))
		return string(wchan) == "request_wait_answer"
	})
	must(t, s.Close())
}

func BenchmarkStart(b *testing.B) {
	for _, kind := range lab.Kinds() {
		b.Run(string(kind), func(b *testing.B) {
			for b.Loop() {
				s, err := lab.NewServer(lab.Options{Kind: kind})
				lab.Check(b, err)
				b.StopTimer()
				must(b, s.Close())
				b.StartTimer()
			}
		})
	}
}
