package memtransport_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	mem "github.com/inhaul/inhaul/transport/memtransport"
	"github.com/inhaul/inhaul/watchdog"
)

// reach dials host and runs cmd there.
func reach(ctx context.Context, fleet *mem.Fleet, host string, cmd transport.Command) (ending, error) {
	start := time.Now()
	conn, err := fleet.Dial(ctx, inventory.Host{Name: host})
	var got ending
	if err == nil {
		got, err = run(ctx, conn, cmd)
		_ = conn.Close()
	}
	got.Took = time.Since(start)
	return got.with(err), err
}

func TestFaultsAtEveryPhase(t *testing.T) {
	order := []transport.Phase{"dial", "banner", "handshake", "auth", "session", "shell", "become", "command"}
	for i, phase := range order[:7] {
		for name, tt := range map[string]struct {
			fault  mem.Fault
			want   ending
			phases []transport.Phase
		}{
			"hang":  {mem.HangAt(phase), ending{Kind: transport.ErrTimeout, Phase: phase, Effect: transport.NotStarted, Took: time.Minute}, order[:i+1]},
			"fail":  {mem.FailAt(phase, transport.ErrAuth), ending{Kind: transport.ErrAuth, Phase: phase, Effect: transport.NotStarted}, order[:i+1]},
			"delay": {mem.DelayAt(phase, time.Second), ending{Took: time.Second}, order},
		} {
			bubble(t, name+" at "+string(phase), func(t *testing.T, fleet *mem.Fleet) {
				fleet.Inject("db*", tt.fault).Times(1)
				var phases []transport.Phase
				ctx := transport.WithTrace(within(t, time.Minute), &transport.Trace{
					Phase: func(p transport.Phase, _ string) { phases = append(phases, p) },
				})
				cmd := transport.Command{Shell: "true", BecomeUser: "root"}
				if got, err := reach(ctx, fleet, "db1", cmd); got != tt.want || !slices.Equal(phases, tt.phases) {
					t.Errorf("got %+v (%v) after %v, want %+v after %v", got, err, phases, tt.want, tt.phases)
				}
				for _, host := range []string{"db1", "web1"} {
					if got, err := reach(t.Context(), fleet, host, cmd); got != (ending{}) {
						t.Errorf("%s, which the fault should spare: %+v (%v)", host, got, err)
					}
				}
			})
		}
	}
}

func TestBecomeIsEnteredOnlyIfAsked(t *testing.T) {
	bubble(t, "by the host", func(t *testing.T, fleet *mem.Fleet) {
		fleet.Inject("*", mem.FailAt(transport.PhaseBecome, transport.ErrBecome))
		_ = expect(t.Context(), t, dial(t, fleet, "web1"), sh("true"), ending{})
		conn, err := fleet.Dial(t.Context(), inventory.Host{Name: "web1", Become: inventory.Become{Enabled: true}})
		if err != nil {
			t.Fatal(err)
		}
		_ = expect(t.Context(), t, conn, sh("true"), ending{Kind: transport.ErrBecome, Phase: transport.PhaseBecome, Effect: transport.NotStarted})
		_ = expect(t.Context(), t, conn, transport.Command{Shell: "true", Raw: true}, ending{})
	})
}

