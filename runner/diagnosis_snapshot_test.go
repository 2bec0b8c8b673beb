package runner_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	mem "github.com/inhaul/inhaul/transport/memtransport"
)

// activityOn returns what c is doing on a host, or the zero Activity.
func activityOn(c *runner.Client, host string) runner.Activity {
	for _, a := range c.Snapshot() {
		if a.Host == host {
			return a
		}
	}
	return runner.Activity{}
}

func deadMount() transport.Diagnosis {
	return transport.Diagnosis{
		Kind: transport.BlockedOnMount, Detail: "df (pid 812) is blocked on the nfs mount /mnt", PID: 812, Target: "/mnt",
		Processes: []transport.Process{{PID: 812, Parent: 811, Name: "df", State: "D", Wchan: "rpc_wait_bit_killable", File: "/mnt"}},
	}
}

func TestSnapshotListsWhatIsInFlightOldestFirst(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.On("web", "tail -f 'a log'", mem.Reply("one\n"), mem.Sleep(4*time.Second), mem.Stderr("10%\r\x1b[1m20%\n\n"), mem.Hang())
		s.fleet.Inject("mute", mem.HangAt(transport.PhaseBanner))
		c := s.client()
		s.begin(s.Context(), c, s.web, runner.Exec("tail", "-f", "a log"))
		time.Sleep(7 * time.Second)
		s.begin(s.Context(), c, inventory.Host{Name: "mute"}, runner.Shell(strings.Repeat("é", 500)))
		time.Sleep(3 * time.Second)

		want := []runner.Activity{
			{
				ID: 1, Host: "web", Op: "run", Command: "tail -f 'a log'", Phase: transport.PhaseCommand,
				Age: 10 * time.Second, Quiet: 6 * time.Second, LastLine: `\x1b[1m20%`, Attempt: 1,
			},
			{
				ID: 2, Host: "mute", Op: "run", Command: strings.Repeat("é", 100) + "…", Phase: transport.PhaseBanner,
				Age: 3 * time.Second, Quiet: 3 * time.Second, Attempt: 1,
			},
		}
		if got := c.Snapshot(); !slices.Equal(got, want) {
			s.Errorf("got  %+v\nwant %+v", got, want)
		}
		_ = c.Close()
		if got := c.Snapshot(); len(got) > 0 {
			s.Errorf("after Close: %+v", got)
		}
	})
}

func TestSnapshotSaysWhyAHostIsWaitedFor(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.Down("web", time.Hour)
		c := s.client(runner.WithWaitForHost(10 * time.Minute))
		s.begin(s.Context(), c, s.web, runner.Shell("true"))
		for range 50 {
			time.Sleep(3 * time.Second)
			if a := activityOn(c, "web"); a.Attempt < 2 || a.Phase != transport.PhaseDial || !errors.Is(a.LastError, transport.ErrUnreachable) {
				s.Fatalf("%+v", a)
			}
		}
	})
}

func TestSnapshotFindsTheSlowOneOf5000(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.On("*", "uptime", mem.Sleep(time.Second), mem.Reply("up\n"))
		s.fleet.Inject("web1234", mem.DelayAt(transport.PhaseShell, 10*time.Minute))
		c := s.client(runner.WithStartTimeout(time.Hour))
		hosts := make([]inventory.Host, 5000)
		for i := range hosts {
			hosts[i] = nthHost(i)
		}
		done := 0
		for o := range runner.Each(s.Context(), hosts, func(ctx context.Context, h inventory.Host) (runner.Result, error) {
			return c.Run(ctx, h, runner.Shell("uptime"))
		}) {
			if done++; o.Err != nil {
				s.Fatal(o.Err)
			}
			if done != len(hosts)-1 {
				continue
			}
			if got := c.Snapshot(); len(got) != 1 || got[0].Host != "web1234" || got[0].Phase != transport.PhaseShell || got[0].Age < 50*time.Second {
				s.Errorf("the last to report was %s, and the snapshot is %+v", o.Host.Name, got)
			}
		}
	})
}

