package sshtransport

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/shelltransport"
)

func open(t testing.TB, c *conn, req shelltransport.Request) shelltransport.Channel {
	t.Helper()
	ch, err := c.openSupervised(within(t, patience), req)
	check(t, err)
	t.Cleanup(func() { ch.Close() })
	return ch
}

func TestOneSessionAtATime(t *testing.T) {
	lab.EachKind(t, lab.Options{Config: []string{"MaxSessions 1"}}, func(t *testing.T, s *lab.Server) {
		link := lab.StartProxy(t, s.Addr())
		c := connect(t, trusting(t, &s.Endpoint, link.Addr()), s.HostAt("web", link.Addr()))
		for range 30 {
			output(t, c, "true")
		}
		for range 3 {
			_, err := c.Run(within(t, patience), transport.Command{Shell: "true", KeepSession: time.Hour})
			check(t, err)
		}
		output(t, c, "true") // the kept session yields

		open(t, c, shelltransport.Request{Line: "cat"})
		_, err := c.Run(within(t, patience), rawCommand("true"))
		if wantError(t, err, "unreachable/session/not-started"); !errors.Is(err, transport.ErrBusy) || c.Err() != nil {
			t.Errorf("got %v, and the connection has %v", err, c.Err())
		}

		ctx, seen := phases(within(t, patience))
		extra, err := c.openSupervised(ctx, shelltransport.Request{Line: "echo room", Extra: true})
		check(t, err)
		if got := string(must(io.ReadAll(extra.Stdout()))); got != "room\n" || link.Stats().Open != 2 || seen() != "" {
			t.Errorf("got %q over %d connections, with phases %q", got, link.Stats().Open, seen())
		}
		extra.Close()
		lab.Eventually(t, "the second connection closes", func() bool { return link.Stats().Open == 1 })

		open(t, c, shelltransport.Request{Line: "cat", Extra: true})
		check(t, c.Close())
		lab.Eventually(t, "both close", func() bool { return link.Stats().Open == 0 })
	})
}

func TestNoSessionsAtAllIsNotBusy(t *testing.T) {
	s := lab.Start(t, lab.Options{Config: []string{"MaxSessions 0"}})
	_, err := connect(t, trusting(t, &s.Endpoint), s.Host("gate")).Run(within(t, patience), rawCommand("true"))
	if wantError(t, err, "protocol/session/not-started", "no sessions"); errors.Is(err, transport.ErrBusy) {
		t.Error("busy")
	}
}

func TestARefusedTerminalStartsNothing(t *testing.T) {
	s := lab.Start(t, lab.Options{Config: []string{"PermitTTY no"}})
	c, cmd := connect(t, trusting(t, &s.Endpoint), s.Host("web")), rawCommand("touch ran")
	cmd.PTY = true
	_, err := c.Run(within(t, patience), cmd)
	wantError(t, err, "protocol/session/not-started", "refused a terminal")
	output(t, c, "test ! -e ran")
}

func TestSetEnvIsSent(t *testing.T) {
	s := lab.Start(t, lab.Options{Config: []string{"AcceptEnv TIER"}})
	host := s.Host("web")
	host.SSHArgs = "-o SetEnv=TIER=a=b"
	if got := output(t, connect(t, trusting(t, &s.Endpoint), host), "echo $TIER"); got != "a=b" {
		t.Errorf("got %q", got)
	}
}

func TestDropbearRunsConcurrentCommandsOnce(t *testing.T) {
	s := lab.Start(t, lab.Options{Kind: lab.Dropbear})
	link := lab.StartProxy(t, s.Addr())
	link.SetRoundTrip(10 * time.Millisecond)
	c := connect(t, trusting(t, &s.Endpoint, link.Addr()), s.HostAt("web", link.Addr()))
	var runs errgroup.Group
	runs.SetLimit(8)
	for i := range 200 {
		runs.Go(func() error {
			_, err := c.Run(within(t, 2*patience), transport.Command{Shell: fmt.Sprintf("echo %d >>ran", i), Raw: i%5 == 0})
			return err
		})
	}
	check(t, runs.Wait())
	if got := output(t, c, "echo $(wc -l <ran) $(sort -u ran | wc -l)"); got != "200 200" {
		t.Errorf("runs and distinct runs: %s", got)
	}
	lab.Eventually(t, "the further connections close", func() bool { return link.Stats().Open == 1 })
}

func TestASilentPrivateConnectionIsLost(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{Kind: lab.Dropbear})
	link, second := lab.StartProxy(t, s.Addr()), lab.StartProxy(t, s.Addr())
	c := connect(t, trusting(t, &s.Endpoint, link.Addr()), s.HostAt("web", link.Addr()))
	open(t, c, shelltransport.Request{Line: "cat"})
	link.Retarget(second.Addr())
	done := start(t.Context(), t, c, lostAfter("sleep 100", 2*time.Second))
	second.Freeze()
	wantError(t, (<-done).err, "lost/command/unknown", "link silent for 2s")
	wantError(t, c.Err(), "lost/session/not-started")
}