func TestRules(t *testing.T) {
	bubble(t, "the latest that holds wins", func(t *testing.T, fleet *mem.Fleet) {
		fleet.On("web1", "ls *", mem.Reply("hidden"))
		fleet.On("*", "ls *", mem.Reply("general"))
		special := fleet.On("web2", "ls 'a b'", mem.Reply("special"))
		fleet.On("web*", "*", mem.Reply("twice")).Times(2)
		says := func(host string, want ...string) {
			t.Helper()
			for _, text := range want {
				_ = expect(t.Context(), t, dial(t, fleet, host), transport.Command{Args: []string{"ls", "a b"}}, ending{Stdout: text})
			}
		}
		says("db1", "general")
		says("web1", "twice", "twice", "general")
		says("web2", "twice", "twice", "special")
		special.Remove()
		says("web2", "general")
	})
	bubble(t, "a call that never starts spends no use", func(t *testing.T, fleet *mem.Fleet) {
		fleet.On("*", "x", mem.Exit(9)).Times(1)
		conn := dial(t, fleet, "web1")
		_ = expect(within(t, 0), t, conn, sh("x"), ending{Kind: transport.ErrTimeout, Phase: transport.PhaseSession, Effect: transport.NotStarted})
		_ = expect(t.Context(), t, conn, sh("x"), ending{Status: 9})
	})
	bubble(t, "unscripted", func(t *testing.T, fleet *mem.Fleet) {
		err := expect(t.Context(), t, dial(t, fleet, "web1"), sh("df -h"), ending{Kind: transport.ErrConfig, Phase: command, Effect: transport.NotStarted})
		if !strings.Contains(fmt.Sprint(err), `fleet.On("web1", "df -h"`) {
			t.Errorf("the error does not say what to script: %v", err)
		}
	})
}

func TestBadInput(t *testing.T) {
	bubble(t, "host and command", func(t *testing.T, fleet *mem.Fleet) {
		for host, text := range map[string]string{"": "true", "web1": ""} {
			if got, err := reach(t.Context(), fleet, host, sh(text)); got != (ending{Kind: transport.ErrConfig, Effect: transport.NotStarted}) {
				t.Errorf("%q on %q: %+v (%v)", text, host, got, err)
			}
		}
	})
	for want, misuse := range map[string]func(){
		"Exit(256)": func() { mem.Exit(256) },
		"Times(-1)": func() { mem.New().On("*", "*").Times(-1) },
		`"command"`: func() { mem.HangAt(command) },
	} {
		t.Run(want, func(t *testing.T) {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("the panic is %q, want it to name %s", got, want)
				}
			}()
			misuse()
		})
	}
}

func TestDown(t *testing.T) {
	unreachable := ending{Kind: transport.ErrUnreachable, Phase: transport.PhaseDial, Effect: transport.NotStarted}
	reaches := func(t *testing.T, fleet *mem.Fleet, host string, want ending) {
		t.Helper()
		if got, err := reach(t.Context(), fleet, host, sh("true")); got != want {
			t.Errorf("%s: got %+v (%v), want %+v", host, got, err, want)
		}
	}
	bubble(t, "for a while", func(t *testing.T, fleet *mem.Fleet) {
		fleet.On("*", "work", mem.Hang())
		busy, idle, other := dial(t, fleet, "web1"), dial(t, fleet, "web2"), dial(t, fleet, "db1")
		time.AfterFunc(time.Second, func() { fleet.Down("web*", time.Minute) })
		_ = expect(t.Context(), t, busy, sh("work"), ending{Kind: transport.ErrLost, Phase: command, Took: time.Second})
		if !errors.Is(idle.Err(), transport.ErrLost) || other.Err() != nil {
			t.Errorf("Err is %v on a host that is down, and %v on another", idle.Err(), other.Err())
		}
		sleep(time.Minute - 1)
		reaches(t, fleet, "web1", unreachable)
		sleep(1)
		reaches(t, fleet, "web1", ending{})
		_ = expect(t.Context(), t, idle, sh("true"), ending{Kind: transport.ErrLost, Phase: transport.PhaseSession, Effect: transport.NotStarted})
	})
	bubble(t, "until it is brought back", func(t *testing.T, fleet *mem.Fleet) {
		fleet.Down("*", watchdog.Never)
		fleet.Down("web1", 0)
		reaches(t, fleet, "web1", ending{})
		reaches(t, fleet, "web2", unreachable)
	})
	bubble(t, "during a handshake", func(t *testing.T, fleet *mem.Fleet) {
		fleet.Inject("*", mem.DelayAt(transport.PhaseAuth, 2*time.Second))
		time.AfterFunc(time.Second, func() { fleet.Down("*", time.Minute) })
		reaches(t, fleet, "web1", ending{Kind: transport.ErrUnreachable, Phase: transport.PhaseAuth, Effect: transport.NotStarted, Took: 2 * time.Second})
	})
	bubble(t, "during a hang before the command", func(t *testing.T, fleet *mem.Fleet) {
		fleet.Inject("*", mem.HangAt(transport.PhaseShell))
		time.AfterFunc(time.Second, func() { fleet.Down("*", time.Minute) })
		reaches(t, fleet, "web1", ending{Kind: transport.ErrLost, Phase: transport.PhaseShell, Effect: transport.NotStarted, Took: time.Second})
	})
}

