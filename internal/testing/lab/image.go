package lab

import (
	"cmp"
	_ "embed" // for the scripts
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/crypto/bcrypt"
)

// Paths inside a host.
const (
	labDir     = "/.lab"
	toolsMount = labDir + "/tools"
	privateDir = labDir + "/private" // root's alone
	hiddenDir  = privateDir + "/bin" // where Options.Hide moves programs
	gnuDir     = privateDir + "/gnu" // the machine's /usr/bin, if Options.Tools replaces it
	rootPath   = gnuDir + ":" + systemPath + ":" + hiddenDir
	userHome   = "/home/" + User
)

//go:embed init.sh
var initScript string

//go:embed login.sh
var loginWrapper string

// An image edits a host's files, and keeps the first error. Going through an
// os.Root means that no symbolic link can lead an edit to the machine's files.
type image struct {
	root *os.Root
	err  error
}

func (im *image) keep(err error) { im.err = cmp.Or(im.err, err) }

func relative(name string) string { return strings.TrimPrefix(name, "/") }

func (im *image) mkdir(name string, mode fs.FileMode, uid int) {
	name = relative(name)
	if _, err := im.root.Stat(path.Dir(name)); err != nil {
		im.mkdir(path.Dir(name), 0o755, uid)
	}
	im.keep(im.root.MkdirAll(name, 0o700))
	im.keep(im.root.Chmod(name, mode))
	im.keep(im.root.Chown(name, uid, uid))
}

// clear makes room for a new file.
func (im *image) clear(name string, uid int) {
	if _, err := im.root.Stat(path.Dir(relative(name))); err != nil {
		im.mkdir(path.Dir(name), 0o755, uid)
	}
	im.keep(im.root.RemoveAll(relative(name)))
}

func (im *image) write(name, content string, mode fs.FileMode, uid int) {
	im.clear(name, uid)
	im.keep(im.root.WriteFile(relative(name), []byte(content), mode))
	im.keep(im.root.Chmod(relative(name), mode))
	im.keep(im.root.Chown(relative(name), uid, uid))
}

func (im *image) symlink(target, name string) {
	im.clear(name, 0)
	im.keep(im.root.Symlink(target, relative(name)))
}

func lines(text ...string) string { return strings.Join(text, "\n") + "\n" }

// install sets up all that does not concern the SSH server.
func (im *image) install(o Options) {
	im.write("/etc/hosts", "127.0.0.1 localhost lab\n", 0o644, 0)
	im.write("/etc/nsswitch.conf", lines("passwd: files", "group: files", "shadow: files", "hosts: files"), 0o644, 0)
	im.installAccounts(o.Password, im.installShells(o))
	im.installSudo(o)
	im.installTools(o)
	if o.Logind != nil {
		im.installSystemd(o.Logind)
	}
	for name, content := range o.Files {
		im.write(name, content, 0o755, 0)
	}
}

// installShells returns the path of the login shell.
func (im *image) installShells(o Options) string {
	shell := cmp.Or(o.Shell, Bash)
	file, err := findProgram(systemPath, shell.program())
	im.keep(err)
	binSh, err := findProgram(systemPath, cmp.Or(o.BinSh, Dash).program())
	im.keep(err)
	im.symlink(binSh, "/bin/sh")
	if shell == Ash {
		im.symlink(file, "/bin/ash")
		file = "/bin/ash"
	}
	if o.LoginScript != "" {
		startup := map[Shell]string{Bash: ".bashrc", Zsh: ".zshenv", Fish: ".config/fish/config.fish", Tcsh: ".tcshrc"}[shell]
		if startup == "" {
			startup, file = ".loginrc", labDir+"/login/"+string(shell)
			im.write(file, loginWrapper, 0o755, 0)
			im.write("/root/.loginrc", "", 0o644, 0)
		}
		im.write(userHome+"/"+startup, lines(o.LoginScript), 0o644, UserUID)
	}
	im.write("/etc/shells", lines("/bin/sh", file), 0o644, 0)
	return file
}

func (im *image) installAccounts(password, loginShell string) {
	hash, err := bcrypt.GenerateFromPassword([]byte(cmp.Or(password, DefaultPassword)), bcrypt.MinCost)
	im.keep(err)
	var passwd, group, shadow []string
	for _, a := range []struct {
		name              string
		uid               int
		home, shell, hash string
	}{
		{"root", 0, "/root", loginShell, string(hash)},
		{User, UserUID, userHome, loginShell, string(hash)},
		{OtherUser, OtherUID, "/home/" + OtherUser, "/bin/sh", string(hash)},
		{"sshd", 61003, "/var/empty", "/bin/false", "*"},
		{"messagebus", 61004, "/nonexistent", "/bin/false", "*"},
		{"nobody", 65534, "/nonexistent", "/bin/false", "*"},
	} {
		passwd = append(passwd, fmt.Sprintf("%s:x:%d:%[2]d::%s:%s", a.name, a.uid, a.home, a.shell))
		group = append(group, fmt.Sprintf("%s:x:%d:", a.name, a.uid))
		shadow = append(shadow, fmt.Sprintf("%s:%s:20000::::::", a.name, a.hash))
		if a.hash != "*" {
			im.mkdir(a.home, 0o700, a.uid)
		}
	}
	im.write("/etc/passwd", lines(passwd...), 0o644, 0)
	im.write("/etc/group", lines(append(group, "tty:x:5:")...), 0o644, 0)
	im.write("/etc/shadow", lines(shadow...), 0o600, 0)
}

func (im *image) installSudo(o Options) {
	// Debian's defaults, but with no name lookup and no memory of a password.
	rules := []string{
		"Defaults env_reset, use_pty, !fqdn, !lecture, !syslog, timestamp_timeout=0",
		fmt.Sprintf("Defaults secure_path=%q", systemPath),
		"root ALL=(ALL:ALL) ALL",
	}
	switch o.Sudo {
	case SudoNone:
	case SudoPassword:
		rules = append(rules, User+" ALL=(ALL:ALL) ALL")
	case SudoRequireTTY:
		rules = append(rules, "Defaults requiretty")
		fallthrough
	case SudoNoPassword:
		rules = append(rules, User+" ALL=(ALL:ALL) NOPASSWD: ALL")
	}
	if o.Sudo != SudoNone {
		_, err := findProgram(systemPath, "sudo")
		im.keep(err)
	}
	im.write("/etc/sudoers", lines(append(rules, o.Sudoers...)...), 0o440, 0)
	pam := lines("auth required pam_unix.so nodelay", "account required pam_unix.so", "session required pam_permit.so")
	for _, service := range []string{"sudo", "sudo-i", "sshd", "doas"} {
		im.write("/etc/pam.d/"+service, pam, 0o644, 0)
	}
	for _, service := range []string{"su", "su-l", "runuser", "runuser-l"} {
		im.write("/etc/pam.d/"+service, lines("auth sufficient pam_rootok.so")+pam, 0o644, 0)
	}
}