func TestALateAnswerIsClosed(t *testing.T) {
	s := lab.Start(t, lab.Options{})
	link := lab.StartProxy(t, s.Addr())
	c := connect(t, trusting(t, &s.Endpoint, link.Addr()), s.HostAt("web", link.Addr()))
	link.Freeze()
	_, err := c.Run(within(t, brief), rawCommand("touch ran"))
	wantError(t, err, "timeout/session/not-started")
	wantError(t, c.Err(), "lost/session/not-started", "unanswered")
	link.Thaw()
	lab.Eventually(t, "it has opened and closed", func() bool { return c.hadSession.Load() && c.sessions.Load() == 0 })
	s.MustRun(t, "test ! -e /home/lab/ran")
}

func TestASecondChannelThatIsNoLongerWantedSparesItsConnection(t *testing.T) {
	s := lab.Start(t, lab.Options{})
	link := lab.StartProxy(t, s.Addr())
	c := connect(t, trusting(t, &s.Endpoint, link.Addr()), s.HostAt("web", link.Addr()))
	link.Freeze()
	ctx, cancel := context.WithCancel(t.Context())
	defer time.AfterFunc(brief, cancel).Stop()
	_, err := c.openSupervised(ctx, shelltransport.Request{Line: "cat", Extra: true})
	wantError(t, err, "canceled/session/not-started")
	link.Thaw()
	_, err = c.Run(within(t, patience), rawCommand("true"))
	check(t, err)
}

func TestChannelCloseFreesCallsOnAFullLink(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{})
	link := lab.StartProxy(t, s.Addr())
	c := connect(t, trusting(t, &s.Endpoint, link.Addr()), s.HostAt("web", link.Addr()))
	check(t, c.wire.Conn.(*net.TCPConn).SetWriteBuffer(4096))
	stuck, neighbour := open(t, c, shelltransport.Request{Line: "cat >/dev/null"}), open(t, c, shelltransport.Request{Line: "cat"})
	link.Freeze()
	freed := make(chan error)
	go func() { _, err := stuck.Write(make([]byte, 64<<20)); freed <- err }()
	go func() { _, err := stuck.(*channel).stdout.Read(make([]byte, 1)); freed <- err }()
	lab.Eventually(t, "the socket is full", func() bool {
		before := c.wire.sent.Load()
		time.Sleep(100 * time.Millisecond)
		return c.wire.sending.Load() > 0 && c.wire.sent.Load() == before
	})
	check(t, stuck.Close())
	for range 2 {
		if err := <-freed; !errors.Is(err, net.ErrClosed) {
			t.Errorf("got %v", err)
		}
	}
	if _, err := stuck.Wait(t.Context()); !errors.Is(err, transport.ErrLost) {
		t.Errorf("status error %v", err)
	}

	link.Thaw()
	must(io.WriteString(neighbour, "unharmed"))
	check(t, neighbour.CloseWrite())
	if got := string(must(io.ReadAll(neighbour.Stdout()))); got != "unharmed" {
		t.Errorf("got %q", got)
	}
}

func TestSupervisedCommandsStream(t *testing.T) {
	lab.EachKind(t, lab.Options{}, func(t *testing.T, s *lab.Server) {
		in := make([]byte, 3<<20)
		rand.Read(in)
		var out bytes.Buffer
		cmd := transport.Command{Shell: "cat; exit 4", Stdin: bytes.NewReader(in), Stdout: &out}
		status, err := connect(t, trusting(t, &s.Endpoint), s.Host("web")).Run(within(t, patience), cmd)
		if status != 4 || err != nil || !bytes.Equal(out.Bytes(), in) {
			t.Errorf("status %d, error %v, %d bytes", status, err, out.Len())
		}
	})
}

func TestTheEndOfAConnectionIsTheCause(t *testing.T) {
	s := lab.Start(t, lab.Options{})
	link := lab.StartProxy(t, s.Addr())
	tr := trusting(t, &s.Endpoint, link.Addr())
	for says, end := range map[string]func(*conn){
		"the server closed the connection": func(*conn) { link.Cut() },
		"reset":                            func(*conn) { link.Reset() },
		"the connection was closed":        func(c *conn) { check(t, errors.Join(c.Close(), c.Close())) },
	} {
		c := connect(t, tr, s.HostAt("web", link.Addr()))
		ch := open(t, c, shelltransport.Request{Line: "cat"})
		done := start(context.Background(), t, c, rawCommand("echo >ran; exec sleep 100"))
		lab.Eventually(t, "nothing is in flight", func() bool { return strings.Contains(s.MustRun(t, "rm -v /home/lab/ran; true"), "removed") })
		end(c)
		_, err := ch.Wait(t.Context())
		wantError(t, err, "lost//unknown", says)
		wantError(t, (<-done).err, "lost/command/unknown", says)
		_, err = c.Run(t.Context(), rawCommand("true"))
		wantError(t, err, "lost/session/not-started", says)
	}
}

func TestHungLoginScriptIsEnded(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{LoginScript: "sleep 600"})
	c := connect(t, trusting(t, &s.Endpoint), s.Host("web"))
	ctx, cancel := context.WithCancel(within(t, patience))
	defer cancel()
	ctx, seen := phases(ctx)
	failed := make(chan error)
	go func() {
		_, err := c.Run(ctx, transport.Command{Shell: "true"})
		failed <- err
	}()
	s.WaitProcess(t, "sleep 600")
	lab.Eventually(t, "the shell is awaited", func() bool { return strings.HasSuffix(seen(), "shell") })
	cancel()
	wantError(t, <-failed, "canceled/shell/not-started")
	check(t, c.Close())
	s.WaitNoProcesses(t)
}
