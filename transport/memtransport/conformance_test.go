package memtransport_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	mem "github.com/inhaul/inhaul/transport/memtransport"
	"github.com/inhaul/inhaul/transport/transporttest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	fleet := suiteFleet()
	transporttest.Run(t, fleet, inventory.Host{Name: "web1"})
	if open := fleet.Stats().Conns; open != 0 {
		t.Errorf("the suite left %d connections open", open)
	}
}

// A machine is the state that the suite's commands share.
type machine struct {
	marks   sync.Map // by id
	pids    sync.Map // to the process's context
	lastPID atomic.Int64
}

// verb returns a step that is given the words after the command's verb.
func verb(fn func(ctx context.Context, p *mem.Process, args []string) (int, error)) mem.Step {
	return mem.Func(func(ctx context.Context, p *mem.Process) (int, error) {
		line, _, _ := strings.Cut(p.Command.Shell, "\n")
		return fn(ctx, p, strings.Fields(line)[3:])
	})
}

func printLine(w io.Writer, text string) (int, error) {
	_, err := io.WriteString(w, text+"\n")
	return 0, err
}

// suiteFleet scripts the commands in transporttest's documentation.
func suiteFleet() *mem.Fleet {
	fleet, m := mem.New(), new(machine)
	on := func(name string, steps ...mem.Step) {
		fleet.On("*", "set -- "+name+"*", append([]mem.Step{mem.Func(enterDir)}, steps...)...)
	}
	var up, down []byte
	for i := range 256 {
		up, down = append(up, byte(i)), append(down, byte(255-i))
	}
	announce, mark := mem.Func(m.announce), verb(m.mark)

	fleet.On("*", "printf *", mem.Func(func(_ context.Context, p *mem.Process) (int, error) {
		_, err := io.WriteString(p.Stdout, "["+strings.Join(p.Command.Args[2:], "][")+"]")
		return 0, err
	}))
	fleet.On("*", "cat", mem.Func(func(_ context.Context, p *mem.Process) (int, error) {
		_, err := io.Copy(p.Stdout, p.Stdin)
		return 0, err
	}))
	on("exit", verb(func(_ context.Context, _ *mem.Process, args []string) (int, error) { return strconv.Atoi(args[0]) }))
	on("signal 9", mem.Exit(137))
	on("signal 15", mem.Exit(143))
	on("both", mem.Reply("out\n"), mem.Stderr("err\n"))
	on("bytes", mem.Reply(string(up)), mem.Stderr(string(down)))
	on("flood", verb(flood))
	on("converse", mem.Reply("ready\n"), mem.Func(converse))
	on("env PATH", mem.Reply("/bin\n"))
	on("env TRANSPORTTEST_", verb(func(_ context.Context, p *mem.Process, args []string) (int, error) {
		if value, ok := p.Command.Env[args[0]]; ok {
			return printLine(p.Stdout, value)
		}
		return 1, nil
	}))
	on("pwd", mem.Func(func(_ context.Context, p *mem.Process) (int, error) { return printLine(p.Stdout, workDir(p)) }))
	on("pollute")
	on("mark", mark)
	on("unmark", verb(m.unmark))
	on("alive", verb(m.alive))
	on("hang", announce, mem.Hang())
	on("stubborn", mem.IgnoreTerm(), announce, mem.Hang())
	on("polite", verb(func(ctx context.Context, p *mem.Process, args []string) (int, error) {
		_, _ = m.announce(ctx, p)
		<-ctx.Done()
		return m.mark(ctx, p, args)
	}))
	on("later", announce, mem.Sleep(time.Second), mark)
	on("drain", mem.IgnoreTerm(), announce, mem.ReadStdin(), mark)
	on("spew", announce, verb(spew))
	return fleet
}

func workDir(p *mem.Process) string {
	if path.IsAbs(p.Command.Dir) {
		return p.Command.Dir
	}
	return path.Join("/home/test", p.Command.Dir)
}

func enterDir(_ context.Context, p *mem.Process) (int, error) {
	switch workDir(p) {
	case "/", "/dev", "/home", "/home/test":
		return 0, nil
	}
	return 0, &transport.Error{Kind: transport.ErrFile, Effect: transport.NotStarted, Err: fs.ErrNotExist}
}

func (m *machine) announce(ctx context.Context, p *mem.Process) (int, error) {
	pid := strconv.FormatInt(100+m.lastPID.Add(1), 10)
	m.pids.Store(pid, ctx)
	return printLine(p.Stdout, pid)
}

func (m *machine) alive(_ context.Context, p *mem.Process, pids []string) (int, error) {
	for _, pid := range pids {
		found, _ := m.pids.Load(pid)
		if ctx, ok := found.(context.Context); ok && ctx.Err() == nil {
			if _, err := printLine(p.Stdout, pid); err != nil {
				return 0, err
			}
		}
	}
	return 0, nil
}

func (m *machine) mark(_ context.Context, _ *mem.Process, args []string) (int, error) {
	m.marks.Store(args[0], true)
	return 0, nil
}

func (m *machine) unmark(_ context.Context, _ *mem.Process, args []string) (int, error) {
	if _, ok := m.marks.LoadAndDelete(args[0]); !ok {
		return 1, nil
	}
	return 0, nil
}

func flood(_ context.Context, p *mem.Process, args []string) (int, error) {
	size, err := strconv.Atoi(args[0])
	if err != nil {
		return 0, err
	}
	errs := make(chan error)
	for line, w := range map[string]io.Writer{"stdout\n": p.Stdout, "stderr\n": p.Stderr} {
		go func() {
			_, err := io.CopyN(w, strings.NewReader(strings.Repeat(line, size/len(line)+1)), int64(size))
			errs <- err
		}()
	}
	return 0, errors.Join(<-errs, <-errs)
}

func converse(_ context.Context, p *mem.Process) (int, error) {
	lines := bufio.NewScanner(p.Stdin)
	for lines.Scan() {
		if _, err := fmt.Fprintln(p.Stdout, "got", lines.Text()); err != nil {
			return 0, err
		}
	}
	return 0, lines.Err()
}

func spew(_ context.Context, p *mem.Process, args []string) (int, error) {
	w := map[string]io.Writer{"1": p.Stdout, "2": p.Stderr}[args[0]]
	for {
		if _, err := printLine(w, "y"); err != nil {
			return 0, err
		}
	}
}
