package runner_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	mem "github.com/inhaul/inhaul/transport/memtransport"
)

func as(identity string, host inventory.Host) inventory.Host {
	host.Identity = identity
	return host
}

func echo(conn net.Conn) { _, _ = io.Copy(conn, conn) }

// A sharingFleet notes what a [transport.Sharer] is told.
type sharingFleet struct {
	*mem.Fleet
	told chan string
}

type requestKey struct{}

func (f sharingFleet) Dial(ctx context.Context, h inventory.Host) (transport.Conn, error) {
	f.told <- fmt.Sprintf("dial %s for %v, unshared %v", h.Identity, ctx.Value(requestKey{}), transport.Unshared(ctx))
	return f.Fleet.Dial(ctx, h)
}

func (f sharingFleet) Reset(hosts ...inventory.Host) {
	var identities []string
	for _, h := range hosts {
		identities = append(identities, h.Identity)
	}
	f.told <- fmt.Sprintf("reset %q", slices.Compact(slices.Sorted(slices.Values(identities))))
}

func (f sharingFleet) DropIdentity(identity string) { f.told <- "drop " + identity }

func TestIdentitiesShareNothing(t *testing.T) {
	inScene(t, func(s scene) {
		driver := sharingFleet{s.fleet, make(chan string, 10)}
		c := s.client(runner.WithTransport(runner.NewRouter(driver)))
		ann, bob, ctx := as("ann", s.web), as("bob", s.web), context.WithValue(s.Context(), requestKey{}, 7)
		s.fleet.RefuseIdentity("*", "bob")
		s.fleet.On("*", "tail", mem.Hang())
		s.fleet.Serve("*", "tcp", "db:1", echo)

		tail := s.begin(ctx, c, ann, runner.Shell("tail"))
		wantSame(s, "told", <-driver.told, "dial ann for 7, unshared false")
		_, err := c.Run(s.Context(), bob, runner.Shell("true"))
		wantError(s.T, err, "auth/auth/not-started")
		<-driver.told
		c.Reset(s.web)
		wantSame(s, "told", <-driver.told, `reset [""]`)

		tunnel, err := c.Tunnel(s.Context(), ann, "tcp", "db:1")
		wantSame(s, "error", err, nil)
		others := s.begin(s.Context(), c, s.web, runner.Shell("tail"))
		c.DropIdentity("ann")
		dropped := tail().err
		wantError(s.T, dropped, "canceled/command/stopped", "the identity was dropped")
		_, err = tunnel.Read(make([]byte, 1))
		synctest.Wait()
		wantSame(s, "the tunnel has ended", err != nil && errors.Is(dropped, runner.ErrIdentityDropped), true)
		wantSame(s, "what is left", s.fleet.Stats(), mem.Stats{Dials: 4, Conns: 1, Running: 1})
		wantSame(s, "error", c.Close(), nil)
		others()

		driver.told = make(chan string, 1)
		mustRun(s.T, s.client(runner.WithTransport(driver), runner.WithMultiplex(runner.Multiplex{NoReuse: true})), ann, runner.Shell("true"))
		wantSame(s, "told", <-driver.told, "dial ann for <nil>, unshared true")
	})
}

func TestDropIdentityReachesAContainerViaAHostThatHasIt(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client()
		s.fleet.On("*", "tail", mem.Hang())
		box := inventory.Host{Name: "box", Connection: inventory.Podman}
		anns := s.begin(s.Context(), c, box.WithVia(as("ann", s.web)), runner.Shell("tail"))
		bobs := s.begin(s.Context(), c, box.WithVia(as("bob", s.web)), runner.Shell("tail"))
		c.DropIdentity("ann")
		wantError(s.T, anns().err, "canceled/command/stopped", "the identity was dropped")
		synctest.Wait()
		wantSame(s, "what is left", s.fleet.Stats(), mem.Stats{Dials: 2, Conns: 1, Running: 1})
		wantSame(s, "error", c.Close(), nil)
		bobs()
	})
}

