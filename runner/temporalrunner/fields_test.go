package temporalrunner

import (
	"encoding/json"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// wantFields fails unless names are exactly the exported fields of T.
func wantFields[T any](t *testing.T, names ...string) {
	t.Helper()
	var fields []string
	for f := range reflect.TypeFor[T]().Fields() {
		if f.IsExported() {
			fields = append(fields, f.Name)
		}
	}
	slices.Sort(fields)
	if slices.Sort(names); !slices.Equal(fields, names) {
		t.Errorf("%v has the fields\n%v\nand these are decided:\n%v\nA run has to carry a new field, or refuse it.", reflect.TypeFor[T](), fields, names)
	}
}

// throughHistory returns the plan for cmd, as a worker reads it.
func throughHistory(t *testing.T, cmd runner.Command) (plan, error) {
	p, err := newPlan(Work{Command: cmd, EnvVars: map[string]string{"STAGE": "stage"}}, []target{{name: "web1"}})
	var read plan
	lab.Check(t, json.Unmarshal(must(json.Marshal(p))(t), &read))
	return read, err
}

func TestEachFieldOfACommandIsCarriedOrRefused(t *testing.T) {
	var limits runner.Limits
	for _, value := range reflect.ValueOf(&limits).Elem().Fields() {
		value.SetInt(int64(time.Second))
	}
	carried := map[string]struct {
		format int
		cmd    runner.Command
	}{
		"Shell":       {1, runner.Command{Shell: "work"}},
		"Args":        {1, runner.Command{Args: []string{"work", "a b"}}},
		"Dir":         {1, runner.Command{Shell: "work", Dir: "/srv"}},
		"BecomeUser":  {1, runner.Command{Shell: "work", BecomeUser: "app"}},
		"Limits":      {1, runner.Command{Shell: "work", Limits: limits}},
		"Drain":       {2, runner.Command{Shell: "work", Drain: transport.DrainNone}},
		"MergeStderr": {2, runner.Command{Shell: "work", MergeStderr: true}},
		"Cgroup":      {2, runner.Command{Shell: "work", Cgroup: true}},
		"PublicEnv":   {2, runner.Command{Shell: "work", PublicEnv: []string{"STAGE"}}},
	}
	for field, c := range carried {
		p, err := throughHistory(t, c.cmd)
		if got := p.Spec.Command.forRunner(); err != nil || p.Version != c.format || !reflect.DeepEqual(got, c.cmd) {
			t.Errorf("%s: error %v, format %d (want %d), and the worker runs %#v", field, err, p.Version, c.format, got)
		}
	}

	refused := map[string]runner.Command{
		"Env":      {Env: transport.Env{"A": "b"}},
		"Stdin":    {Stdin: strings.NewReader("")},
		"Stdout":   {Stdout: io.Discard},
		"Stderr":   {Stderr: io.Discard},
		"Prompts":  {Prompts: make([]transport.Prompt, 1)},
		"PTY":      {PTY: true},
		"Terminal": {Terminal: transport.Terminal{Type: "vt100"}},
		"Raw":      {Raw: true},
		"OnStart":  {OnStart: func(transport.Control) {}},
	}
	for field, cmd := range refused {
		cmd.Shell = "work"
		if _, err := throughHistory(t, cmd); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("%s: the error is %v, want one that names it", field, err)
		}
	}

	// Every job runs on without its caller, and the worker's runner sets KeepSession.
	needless := []string{"LeaveRunning", "KeepSession"}
	wantFields[runner.Command](t, slices.Concat(slices.Collect(maps.Keys(carried)), slices.Collect(maps.Keys(refused)), needless)...)
}

func TestEachFieldOfAResultComesBack(t *testing.T) {
	sent := runner.Result{ExitCode: 3, Stdout: []byte("out"), Stderr: []byte("err"), Truncated: true, OutputOpen: true, Duration: time.Second}
	s := shardRun{shard: shard{Hosts: []string{"web1"}}}
	var got Result
	lab.Check(t, json.Unmarshal(must(json.Marshal(s.result(0, sent, nil)))(t), &got))

	carried := []string{"ExitCode", "Stdout", "Stderr", "Truncated", "OutputOpen", "Duration"}
	for _, field := range carried {
		if got, want := reflect.ValueOf(got).FieldByName(field).Interface(), reflect.ValueOf(sent).FieldByName(field).Interface(); !reflect.DeepEqual(got, want) {
			t.Errorf("%s is %v, want %v", field, got, want)
		}
	}
	wantFields[runner.Result](t, append(carried, "Signaled")...)
	if _, known := reflect.TypeFor[transport.JobStatus]().FieldByName("Signaled"); known {
		t.Error("a job now says whether a signal ended it, so Result has to carry Signaled")
	}
}

func TestOnlyTheNameAndIdentityOfAHostTravel(t *testing.T) {
	const private = "workers-own"
	secret := inventory.NewSecret(private)
	host := inventory.Host{
		Name: "web1", Identity: "red",
		Connection: inventory.Kubectl, Address: private,
		Exec:   inventory.Exec{Program: private, Args: private, Namespace: private, Context: private, Container: private},
		Become: inventory.Become{Enabled: true, User: private, Method: "sudo", Password: secret, Program: private, Flags: private},
	}.WithVia(inventory.Host{Name: private, Password: secret})
	wantFields[inventory.Host](t, "Name", "Identity", "Connection", "Address", "Port", "User", "KeyFile", "Password", "SSHArgs", "Exec", "Become")

	listing := func(h inventory.Host) *inventory.Inventory {
		var b inventory.Builder
		b.AddHost(h, nil)
		return must(b.Build())(t)
	}
	planFor := func(h inventory.Host) plan {
		return must(Request{Inventory: listing(h), Pattern: "all", Work: Work{Command: runner.Shell("work")}}.plan())(t)
	}
	if got, want := planFor(host), planFor(inventory.Host{Name: "web1", Identity: "red"}); !reflect.DeepEqual(got, want) {
		t.Errorf("the plan is %+v, want %+v", got, want)
	}
	a := activities{Config: Config{Inventory: listing(host)}}
	if got := must(a.resolve(t.Context(), "web1", "red"))(t); got.Bare() != host.Bare() {
		t.Errorf("the worker connects to %#v, want %#v", got, host)
	}
}

func TestEachFieldOfWorkIsDecided(t *testing.T) {
	wantFields[Work](t, "Command", "EnvVars", "Upload", "Identity", "Concurrency", "Waves", "MaxFailures", "LaunchTimeout", "WorkerLostAfter", "Timeout")
}