type stuckWriter chan struct{}

func (w stuckWriter) Write(p []byte) (int, error) {
	<-w
	return len(p), nil
}

func TestSnapshotListsAnAbandonedWriter(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.On("*", "echo", mem.Reply("hello"))
		c, w := s.client(runner.WithCommandTimeout(time.Minute)), make(stuckWriter)
		_, _ = c.Run(s.Context(), s.web, runner.Command{Shell: "echo", Stdout: w})
		if a := activityOn(c, "web"); !a.Abandoned || !strings.Contains(a.Op, "Stdout writer") || a.Age < time.Minute {
			s.Errorf("%+v", a)
		}
		close(w)
		synctest.Wait()
		if got := c.Snapshot(); len(got) > 0 {
			s.Errorf("once it has returned: %+v", got)
		}
	})
}

// The race detector is the judge: Env is the caller's again once Run has returned.
func TestSnapshotLeavesAFinishedCommandAlone(t *testing.T) {
	c := newClient(t, runner.WithTransport(mem.New()))
	done := make(chan struct{})
	go func() {
		defer close(done)
		env := transport.Env{}
		for i := range 300 {
			env["TOKEN"] = nthHost(i).Name
			if _, err := c.Run(context.Background(), nthHost(0), runner.Command{Shell: "true", Env: env}); err != nil {
				t.Error(err)
			}
		}
	}()
	for {
		select {
		case <-done:
			return
		default:
			c.Snapshot()
		}
	}
}

func TestDiagnoseAScriptedCommand(t *testing.T) {
	inScene(t, func(s scene) {
		want := deadMount()
		s.fleet.On("*", "df", mem.Sleep(time.Second), mem.Diagnosed(want), mem.LeaveSurvivors(812), mem.Hang())
		c := s.client(runner.WithIdleTimeout(2 * time.Minute))
		result := s.begin(s.Context(), c, s.web, runner.Shell("df"))
		if d, err := c.Diagnose(s.Context(), 1); err != nil || d.Kind != transport.BlockedOnOther {
			s.Errorf("before the step: %+v, %v", d, err)
		}
		time.Sleep(time.Minute)
		if d, err := c.Diagnose(s.Context(), 1); err != nil || !reflect.DeepEqual(*d, want) {
			s.Errorf("got %+v, %v", d, err)
		}
		const message = "web: run: no output for 2m0s (WithIdleTimeout); df (pid 812) is blocked on the nfs mount /mnt; 1 process survived KILL"
		if e := wantError(s, result().err, "idle/command/survivors", message); !reflect.DeepEqual(e.Diagnosis, &want) {
			s.Errorf("the error has %+v", e.Diagnosis)
		}

		ctx, cancel := context.WithCancel(s.Context())
		result = s.begin(ctx, c, s.web, runner.Shell("df"))
		time.Sleep(time.Minute)
		cancel()
		if e := wantError(s, result().err, "canceled/command/survivors"); e.Diagnosis != nil {
			s.Errorf("a cancel is no reason to look: %+v", e.Diagnosis)
		}
	})
}

func TestDiagnoseSaysWhyItCannot(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.Inject("mute", mem.HangAt(transport.PhaseBanner))
		s.fleet.On("*", "vanish", mem.GoSilent(), mem.Hang())
		c := s.client()
		s.begin(s.Context(), c, inventory.Host{Name: "mute"}, runner.Shell("hang"))
		s.begin(s.Context(), c, inventory.Host{Name: "switch"}, runner.Command{Shell: "hang", Raw: true})
		s.begin(s.Context(), c, s.web, runner.Shell("vanish"))
		for i, want := range []struct{ outcome, message string }{
			{"conflict//unknown", "diagnose: operation 0 is not in flight"},
			{"conflict/banner/unknown", "mute: diagnose: there is no command to look at in the banner phase of this run"},
			{"conflict/command/unknown", "switch: diagnose: the driver cannot look at this run"},
			{"timeout/command/unknown", "web: diagnose: no answer within 10s"},
		} {
			_, err := c.Diagnose(s.Context(), uint64(i))
			if wantError(s, err, want.outcome); err.Error() != want.message {
				s.Errorf("got %q, want %q", err, want.message)
			}
		}
		ctx, cancel := context.WithCancel(s.Context())
		time.AfterFunc(time.Second, cancel)
		_, err := c.Diagnose(ctx, 3)
		wantError(s, err, "canceled/command/unknown")
	})
}