// A stuckControl is a driver whose Signal blocks until free is closed, and whose Resize panics.
type stuckControl struct {
	transport.Conn
	fleet *mem.Fleet
	free  chan struct{}
}

func (d stuckControl) Dial(ctx context.Context, h inventory.Host) (_ transport.Conn, err error) {
	d.Conn, err = d.fleet.Dial(ctx, h)
	return d, err
}

func (d stuckControl) Can(transport.Ability) bool { return true }

func (d stuckControl) Run(ctx context.Context, cmd transport.Command) (int, error) {
	cmd.OnStart(transport.Control{
		Signal: func(context.Context, transport.Signal) error { <-d.free; return nil },
		Resize: func(context.Context, transport.Size) error { panic("no terminal") },
	})
	cmd.OnStart = nil
	return d.Conn.Run(ctx, cmd)
}

func TestSignalAndResizeReturnWhateverTheDriverDoes(t *testing.T) {
	inScene(t, func(s scene) {
		driver := stuckControl{fleet: s.fleet, free: make(chan struct{})}
		defer close(driver.free)
		c := s.unclosed(runner.WithTransport(driver))
		s.fleet.On("*", "work", mem.Sleep(time.Minute))
		p, err := runner.Start(s.Context(), c, s.web, runner.Shell("work"))
		wantSame(s, "error", err, nil)
		began := time.Now()

		wantError(s.T, p.Resize(s.Context(), runner.Size{Columns: 80, Rows: 24}), "local/command/unknown", "no terminal")
		ctx, cancel := context.WithTimeout(s.Context(), time.Second)
		defer cancel()
		wantError(s.T, p.Signal(ctx, transport.SIGHUP), "timeout/command/unknown")
		wantSame(s, "time taken", time.Since(began).Round(time.Second), time.Second)
		wantSame(s, "it ends with the command", errors.Is(p.Signal(s.Context(), transport.SIGHUP), transport.ErrEnded), true)
		wantSame(s, "time taken", time.Since(began).Round(time.Second), time.Minute)
		wantError(s.T, c.Close(), "local//unknown", s.web.Name+": signal")
	})
}

func TestOneIdentitysFloodDoesNotStarveAnother(t *testing.T) {
	for name, stage := range map[string]func(scene) *runner.Client{
		"for connections": func(s scene) *runner.Client { return s.client(runner.WithMultiplex(runner.Multiplex{MaxConns: 8})) },
		"for handshakes":  func(s scene) *runner.Client { s.fleet.SetEndpoint("*", "gate"); return s.client() },
	} {
		t.Run(name, func(t *testing.T) {
			inScene(t, func(s scene) {
				s.fleet.Inject("*", mem.DelayAt(transport.PhaseAuth, time.Second))
				c := stage(s)
				var flood sync.WaitGroup
				defer flood.Wait()
				for i := range 400 {
					flood.Go(func() {
						mustRun(s.T, c, inventory.Host{Name: fmt.Sprint("web", i), Identity: "ann"}, runner.Shell("true"))
					})
				}
				synctest.Wait()
				res, err := c.Run(s.Context(), as("bob", s.web), runner.Shell("true"))
				if err != nil || res.Duration > 2*time.Second {
					s.Errorf("behind 50 s of another's work, it took %v: %v", res.Duration, err)
				}
			})
		})
	}
}

func TestShutdown(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.On("*", "work", mem.Sleep(time.Minute))
		for patience, want := range map[time.Duration]string{time.Hour: "", time.Second: "canceled/command/stopped"} {
			c := s.unclosed()
			work := s.begin(s.Context(), c, s.web, runner.Shell("work"))
			ctx, cancel := context.WithTimeout(s.Context(), patience)
			began, shut := time.Now(), make(chan error)
			go func() { shut <- c.Shutdown(ctx) }()
			synctest.Wait()
			wantSame(s, "new work is refused", errors.Is(s.run(c, runner.Shell("true")).err, runner.ErrClosed), true)
			err := <-shut
			cancel()
			wantSame(s, "time taken", time.Since(began), min(patience, time.Minute))
			wantSame(s, "work was ended", errors.Is(err, context.DeadlineExceeded), want != "")
			if end := work(); want != "" {
				wantError(s.T, end.err, want)
			} else {
				wantSame(s, "errors", errors.Join(end.err, err, c.Shutdown(ctx)), nil)
			}
			wantSame(s, "connections", s.fleet.Stats().Conns, 0)
		}
	})
}

