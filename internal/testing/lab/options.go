package lab

// A Kind is an SSH server program.
type Kind string

// The server programs.
const (
	OpenSSH    Kind = "openssh"     // the distribution's
	OpenSSHNew Kind = "openssh-new" // 10.5, from conda-forge
	Dropbear   Kind = "dropbear"
)

// Kinds returns every Kind.
func Kinds() []Kind { return []Kind{OpenSSH, OpenSSHNew, Dropbear} }

// A Shell is a command interpreter.
type Shell string

// The shells.
const (
	Sh   Shell = "sh" // whichever Options.BinSh names
	Bash Shell = "bash"
	Dash Shell = "dash"
	Zsh  Shell = "zsh"
	Fish Shell = "fish"
	Tcsh Shell = "tcsh"
	Ash  Shell = "ash" // busybox

	Ksh93 Shell = "ksh93"
	Mksh  Shell = "mksh"
	Yash  Shell = "yash"
	Posh  Shell = "posh"
)

// Shells returns the login shells that tests cover, for Options.Shell.
func Shells() []Shell { return []Shell{Sh, Bash, Dash, Zsh, Fish, Tcsh, Ash} }

// PosixShells returns the shells that can be /bin/sh, for Options.BinSh.
func PosixShells() []Shell { return []Shell{Dash, Bash, Ash, Ksh93, Mksh, Yash, Posh} }

// Argv returns the command line that runs the shell as a POSIX sh.
func (s Shell) Argv() []string {
	switch s {
	case Ash:
		return []string{"busybox", "ash"}
	case Bash:
		return []string{"bash", "--posix"}
	default:
		return []string{string(s)}
	}
}

// program returns the name of the executable that provides the shell.
func (s Shell) program() string { return s.Argv()[0] }

// Tools says whose sleep, grep, ls and other utilities a host has.
type Tools int

// The sets of utilities. Where busybox or toybox lacks a program, the
// machine's own stays.
const (
	GNU Tools = iota // the machine's own
	Busybox
	Toybox
)

// String returns the name of the set, in lower case.
func (t Tools) String() string { return [...]string{"gnu", "busybox", "toybox"}[t] }

// Processes says how a host's accounts can see its processes. The lab's own
// [ProcessTable] works with each.
type Processes int

// The ways to see processes.
const (
	// WithProc is Linux: /proc, ps and setsid.
	WithProc Processes = iota
	// PsOnly imitates the BSDs and macOS: an empty /proc, no setsid, and a ps
	// that refuses what is not portable among them. ps.sh has the rules.
	PsOnly
	// NoProcessTable is an empty /proc, with no ps and no setsid.
	NoProcessTable
)

// String returns "proc", "ps" or "none".
func (p Processes) String() string { return [...]string{"proc", "ps", "none"}[p] }

// Sudo is what sudo allows [User] to do.
type Sudo int

// The sudoers rules. All but the first allow any command as any account.
const (
	SudoNone       Sudo = iota // not in sudoers
	SudoNoPassword             // NOPASSWD
	SudoPassword               // asks for the password every time
	SudoRequireTTY             // NOPASSWD, but only on a terminal
)

// The unprivileged accounts of every host. Their homes are in /home.
const (
	User      = "lab" // logs in
	UserUID   = 61001
	OtherUser = "other" // a target for sudo
	OtherUID  = 61002
)

// DefaultPassword is every account's password unless Options.Password is set.
const DefaultPassword = "lab-pass-7f3a"

// Options describe a [Server]. The zero value is the distribution's OpenSSH,
// with key login to an account that has bash and no sudo.
type Options struct {
	// Kind is the server program. Zero means OpenSSH.
	Kind Kind
	// Config holds sshd_config lines, which win over the lab's own. Match
	// blocks come last. Dropbear has no such file, and refuses them.
	Config []string
	// Args are added to the server program's command line.
	Args []string
	// HostKeys lists the host key types, among ssh.KeyAlgoED25519,
	// ssh.KeyAlgoECDSA256 and ssh.KeyAlgoRSA. Zero means the first two.
	HostKeys []string
	// NoSFTP leaves the server without the sftp subsystem.
	NoSFTP bool

	// Password is the accounts' password, and setting it allows password
	// logins. When it is zero, sudo takes DefaultPassword.
	Password string
	// RootLogin lets root log in too, with the same key.
	RootLogin bool
	// Sudo is the rule for User.
	Sudo Sudo
	// Sudoers holds further lines for the end of /etc/sudoers.
	Sudoers []string

	// Shell is the login shell of User and root. Zero means Bash.
	Shell Shell
	// LoginScript runs before each of User's commands. It is written in the
	// login shell's language and goes in its startup file; Sh, Dash and Ash
	// have none, so a wrapper sources it.
	LoginScript string
	// BinSh is what /bin/sh is, among [PosixShells]. Zero means Dash.
	BinSh Shell
	// Tools replaces the utilities in /bin and /usr/bin. [Server.Run] still
	// finds the machine's own first.
	Tools Tools
	// StrictTools gives the host a head without -c, as OpenBSD has, and a sleep
	// that takes only whole seconds, which is all that POSIX asks for.
	StrictTools bool
	// Processes is how the host's accounts can see processes.
	Processes Processes
	// Hide names programs that the host lacks, such as "setsid".
	Hide []string
	// HideProc leaves /proc empty, and ps and setsid in place.
	HideProc bool
	// Files maps absolute paths to contents. They belong to root, with mode
	// 0755, and are there before the server starts.
	Files map[string]string

	// Cgroup gives the host a cgroup (version 2) of its own, at /sys/fs/cgroup.
	Cgroup bool
	// Logind, unless it is nil, makes systemd process 1, with these lines in logind.conf.
	// It implies Cgroup, and needs the default Kind and Processes.
	Logind []string

	// Addresses are further IP addresses in 127.0.0.0/8 to listen on, with
	// the same port. Each 16 (10 for dropbear) get a daemon of their own.
	Addresses []string
	// Network gives the host a network namespace, and so a firewall, of its
	// own. It is reached over a veth pair, at an address in 198.18.0.0/15;
	// its end is eth0. Firewall rules outlast a reboot. It excludes Addresses.
	Network bool
}