func TestDebugHandler(t *testing.T) {
	inScene(t, func(s scene) {
		s.fleet.On("*", "df", mem.Reply("<b>a\tb\x07\n"), mem.Diagnosed(deadMount()), mem.Hang())
		c := s.client()
		get := func(method, query, accept string) *httptest.ResponseRecorder {
			w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(s.Context(), method, "/"+query, nil)
			r.Header.Set("Accept", accept)
			runner.DebugHandler(c).ServeHTTP(w, r)
			return w
		}
		wantSame(s, "an empty snapshot", get("GET", "?format=json", "").Body.String(), "[]\n")
		s.begin(s.Context(), c, s.web, runner.Shell("df"))
		time.Sleep(90 * time.Second)

		const (
			text  = "text/plain; charset=utf-8"
			table = "ID  HOST  OP   PHASE    AGE    QUIET  ATTEMPT  LAST\n1   web   run  command  1m30s  1m30s  1        <b>a\\tb\\a\n"
			rows  = `[{"id":1,"host":"web","op":"run","command":"df","phase":"command","age_ms":90000,"quiet_ms":90000,"last_line":"\u003cb\u003ea\\tb\\a","attempt":1}]` + "\n"
		)
		diagnosis, _ := json.Marshal(deadMount())
		for _, tt := range []struct {
			method, query, accept string
			status                int
			kind, body            string
		}{
			{"GET", "", "text/html", http.StatusOK, text, table},
			{"GET", "?format=text", "application/json", http.StatusOK, text, table},
			{"GET", "?format=json", "", http.StatusOK, "application/json", rows},
			{"GET", "", "application/json", http.StatusOK, "application/json", rows},
			{"GET", "?diagnose=1&format=json", "", http.StatusOK, "application/json", string(diagnosis) + "\n"},
			{"GET", "?diagnose=1", "", http.StatusOK, text, "mount: df (pid 812) is blocked on the nfs mount /mnt\n\n" +
				"PID  PARENT  NAME  STATE  WCHAN                  FILE\n812  811     df    D      rpc_wait_bit_killable  /mnt\n"},
			{"GET", "?diagnose=7", "", http.StatusConflict, text, "diagnose: operation 7 is not in flight\n"},
			{"GET", "?diagnose=web", "", http.StatusBadRequest, text, "diagnose takes an operation's ID\n"},
			{"GET", "?format=xml", "", http.StatusBadRequest, text, "format is json or text\n"},
			{"POST", "", "", http.StatusMethodNotAllowed, text, "only GET is allowed\n"},
		} {
			w := get(tt.method, tt.query, tt.accept)
			if w.Code != tt.status || w.Header().Get("Content-Type") != tt.kind || w.Body.String() != tt.body {
				s.Errorf("%s %s: got %d %s\n%s\nwant\n%s", tt.method, tt.query, w.Code, w.Header().Get("Content-Type"), w.Body, tt.body)
			}
		}

		s.fleet.Inject("db", mem.FailAt(transport.PhaseDial, transport.ErrUnreachable))
		s.begin(s.Context(), c, inventory.Host{Name: "db"}, runner.Command{Shell: "df", Limits: runner.Limits{WaitForHost: time.Hour}})
		time.Sleep(time.Minute)
		for _, query := range []string{"", "?format=json"} {
			if body := get("GET", query, "").Body.String(); !strings.Contains(body, "injected unreachable failure") {
				s.Errorf("the last attempt's error is missing from\n%s", body)
			}
		}
	})
}
