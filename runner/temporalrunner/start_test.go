package temporalrunner

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/watchdog"
)

func zonedInventory(t *testing.T) *inventory.Inventory {
	var b inventory.Builder
	b.AddHost(inventory.Host{Name: "web1"}, map[string]any{"dc": "ams", "key": inventory.NewSecret("hunter2"), "typo": "{{ nothing }}"}, "web", "eu")
	b.AddHost(inventory.Host{Name: "web2"}, map[string]any{"dc": 7}, "web", "us")
	b.AddHost(inventory.Host{Name: "db1"}, nil, "db")
	return must(b.Build())(t)
}

func TestBadRequestsAreRefused(t *testing.T) {
	inv := zonedInventory(t)
	for says, spoil := range map[string]func(*Request){
		`no host or group "web9"`:           func(r *Request) { r.Pattern = "web1,web9" },
		`no host or group`:                  func(r *Request) { r.Pattern = "all,!dbb" },
		`"web,&db" selects no host`:         func(r *Request) { r.Pattern = "web,&db" },
		`Pattern is empty`:                  func(r *Request) { r.Pattern = " " },
		`Inventory is nil`:                  func(r *Request) { r.Inventory = nil },
		`only one of`:                       func(r *Request) { r.ZoneVar, r.ZoneGroups = "dc", []string{"eu"} },
		`no group "asia"`:                   func(r *Request) { r.ZoneGroups = []string{"asia"} },
		`web1: it is in both eu and web`:    func(r *Request) { r.ZoneGroups = []string{"web", "eu"} },
		`has the variable "cd"`:             func(r *Request) { r.ZoneVar = "cd" },
		`key is a secret`:                   func(r *Request) { r.ZoneVar = "key" },
		`the zone of web1`:                  func(r *Request) { r.ZoneVar = "typo" },
		`control character`:                 func(r *Request) { r.ID = "a\nb" },
		`the identity "a\nb" has a control`: func(r *Request) { r.Work.Identity = "a\nb" },
		`name host variables`:               func(r *Request) { r.Work.Command.Env = transport.Env{"KEY": "hunter2"} },
		`cannot have Stdin`:                 func(r *Request) { r.Work.Command.Stdin = strings.NewReader("") },
		`cannot have PTY`:                   func(r *Request) { r.Work.Command.PTY = true },
		`command is too large for Temporal`: func(r *Request) { r.Work.Command.Shell = strings.Repeat("x", 40<<10) },
		`command is not UTF-8`:              func(r *Request) { r.Work.Command = runner.Exec("rm", "\xff") },
		`environment name "A-B"`:            func(r *Request) { r.Work.EnvVars = map[string]string{"A-B": "dc"} },
		`Concurrency is negative`:           func(r *Request) { r.Work.Concurrency = -1 },
		`MaxFailures is negative`:           func(r *Request) { r.Work.MaxFailures = new(-1) },
		`at least one host`:                 func(r *Request) { r.Work.Waves = []runner.WaveSize{{}} },
		`Work.Timeout`:                      func(r *Request) { r.Work.Timeout = watchdog.Never },
		`Work.LaunchTimeout`:                func(r *Request) { r.Work.LaunchTimeout = -time.Second },
		`Work.WorkerLostAfter`:              func(r *Request) { r.Work.WorkerLostAfter = 30 },
		`client is nil`:                     func(*Request) {},
	} {
		req := Request{Inventory: inv, Pattern: "all", Work: Work{Command: runner.Shell("true")}}
		spoil(&req)
		_, err := Start(t.Context(), nil, req)
		if !errors.Is(err, transport.ErrConfig) || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want a refusal that says %s", err, says)
		}
	}
}

func TestRequestTooLargeForTemporalIsRefused(t *testing.T) {
	list := func(n int, name func(int) string) (names []string) {
		for i := range n {
			names = append(names, name(i))
		}
		return names
	}
	numbered := func(i int) string { return fmt.Sprint("web", i) }
	for says, c := range map[string]struct{ names, zones []string }{
		"100001 hosts":        {make([]string, maxHosts+1), make([]string, maxHosts+1)},
		"over 100 zones":      {list(101, numbered), list(101, numbered)},
		"KiB when compressed": {list(7000, func(int) string { return strings.Join(list(8, func(int) string { return rand.Text() }), "") }), make([]string, 7000)},
	} {
		targets := make([]target, len(c.names))
		for i := range targets {
			targets[i] = target{name: c.names[i], zone: c.zones[i]}
		}
		_, err := newPlan(Work{Command: runner.Shell("true")}, targets)
		if err == nil || !strings.Contains(err.Error(), "too large for Temporal") || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want a refusal that says %s", err, says)
		}
	}
}

