package lab

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A Server is a host of its own that runs a real SSH server. Its methods may
// be called concurrently.
type Server struct {
	Endpoint
	ProcessTable
	// Kind is the server program.
	Kind Kind

	options   Options
	dir       string   // the keys, the log and the host's files
	port      *os.File // holds the port while nothing listens
	network   *network // nil without Options.Network
	daemon    string   // the server program's path inside
	penalises bool     // whether it knows PerSourcePenalties
	machine   atomic.Pointer[machine]

	mu      sync.Mutex // held while starting or stopping
	daemons []*child
	closed  bool
}

// Start starts a server that lasts as long as the test, and shows its log if
// the test fails.
func Start(t testing.TB, o Options) *Server {
	t.Helper()
	SkipIfShort(t)
	s, err := NewServer(o)
	Check(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			log := s.Log()
			t.Logf("end of the log of %s at %s:\n%s", s.Kind, s.Addr(), log[max(0, len(log)-4096):])
		}
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

// EachKind runs f as a subtest on a new server of each kind. If o has
// sshd_config lines, it leaves dropbear out.
func EachKind(t *testing.T, o Options, f func(*testing.T, *Server)) {
	t.Helper()
	for _, o.Kind = range Kinds() {
		if o := o; o.Kind != Dropbear || len(o.Config) == 0 {
			t.Run(string(o.Kind), func(t *testing.T) { f(t, Start(t, o)) })
		}
	}
}

// NewServer starts a server and returns once it listens.
func NewServer(o Options) (*Server, error) {
	o.Kind = cmp.Or(o.Kind, OpenSSH)
	if err := cmp.Or(o.validate(), needRoot()); err != nil {
		return nil, err
	}
	s := &Server{Kind: o.Kind, options: o}
	s.ProcessTable = ProcessTable{s.procView}
	if err := s.create(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (o Options) validate() error {
	for _, address := range o.Addresses {
		if addr, err := netip.ParseAddr(address); err != nil || !addr.Is4() || !addr.IsLoopback() {
			return fmt.Errorf("lab: address %q is not in 127.0.0.0/8", address)
		}
	}
	if o.Network && len(o.Addresses) > 0 {
		return errors.New("lab: Network excludes Addresses")
	}
	if o.Kind == Dropbear && len(o.Config) > 0 {
		return errors.New("lab: dropbear has no sshd_config; use Args")
	}
	return nil
}

func (s *Server) create() (err error) {
	var sftp string
	if s.daemon, sftp, err = s.Kind.programs(); err != nil {
		return err
	}
	if s.dir, err = os.MkdirTemp("", "inhaul-lab-"); err != nil {
		return err
	}
	hostKeys, err := s.makeKeys(s.dir, s.options.HostKeys)
	if err != nil {
		return err
	}
	s.Address = "127.0.0.1"
	if s.port, s.Port, err = reservePort(); err != nil {
		return err
	}
	if s.options.Network {
		if s.network, err = newNetwork(s.Port); err != nil {
			return err
		}
		s.Address = s.network.addr.String()
	}
	err = s.boot(func(im *image) {
		s.installSSH(im, hostKeys, sftp)
		im.install(s.options)
	})
	if err != nil {
		return err
	}
	if err := s.adaptDaemon(); err != nil {
		return err
	}
	return s.startDaemons()
}

func (s *Server) boot(prepare func(*image)) error {
	files := rootfs{s.dir, map[string]string{toolsMount: toolsDir()}, func(im *image) {
		im.write(labDir+"/boot_id", newBootID(), 0o444, 0)
		prepare(im)
	}}
	if s.options.Tools != GNU {
		files.shared[gnuDir] = "/usr/bin"
	}
	mode := "serve"
	if s.options.HideProc || s.options.Processes != WithProc {
		mode = "serve-without-proc"
	}
	if s.options.Logind != nil {
		mode = "serve-with-systemd"
	}
	var namespace *os.File
	if s.network != nil {
		namespace = s.network.namespace
	}
	m, err := boot(files, namespace, mode, s.options.Cgroup || s.options.Logind != nil)
	s.machine.Store(m)
	if err == nil && s.options.Logind != nil {
		return s.awaitLogind()
	}
	return err
}

func newBootID() string {
	var b [16]byte
	_, _ = rand.Read(b[:]) // It never fails.
	return fmt.Sprintf("%x-%x-%x-%x-%x\n", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

// Stop kills the SSH server and its connections, so that the port refuses new
// ones. The host's other processes go on.
func (s *Server) Stop() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stopDaemons()
}

// Restart stops the SSH server if it runs, and starts it again with the same
// port, keys and files. Any sshd_config lines given replace Options.Config.
func (s *Server) Restart(config ...string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(config) > 0 {
		if err := (Options{Kind: s.Kind, Config: config}).validate(); err != nil {
			return err
		}
		s.options.Config = config
	}
	if err := s.stopDaemons(); err != nil {
		return err
	}
	return s.startDaemons()
}

// PowerOff kills every process of the host at once. Reboot brings it back.
func (s *Server) PowerOff() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.powerOff()
}

func (s *Server) powerOff() error {
	m := s.machine.Swap(nil)
	if m == nil {
		return nil
	}
	return errors.Join(m.halt(), s.stopDaemons())
}

// Reboot powers the host off if it is on, and starts it with a new boot id.
// The port, keys and files stay, except for /run, /dev and what was mounted.
func (s *Server) Reboot() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errors.New("lab: the server is closed")
	}
	if err := s.powerOff(); err != nil {
		return err
	}
	if err := s.boot(func(*image) {}); err != nil {
		return err
	}
	return s.startDaemons()
}

// Close powers the host off and removes its files. It may be called again.
func (s *Server) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	err := s.powerOff()
	if s.network != nil {
		err = errors.Join(err, s.network.close())
	}
	if s.port != nil {
		s.port.Close()
	}
	return errors.Join(err, os.RemoveAll(s.dir))
}