func TestAStartedCommandInMemory(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client()
		s.fleet.On("*", "serve", mem.TrapSignals(), mem.Func(func(_ context.Context, p *mem.Process) (int, error) {
			_, err := fmt.Fprintln(p.Stderr, "got", <-p.Signals)
			return 0, err
		}), mem.Hang())
		p, err := runner.Start(s.Context(), c, s.web, runner.Shell("serve"))
		wantSame(s, "errors", errors.Join(err, p.Signal(s.Context(), transport.SIGHUP)), nil)
		synctest.Wait()
		wantError(s.T, p.Resize(s.Context(), runner.Size{Columns: 1, Rows: 1}), "config//not-started", "web: resize: ", "no terminal")
		wantSame(s, "error", p.Signal(s.Context(), transport.SIGKILL), nil)
		res, err := p.Wait()
		stderr, readErr := io.ReadAll(p.Stderr)
		wantError(s.T, err, "exit/command/exited", "exit status 137")
		wantSame(s, "the end", fmt.Sprint(res.Signaled, string(stderr), readErr, s.fleet.Calls()[0].Signals), "truegot HUP\n<nil> [HUP KILL]")
		_, err = p.Stdin.Write([]byte("x"))
		wantSame(s, "a late write", errors.Is(err, transport.ErrEnded), true)

		// Output that nobody reads holds the command up, and its limit still fires.
		s.fleet.On("*", "flood", slices.Repeat([]mem.Step{mem.Reply(strings.Repeat("x", 200<<10))}, 4)...)
		p, _ = runner.Start(s.Context(), c, s.web, limited("flood", runner.Limits{Command: time.Minute}))
		_, err = p.Wait()
		wantError(s.T, err, "timeout/command/stopped", "Stdout writer was blocked")

		_, err = runner.Start(s.Context(), c, s.web, runner.Command{})
		wantError(s.T, err, "config//not-started", "empty")
		_, err = runner.Start(s.Context(), s.client(withRun(nil)), s.web, runner.Shell("x"))
		wantError(s.T, err, "config//not-started", "does not support OnStart")
	})
}

func TestForwardsAreSeenAndEndWithClose(t *testing.T) {
	inScene(t, func(s scene) {
		var closed []string
		c := s.client(runner.WithHooks(runner.Hooks{Closed: func(e runner.Event) { closed = append(closed, fmt.Sprint(e.Op, " ", e.Address, " ", e.Age)) }}))
		_, err := c.Tunnel(s.Context(), s.web, "tcp", "db:1")
		wantSame(s, "the host's refusal", errors.Is(err, transport.ErrForward), true)
		_, err = runner.Listen(s.Context(), struct{ runner.Runner }{c}, s.web, "tcp", ":0")
		wantError(s.T, err, "config//not-started", "has no Listen method")

		l, err := runner.Listen(s.Context(), c, s.web, "tcp", ":0")
		wantSame(s, "error", err, nil)
		ended := serveEcho(l)
		onHost, err := s.fleet.Connect("web", "tcp", l.Addr().String())
		wantSame(s, "error", err, nil)
		wantEcho(s.T, onHost)
		s.pass(time.Hour)
		stats, open := c.Stats(), c.Snapshot()
		wantSame(s, "counts", [3]int{stats.Conns, stats.Listeners, stats.Tunnels}, [3]int{1, 1, 1})
		wantSame(s, "snapshot", fmt.Sprint(len(open), open[0].Op, " ", open[0].Command, " ", open[0].Phase, " ", open[1].Op), "2listen tcp :0 open tunnel")

		local, err := runner.Listen(s.Context(), s.client(), inventory.Host{Name: "here"}, "unix", "/s")
		wantSame(s, "error", err, nil)
		forwarded := make(chan error)
		go func() { forwarded <- runner.Forward(s.Context(), c, s.web, local, "tcp", "db:1") }()
		synctest.Wait()
		wantSame(s, "error", c.Close(), nil)
		_, err = onHost.Read(make([]byte, 1))
		wantSame(s, "all have ended", errors.Is(<-ended, net.ErrClosed) && errors.Is(<-forwarded, runner.ErrClosed) && err != nil, true)
		slices.Sort(closed)
		wantSame(s, "events", fmt.Sprint(closed), "[listen tcp :0 1h0m0s tunnel tcp :0 1h0m0s]")
	})
}