func TestSilenceWhilePooled(t *testing.T) {
	bubble(t, "the next command hangs", func(t *testing.T, fleet *mem.Fleet) {
		conn := dial(t, fleet, "web1")
		fleet.Silence("web*")
		sleep(time.Hour)
		want := ending{Kind: transport.ErrTimeout, Phase: transport.PhaseSession, Effect: transport.NotStarted, Took: time.Second}
		_ = expect(within(t, time.Second), t, conn, sh("true"), want)
		if err := conn.Err(); err != nil {
			t.Errorf("Err is %v before LostAfter", err)
		}
		want.Kind, want.Limit, want.Took = transport.ErrLost, lostAfter, lostAfter
		_ = expect(t.Context(), t, conn, sh("true"), want)
		if conn.Err() == nil {
			t.Error("Err is nil after LostAfter")
		}
		_ = expect(t.Context(), t, dial(t, fleet, "web1"), sh("true"), ending{})
	})
	bubble(t, "Close does not reach the host", func(t *testing.T, fleet *mem.Fleet) {
		fleet.On("*", "work", mem.GoSilent(), mem.Hang())
		conn := dial(t, fleet, "web1")
		time.AfterFunc(time.Second, func() { _ = conn.Close() })
		_ = expect(t.Context(), t, conn, sh("work"), ending{Kind: transport.ErrLost, Phase: command, Took: time.Second})
		expectRunning(t, fleet, 1)
		sleep(lostAfter - time.Second)
		expectRunning(t, fleet, 0)
	})
}

// turnedAway calls try n times at once, and counts those that found the server busy.
func turnedAway(t *testing.T, n int, try func(i int) (ending, error)) int {
	busy := make(chan struct{}, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			if got, err := try(i); errors.Is(err, transport.ErrBusy) && got.Effect == transport.NotStarted {
				busy <- struct{}{}
			} else if err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	return len(busy)
}

func TestServerLimits(t *testing.T) {
	bubble(t, "sessions", func(t *testing.T, fleet *mem.Fleet) {
		fleet.On("*", "work", mem.Sleep(time.Second))
		fleet.LimitSessions("web*", 2)
		conns := []transport.Conn{dial(t, fleet, "web1"), dial(t, fleet, "web1")}
		for range 2 {
			if got := turnedAway(t, 10, func(i int) (ending, error) { return run(t.Context(), conns[i%2], sh("work")) }); got != 6 {
				t.Errorf("%d of 10 commands on two connections were turned away, want 6", got)
			}
		}
	})
	bubble(t, "handshakes", func(t *testing.T, fleet *mem.Fleet) {
		fleet.Inject("*", mem.DelayAt(transport.PhaseHandshake, time.Second))
		fleet.LimitHandshakes("*", 3)
		fleet.SetEndpoint("web*", "gate:22")
		for _, tt := range []struct {
			prefix, endpoint string
			busy             int
		}{{"web", "gate:22", 7}, {"web", "gate:22", 7}, {"db", "db0", 0}} {
			if got, err := transport.Resolver(fleet).Endpoint(t.Context(), inventory.Host{Name: tt.prefix + "0"}); got != tt.endpoint || err != nil {
				t.Errorf("the endpoint is %q, %v; want %q", got, err, tt.endpoint)
			}
			if got := turnedAway(t, 10, func(i int) (ending, error) {
				return reach(t.Context(), fleet, fmt.Sprint(tt.prefix, i), sh("true"))
			}); got != tt.busy {
				t.Errorf("%d of 10 dials to %s* were turned away, want %d", got, tt.prefix, tt.busy)
			}
		}
	})
}
