package runner_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// openTerminal returns a terminal's keyboard, and the terminal opened with flags.
func openTerminal(t *testing.T, flags int) (io.WriteCloser, io.ReadCloser) {
	must := func(fd int, err error) int {
		if err != nil {
			t.Fatal(err)
		}
		return fd
	}
	keys := must(unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0))
	must(0, unix.IoctlSetPointerInt(keys, unix.TIOCSPTLCK, 0))
	name := fmt.Sprint("/dev/pts/", must(unix.IoctlGetInt(keys, unix.TIOCGPTN)))
	terminal := must(unix.Open(name, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|flags, 0))
	return os.NewFile(uintptr(keys), "keys"), os.NewFile(uintptr(terminal), name)
}

func TestAStdinThatCanBeInterruptedIsFreedAndStaysUsable(t *testing.T) {
	for name, open := range map[string]func(*testing.T) (io.WriteCloser, io.ReadCloser){
		"a terminal as os.Stdin is": func(t *testing.T) (io.WriteCloser, io.ReadCloser) { return openTerminal(t, 0) },
		"a terminal with deadlines": func(t *testing.T) (io.WriteCloser, io.ReadCloser) { return openTerminal(t, unix.O_NONBLOCK) },
		"a connection":              func(*testing.T) (io.WriteCloser, io.ReadCloser) { return net.Pipe() },
	} {
		t.Run(name, func(t *testing.T) {
			keys, stdin := open(t)
			defer keys.Close()
			defer stdin.Close()
			c := newClient(t, withRun(func(_ context.Context, cmd transport.Command) (int, error) {
				go func() { _, _ = io.Copy(io.Discard, cmd.Stdin) }()
				time.Sleep(50 * time.Millisecond) // for the Read to block
				return 0, nil
			}))
			mustRun(t, c, inventory.Host{Name: "web"}, runner.Command{Shell: "true", Stdin: stdin})
			if err := c.Close(); err != nil {
				t.Fatal(err)
			}
			go func() { _, _ = io.WriteString(keys, "next\n") }()
			line := make([]byte, 5)
			if _, err := io.ReadFull(stdin, line); err != nil || string(line) != "next\n" {
				t.Errorf("read %q, %v", line, err)
			}
		})
	}
}