// Home returns the path, in this process, of User's home, which is /home/lab
// inside. It holds across reboots, but does not show what is mounted inside.
func (s *Server) Home() string { return filepath.Join(s.dir, userHome) }

// Path returns the path, in this process, of an absolute path inside. It holds
// until the host powers off, and is empty while it is off. Do not follow an
// absolute symbolic link through it: that leads to the machine's own files.
func (s *Server) Path(inside string) string {
	m := s.machine.Load()
	if !m.running() {
		return ""
	}
	return m.path(inside)
}

func (s *Server) logFile() string { return filepath.Join(s.dir, "log") }

// Log returns all that the SSH server has logged.
func (s *Server) Log() string {
	text, _ := os.ReadFile(s.logFile()) // No file means no log.
	return string(text)
}

// Run runs a shell script inside the host as root, for at most 30 seconds, and
// returns its stdout and stderr. It can use hidden programs. What it leaves
// running should redirect its output, and is not listed among the processes.
func (s *Server) Run(script string) (string, error) {
	return s.run("dash", "-c", script)
}

// StartCommand starts cmd inside the host as root, and looks its program up there. The
// caller waits for it. Like what Run leaves, it is not listed among the processes.
func (s *Server) StartCommand(cmd *exec.Cmd) error { return s.machine.Load().start(cmd) }

// MustRun is like Run, but fails the test if the script does.
func (s *Server) MustRun(t testing.TB, script string) string {
	t.Helper()
	out, err := s.Run(script)
	Check(t, err)
	return out
}

func (s *Server) run(program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var out bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &out, &out, time.Second
	err := s.machine.Load().start(cmd)
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return out.String(), fmt.Errorf("lab: %q: %w: %s", cmd.Args, err, &out)
	}
	return out.String(), nil
}

func (s *Server) procView() (procView, error) {
	m := s.machine.Load()
	if !m.running() {
		return procView{}, errPoweredOff
	}
	return procView{m.path(privateDir + "/proc"), m.keeper}, nil
}