func TestZonesComeFromAVariableOrFromGroups(t *testing.T) {
	for want, req := range map[string]Request{
		"db1=inhaul web1=inhaul-ams web2=inhaul-7": {ZoneVar: "dc"},
		"db1=inhaul web1=inhaul-eu web2=inhaul-us": {ZoneGroups: []string{"eu", "us"}},
		"db1=inhaul web1=inhaul web2=inhaul":       {},
	} {
		req.Inventory, req.Pattern, req.Work.Command = zonedInventory(t), "all", runner.Shell("true")
		table := must(unpack(state{Plan: must(req.plan())(t)}))(t)
		var got []string
		for i, name := range table.names {
			got = append(got, name+"="+TaskQueue(table.Plan.Zones[table.zoneOf[i]]))
		}
		if slices.Sort(got); strings.Join(got, " ") != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestBadConfigsAreRefused(t *testing.T) {
	w, r, inv := struct{ worker.Registry }{}, struct{ runner.Runner }{}, zonedInventory(t)
	resolve := func(context.Context, string) (inventory.Host, error) { return inventory.Host{}, nil }
	for i, err := range []error{
		Register(nil, Config{Runner: r, Inventory: inv}),
		Register(w, Config{Inventory: inv}),
		Register(w, Config{Runner: r}),
		Register(w, Config{Runner: r, Inventory: inv, Resolve: resolve}),
	} {
		if !errors.Is(err, transport.ErrConfig) {
			t.Errorf("case %d gave %v", i, err)
		}
	}
}

func TestRunThatNoWorkerTakesUpNeverBegins(t *testing.T) {
	s := newMemSite(t, sharedServer(t), 1, 0)
	s.fleet.On("*", "work")
	req := s.request(Work{Command: runner.Shell("work"), LaunchTimeout: time.Second})
	req.ID = s.eu
	_, err := Start(s.ctx, s.client, req)
	if e := transport.ErrorOf(err); e == nil || e.Kind != transport.ErrTimeout || e.Effect != transport.NotStarted || !strings.Contains(e.Error(), "no worker on the task queue "+TaskQueue(s.eu)) {
		t.Errorf("Start gave %v", err)
	}
	h := Attach(s.client, req.ID)
	short, cancel := context.WithTimeout(s.ctx, 100*time.Millisecond)
	defer cancel()
	if _, err := h.Wait(short); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Wait gave %v", err)
	}

	s.serve(s.eu)
	wantFailure(t, s.results(h)["eu0"], transport.ErrCanceled, transport.NotStarted, "the run was canceled")
	if _, err := Start(s.ctx, s.client, req); !errors.Is(err, transport.ErrConflict) {
		t.Errorf("starting it again gave %v", err)
	}
	s.wantStartedOnce(0)
	if err := Attach(s.client, "nothing").Cancel(s.ctx); err == nil {
		t.Error("a run that never was could be canceled")
	}
}

// A lateClient has a history in which the first workflow task completes at a given time.
type lateClient struct {
	client.Client
	completes time.Time
}

func (c lateClient) GetWorkflowHistory(context.Context, string, string, bool, enums.HistoryEventFilterType) client.HistoryEventIterator {
	return c
}

func (c lateClient) HasNext() bool { return !time.Now().Before(c.completes) }

func (lateClient) Next() (*history.HistoryEvent, error) {
	return &history.HistoryEvent{EventType: enums.EVENT_TYPE_WORKFLOW_TASK_COMPLETED}, nil
}

// A lossyClient is a lateClient whose first task was handed to a worker at once.
type lossyClient struct {
	lateClient
	listed bool
}

func (c lossyClient) GetWorkflowHistory(context.Context, string, string, bool, enums.HistoryEventFilterType) client.HistoryEventIterator {
	return &c
}

func (c *lossyClient) HasNext() bool { return !c.listed || c.lateClient.HasNext() }

func (c *lossyClient) Next() (*history.HistoryEvent, error) {
	if c.listed {
		return c.lateClient.Next()
	}
	c.listed = true
	return &history.HistoryEvent{EventType: enums.EVENT_TYPE_WORKFLOW_TASK_STARTED}, nil
}

func TestFirstTaskThatWasLostOnItsWayIsAwaited(t *testing.T) {
	for after, want := range map[time.Duration]bool{taskTimeout + time.Second: true, time.Hour: false} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			c := lossyClient{lateClient: lateClient{completes: began.Add(after)}}
			got := Attach(c, "run").awaitFirstTask(t.Context(), time.Second)
			if took := time.Since(began); got != want || took > 31*time.Second {
				t.Errorf("with the task done after %v, awaitFirstTask gave %v after %v", after, got, took)
			}
		})
	}
}

func TestWorkerThatComesJustInTimeIsSeen(t *testing.T) {
	const limit = 3 * time.Second
	for after, want := range map[time.Duration]bool{limit - time.Millisecond: true, limit + time.Millisecond: false} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			got := Attach(lateClient{completes: began.Add(after)}, "run").awaitFirstTask(t.Context(), limit)
			if took := time.Since(began); got != want || took != limit {
				t.Errorf("with a worker after %v, awaitFirstTask gave %v after %v", after, got, took)
			}
		})
	}
}