func TestATunnelInMemoryIsLostWithItsLink(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.Serve("*", "tcp", "db:1", echo)
		conn, err := s.client(runner.WithLostAfter(time.Minute)).Tunnel(s.Context(), s.web, "tcp", "db:1")
		wantSame(s, "error", err, nil)
		defer conn.Close()
		wantEcho(s.T, conn)
		s.fleet.Silence("*")
		began := time.Now()
		_, err = conn.Read(make([]byte, 1))
		wantSame(s, "lost, after", fmt.Sprint(errors.Is(err, transport.ErrLost), time.Since(began)), "true 1m0s")
	})
}

func TestWaitingForAPortOrACommand(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client()
		s.fleet.Down("web", 10*time.Second)
		time.AfterFunc(20*time.Second, func() { s.fleet.Serve("web", "tcp", "localhost:80", echo) })
		wantSame(s, "error", runner.WaitForPort(s.Context(), c, s.web, "tcp", "localhost:80", time.Minute), nil)
		err := runner.WaitForPort(s.Context(), c, s.web, "tcp", "localhost:81", time.Minute)
		wantError(s.T, err, "timeout/session/not-started", "web: wait: not ready within 1m0s; last attempt: ", "nothing listens")

		s.fleet.On("web", "check", mem.Reply("up"))
		s.fleet.On("web", "check", mem.Exit(1)).Times(3)
		res, err := runner.WaitForCommand(s.Context(), c, s.web, runner.Shell("check"), time.Minute)
		wantSame(s, "the end", fmt.Sprint(string(res.Stdout), err, len(s.fleet.Calls())), "up<nil> 4")

		s.fleet.RefuseIdentity("*", "bob")
		dials := s.fleet.Stats().Dials
		_, err = runner.WaitForCommand(s.Context(), c, as("bob", s.web), runner.Shell("check"), time.Minute)
		wantError(s.T, err, "auth/auth/not-started")
		wantSame(s, "logins", s.fleet.Stats().Dials-dials, 1)
		wantError(s.T, runner.WaitForPort(s.Context(), c, s.web, "tcp", "localhost:80", 0), "config//not-started")
	})
}

func TestAFailingPrompt(t *testing.T) {
	inScene(t, func(s scene) {
		c, prompts := s.client(), []runner.Prompt{{Pattern: regexp.MustCompile(`% Invalid`), Fail: true}}
		s.fleet.On("*", "hangs", mem.Reply("ok\n% Invalid input at hunter2\nsw1# "), mem.Hang())
		cmd := runner.Command{Shell: "hangs", Prompts: prompts, Env: transport.Env{"KEY": "hunter2"}}
		wantError(s.T, s.run(c, cmd).err, "prompt/command/stopped", "the command printed: % Invalid input at <redacted>; command stopped")
		cmd.Raw, cmd.Env = true, nil
		wantError(s.T, s.run(c, cmd).err, "prompt/command/unknown")
		prompts[0].Final = true
		wantError(s.T, s.run(c, cmd).err, "config//not-started", "has Fail")
	})
}

