//go:build linux

package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

// A terminal is a pseudo-terminal that the program runs on.
type terminal struct {
	*process
	keys    *os.File
	written buffer
	closed  chan struct{}
}

func (u *user) onTerminal(width int, args ...string) *terminal {
	return u.command(args...).onTerminal(width)
}

func (p *process) onTerminal(width int) *terminal {
	t := p.t
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	check(t, err)
	term := &terminal{keys: os.NewFile(uintptr(fd), "ptmx"), closed: make(chan struct{}), process: p}
	t.Cleanup(func() { _ = term.keys.Close() })
	check(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	check(t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: uint16(width)}))
	n, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	check(t, err)
	far, err := os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	defer far.Close()

	term.cmd.Stdin, term.cmd.Stdout, term.cmd.Stderr = far, far, far
	term.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	term.start()
	go func() {
		defer close(term.closed)
		_, _ = io.Copy(&term.written, term.keys)
	}()
	return term
}

// withoutTerminal starts a session, which has no controlling terminal.
func withoutTerminal() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// echoes reports whether the terminal shows what is typed.
func (term *terminal) echoes() bool {
	modes, err := unix.IoctlGetTermios(int(term.keys.Fd()), unix.TCGETS)
	check(term.t, err)
	return modes.Lflag&unix.ECHO != 0
}

func (term *terminal) pressCtrlC() {
	_, err := term.keys.WriteString("\x03")
	check(term.t, err)
}

// finalScreen waits for the program, and returns what it has left on the screen.
func (term *terminal) finalScreen(status int) string {
	term.t.Helper()
	term.exits(status)
	<-term.closed
	rows, row, column := [][]rune{nil}, 0, 0
	for _, m := range regexp.MustCompile(`(?s)\x1b\[([?;\d]*)(.)|.`).FindAllStringSubmatch(term.written.String(), -1) {
		switch r, _ := utf8.DecodeRuneInString(m[0]); {
		case m[2] == "m" || m[1] == "?7":
		case m[2] == "A":
			up, _ := strconv.Atoi(m[1])
			row -= up
		case m[2] == "J" && m[1] == "":
			rows = append(rows[:row], rows[row][:column])
		case r == '\r':
			column = 0
		case r == '\n':
			if row++; row == len(rows) {
				rows = append(rows, nil)
			}
		case r < ' ' || r >= 0x7f && r < 0xa0:
			term.t.Fatalf("%q reached the terminal", m[0])
		case column < len(rows[row]):
			rows[row][column] = r
			column++
		default:
			rows[row], column = append(rows[row], r), column+1
		}
	}
	lines := make([]string, len(rows))
	for i, row := range rows {
		lines[i] = string(row)
	}
	return strings.Join(lines, "\n")
}

func TestATerminalShowsProgressThenFoldsAndSummarizes(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{Addresses: []string{"127.0.0.2"}})
	mute := lab.StartScripted(t, lab.Script{Fault: lab.Mute})
	for _, width := range []int{32, 120} {
		u := loginTo(t, s, "unused")
		u.write(".ssh/known_hosts", s.KnownHostsLines(s.Addrs()...))
		u.write("hosts", hostLine("web[1:3]", s.Addr())+hostLine("slow", s.Addrs()[1])+hostLine("mute", mute.Addr()))
		term := u.onTerminal(width, "run", "--connect-timeout", "1m", "--", addressed(`2) printf 'step \033[H1\n'; sleep 600;; *) echo same;;`))
		term.written.await(t, `3/5 done, 2 running`)
		term.written.await(t, `mute +banner +\d+s`)
		term.written.await(t, `slow +command +\d+s  step`)
		term.written.await(t, `\n  same`) // before the others have finished
		term.pressCtrlC()

		screen := term.finalScreen(exitInterrupted)
		matches(t, screen, `^(web.*: ok\n  same\n)+inhaul: interrupted`, `slow: run: interrupted.*; command stopped\n  step \\x1b\[H1\n`,
			`5 hosts in .*: 3 ok, 2 failed\n +1 canceled in command: slow\n +1 canceled in banner: mute\n$`)
		equal(t, "progress is left in "+screen, strings.Contains(screen, "running"), false)
		for _, status := range regexp.MustCompile(`(?s)\x1b\[\?7l(.*?)\x1b\[\?7h`).FindAllStringSubmatch(term.written.String(), -1) {
			for line := range strings.SplitSeq(regexp.MustCompile(`\x1b\[[\d;]*m`).ReplaceAllString(status[1], ""), "\r\n") {
				equal(t, "too wide: "+line, utf8.RuneCountInString(line) >= width, false)
			}
		}
	}
}

func TestTheSecondCtrlCQuits(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{})
	term := loginTo(t, s, "a").onTerminal(80, "run", "--grace", "1h", "--", "trap '' TERM; sleep 600")
	s.WaitProcess(t, "sleep 600")
	term.pressCtrlC()
	term.written.await(t, `(?s)Ctrl-C again.*1 running`)
	term.pressCtrlC()
	matches(t, term.finalScreen(exitInterrupted), `^inhaul: interrupted.*\n$`)
}

func TestNoControlCharacterReachesTheTerminal(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{})
	u := loginTo(t, s, "a[1:2]")
	const hostile = `x='\033]0;title\007\302\233\010\177\r\342\200\256end'; printf "$x"; printf "$x" >&2; exit 1`
	for _, form := range []string{"--output=fold", "--output=lines", "--json", "-v"} {
		screen := u.onTerminal(80, "run", form, "--", hostile).finalScreen(exitFailed)
		matches(t, screen, `\]0;title\\.*\\u009b.*\\r\\u202eend`)
		equal(t, "the direction is overridden", strings.ContainsRune(screen, '\u202e'), false)
	}
}

func TestColourAndCursorAreOptional(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{})
	for env, want := range map[string][2]bool{"NO_COLOR=": {true, true}, "NO_COLOR=1": {false, true}, "TERM=dumb": {false, false}} {
		u := loginTo(t, s, "a[1:2]")
		u.env = []string{env}
		term := u.onTerminal(80, "run", "--", "sleep 0.5")
		matches(t, term.finalScreen(exitOK), `2 ok`)
		written := term.written.String()
		equal(t, "colour and cursor with "+env, [2]bool{regexp.MustCompile(`\x1b\[[\d;]*m`).MatchString(written), strings.Contains(written, eraseBelow)}, want)
	}
}

func TestProgressDoesNotEraseWhatIsTyped(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{})
	term := loginTo(t, s, "a").onTerminal(80, "run", "--stdin", "-", "--", "sleep 1; echo ready; cat")
	term.written.await(t, "ready")
	_, err := term.keys.WriteString("typed\n\x04")
	check(t, err)
	equal(t, "screen", term.finalScreen(exitOK), "a: ready\ntyped\na: typed\n")
	equal(t, "progress was drawn", regexp.MustCompile(`\d running`).MatchString(term.written.String()), false)
}
