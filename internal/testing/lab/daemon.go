package lab

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/crypto/ssh"
)

const (
	sshdConfigFile = privateDir + "/sshd_config"
	sftpServer     = "/usr/lib/openssh/sftp-server"
)

func hostKeyFile(k ssh.PublicKey) string { return privateDir + "/" + k.Type() }

// installSSH writes the keys, and puts the SFTP server where Debian has it.
func (s *Server) installSSH(im *image, hostKeys []key, sftp string) {
	for _, k := range hostKeys {
		im.write(hostKeyFile(k.PublicKey()), string(k.pem), 0o600, 0)
	}
	authorized := string(ssh.MarshalAuthorizedKey(s.Signer.PublicKey()))
	for home, uid := range map[string]int{"/root": 0, userHome: UserUID, "/home/" + OtherUser: OtherUID} {
		im.write(home+"/.ssh/authorized_keys", authorized, 0o600, uid)
	}
	if sftp != sftpServer {
		im.symlink(sftp, sftpServer)
	}
	im.symlink(sftpServer, "/usr/lib/sftp-server") // dropbear's name for it
	if s.options.NoSFTP {
		im.clear(sftpServer, 0)
	}
}

func (s *Server) sshdConfig() string {
	o := s.options
	yesNo := map[bool]string{true: "yes", false: "no"}
	defaults := []string{
		"PermitRootLogin " + yesNo[o.RootLogin],
		"PasswordAuthentication " + yesNo[o.Password != ""],
		"KbdInteractiveAuthentication no",
		"PrintMotd no",
		"PrintLastLog no",
		"UseDNS no",
	}
	for _, k := range s.HostKeys {
		defaults = append(defaults, "HostKey "+hostKeyFile(k))
	}
	if o.Kind == OpenSSHNew {
		libexec := path.Join(s.daemon, "../../libexec")
		defaults = append(defaults, "SshdSessionPath "+libexec+"/sshd-session", "SshdAuthPath "+libexec+"/sshd-auth")
	}
	if o.Logind != nil {
		defaults = append(defaults, "UsePAM yes")
	}
	if s.penalises {
		defaults = append(defaults, "PerSourcePenalties no")
	}
	if !o.NoSFTP && indexDirective(o.Config, "subsystem sftp") == len(o.Config) {
		defaults = append(defaults, "Subsystem sftp "+sftpServer)
	}
	// The first value wins, and a Match block runs to the end of the file.
	match := indexDirective(o.Config, "match")
	return lines(slices.Concat(o.Config[:match], defaults, o.Config[match:])...)
}

// indexDirective returns the index of the first line that starts with the
// given lower-case words, or len(config).
func indexDirective(config []string, words string) int {
	for i, line := range config {
		if strings.HasPrefix(strings.Join(strings.Fields(strings.ToLower(line)), " "), words+" ") {
			return i
		}
	}
	return len(config)
}

// adaptDaemon does, once, what depends on the server program.
func (s *Server) adaptDaemon() error {
	switch s.options.Kind {
	case OpenSSHNew:
		s.penalises = true
	case OpenSSH:
		// Only the machine's own sshd can be recent enough.
		if !strings.HasPrefix(s.daemon, toolsMount) {
			_, err := s.run(s.daemon, "-t", "-f", "/dev/null", "-h", hostKeyFile(s.HostKeys[0]), "-o", "PerSourcePenalties=no")
			s.penalises = err == nil
		}
	case Dropbear:
		for _, k := range s.HostKeys {
			if _, err := s.run("dropbearconvert", "openssh", "dropbear", hostKeyFile(k), hostKeyFile(k)+".dropbear"); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Server) daemonArgs(addrs []string, pidFile string) []string {
	var args []string
	if s.options.Kind != Dropbear {
		args = []string{"-D", "-e", "-f", sshdConfigFile, "-o", "PidFile=" + pidFile}
		for _, addr := range addrs {
			args = append(args, "-o", "ListenAddress="+addr)
		}
		return append(args, s.options.Args...)
	}
	args = []string{"-F", "-E", "-m", "-P", pidFile}
	for _, addr := range addrs {
		args = append(args, "-p", addr)
	}
	for _, k := range s.HostKeys {
		args = append(args, "-r", hostKeyFile(k)+".dropbear")
	}
	if !s.options.RootLogin {
		args = append(args, "-w")
	}
	if s.options.Password == "" {
		args = append(args, "-s")
	}
	return append(args, s.options.Args...)
}

// Addrs returns every "address:port" that the server listens on, Addr first.
func (s *Server) Addrs() []string {
	addrs := []string{s.Addr()}
	for _, address := range s.options.Addresses {
		if addr := net.JoinHostPort(address, strconv.Itoa(s.Port)); !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

func (s *Server) startDaemons() error {
	m := s.machine.Load()
	if !m.running() {
		return errPoweredOff
	}
	maxAddrs := 10
	if s.options.Kind != Dropbear {
		maxAddrs = 16
		if err := os.WriteFile(m.path(sshdConfigFile), []byte(s.sshdConfig()), 0o600); err != nil {
			return err
		}
	}
	for addrs := range slices.Chunk(s.Addrs(), maxAddrs) {
		if err := s.startDaemon(m, addrs); err != nil {
			return err
		}
	}
	return nil
}

// startDaemon returns when the daemon has written its pid file, which it does
// once it listens. OpenSSH would count a probe as a failed login.
func (s *Server) startDaemon(m *machine, addrs []string) error {
	pidFile := fmt.Sprintf("/run/daemon%d.pid", len(s.daemons))
	if err := os.RemoveAll(m.path(pidFile)); err != nil {
		return err
	}
	log, err := os.OpenFile(s.logFile(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(s.daemon, s.daemonArgs(addrs, pidFile)...)
	cmd.Stdout, cmd.Stderr = log, log
	// Without /proc, the loader needs this to find libraries beside the program.
	cmd.Env = []string{"LD_ORIGIN_PATH=" + path.Dir(s.daemon)}
	if err := m.start(cmd); err != nil {
		return err
	}
	daemon := &child{cmd.Process, make(chan struct{})}
	s.daemons = append(s.daemons, daemon)
	go func() {
		defer close(daemon.done)
		_ = cmd.Wait() // The log says why it ended.
	}()
	ended := poll(patience, func() bool {
		_, err := os.Stat(m.path(pidFile))
		return err == nil || daemon.exited()
	})
	if !ended || daemon.exited() {
		return fmt.Errorf("lab: %s did not start: %s", s.options.Kind, s.Log())
	}
	return nil
}

// stopDaemons kills the listeners, and then the processes that hold connections.
func (s *Server) stopDaemons() error {
	var err error
	for _, daemon := range s.daemons {
		err = errors.Join(err, daemon.kill())
	}
	s.daemons = nil
	if !s.machine.Load().running() {
		return err
	}
	gone := poll(patience, func() bool {
		all, _ := s.scan()
		all = slices.DeleteFunc(all, func(p Process) bool { return !p.isDaemon() || p.State == zombie })
		for _, p := range all {
			_ = s.Signal(p.PID, syscall.SIGKILL) // The next round sees if it lives.
		}
		return len(all) == 0
	})
	if !gone {
		err = errors.Join(err, errors.New("lab: the SSH server's processes outlived SIGKILL"))
	}
	return err
}