func TestTheFleetListsEveryOperationInOrder(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client()
		_, uploadErr := c.Upload(s.Context(), s.web, runner.Upload{Reader: strings.NewReader("x"), Remote: "/tmp/x"})
		mustRun(s.T, c, s.web, runner.Shell("true"))
		_, jobErr := runner.Job(c, s.web, "j").Start(s.Context(), runner.Shell("true"))
		_, err := c.Download(s.Context(), s.web, runner.Download{Remote: "/tmp/y", Writer: io.Discard})
		all := s.fleet.Operations()
		wantSame(s, "errors", errors.Join(uploadErr, jobErr) == nil && err != nil && all[3].Err != nil, true)
		wantSame(s, "operations", fmt.Sprint(all), "[web: upload /tmp/x web: run true web: job start j web: download /tmp/y]")
	})
}

func TestPrefixedLinesDoNotDependOnHowOutputIsCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lines := rapid.SliceOf(rapid.StringOf(rapid.RuneFrom([]rune("ab é\x1b\t")))).Draw(t, "lines")
		text := strings.Join(lines, "\r\n")
		var got, want strings.Builder
		for line := range strings.Lines(runner.Printable(text)) {
			want.WriteString("web\\n: " + strings.TrimSuffix(line, "\n") + "\n")
		}
		w := runner.NewPrefixer(&got).Writer("web\n")
		for piece := range slices.Chunk([]byte(text), rapid.IntRange(1, 9).Draw(t, "size")) {
			_, _ = w.Write(piece)
		}
		if err := w.Close(); err != nil || got.String() != want.String() {
			t.Errorf("got %q, %v; want %q", &got, err, &want)
		}
	})
}

func TestPrefixedLinesOfManyHostsStayWhole(t *testing.T) {
	var out strings.Builder
	prefixer := runner.NewPrefixer(&out)
	var hosts sync.WaitGroup
	for _, name := range []string{"a", "b", "c"} {
		hosts.Go(func() {
			w := prefixer.Writer(name)
			for range 3 << 20 / 1000 { // one line of 3 MiB
				_, _ = io.WriteString(w, strings.Repeat(name, 1000))
			}
			_ = w.Close()
		})
	}
	hosts.Wait()
	total := 0
	for line := range strings.Lines(out.String()) {
		name, text, _ := strings.Cut(strings.TrimSpace(line), ": ")
		if total += len(text); strings.Trim(text, name) != "" || len(text) > 1<<20+2 {
			t.Fatalf("a line of %s has %d bytes, or another's", name, len(text))
		}
	}
	wantSame(t, "bytes", total, 3*(3<<20/1000)*1000)
}

func TestAForwardedConnectionLastsThroughAShutdown(t *testing.T) {
	inScene(t, func(s scene) {
		c := s.client()
		s.fleet.On("*", "tail", mem.Hang())
		s.fleet.Serve("*", "tcp", "db:1", echo)
		local, err := runner.Listen(s.Context(), s.client(), inventory.Host{Name: "here"}, "unix", "/s")
		wantSame(s, "error", err, nil)
		forwarded := make(chan error)
		go func() { forwarded <- runner.Forward(s.Context(), c, s.web, local, "tcp", "db:1") }()
		early, err := s.fleet.Connect("here", "unix", "/s")
		wantSame(s, "error", err, nil)
		wantEcho(s.T, early)

		tail := s.begin(s.Context(), c, s.web, runner.Shell("tail"))
		ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
		defer cancel()
		go func() { _ = c.Shutdown(ctx) }()
		synctest.Wait()
		late, err := s.fleet.Connect("here", "unix", "/s")
		wantSame(s, "error", err, nil)
		_, err = late.Read(make([]byte, 1))
		wantSame(s, "the late connection is closed", err != nil, true)
		synctest.Wait()
		wantEcho(s.T, early)
		wantSame(s, "the forward ends with the client", errors.Is(<-forwarded, runner.ErrClosed), true)
		tail()
	})
}
