package temporalrunner

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

func TestEachFieldOfAnUploadIsCarriedOrRefused(t *testing.T) {
	planFor := func(w Work) (plan, error) { return newPlan(w, []target{{name: "web1"}}) }
	up := runner.Upload{
		Local: "site", Remote: "/srv/site", Parents: true, Mode: 0o640 | fs.ModeSetgid, KeepMode: true, Owner: "app", Group: "www",
		ValidateWith: "check %s", Backup: true, FollowLink: true, Sync: true, Delete: true, DeleteAnyway: true, Exclude: []string{"*.log"},
		DryRun: true, Diff: true, BecomeUser: "root", MaxBytes: 1 << 40, Limits: runner.Limits{Stall: time.Second},
	}
	var read plan
	lab.Check(t, json.Unmarshal(must(json.Marshal(must(planFor(Work{Upload: &up}))(t)))(t), &read))
	if got := read.Spec.Upload.forRunner(nil); read.Version != 3 || !reflect.DeepEqual(got, up) {
		t.Errorf("the format is %d, and the worker uploads %#v", read.Version, got)
	}
	decided := []string{"FS", "Reader", "Progress", "Sharing"} // the worker's runner sets Sharing
	for field, value := range reflect.ValueOf(up).Fields() {
		if !value.IsZero() {
			decided = append(decided, field.Name)
		}
	}
	wantFields[runner.Upload](t, decided...)

	for says, spoil := range map[string]func(*Work){
		"FS":           func(w *Work) { w.Upload.FS = fstest.MapFS{} },
		"Reader":       func(w *Work) { w.Upload.Reader = strings.NewReader("") },
		"Progress":     func(w *Work) { w.Upload.Progress = func(transport.Progress) {} },
		"Work.Command": func(w *Work) { w.Command.BecomeUser = "root" },
		"Work.EnvVars": func(w *Work) { w.EnvVars = map[string]string{"A": "a"} },
		`("/srv/a")`:   func(w *Work) { w.Upload.Local = "/srv/a" },
		`("../a")`:     func(w *Work) { w.Upload.Local = "../a" },
		`("")`:         func(w *Work) { w.Upload.Local = "" },
		"too large":    func(w *Work) { w.Upload.Exclude = []string{strings.Repeat("a", maxTextBytes)} },
		"not UTF-8":    func(w *Work) { w.Upload.Remote = "\xff" },
		"has no %s":    func(w *Work) { w.Upload.ValidateWith = "check" },
	} {
		w := Work{Upload: new(up)}
		spoil(&w)
		if _, err := planFor(w); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("the error is %v, want one with %s", err, says)
		}
	}
}

func TestUploadMirrorsTheWorkersFilesAndNoOthers(t *testing.T) {
	s := newRealSite(t, sharedServer(t))
	s.populate(1, 1, func(name string) inventory.Host { return inventory.Host{Name: name} })
	dir := t.TempDir()
	lab.Check(t, os.CopyFS(dir, fstest.MapFS{
		"files/site/app.conf":  {Data: []byte("key=" + token + "\n")},
		"files/site/draft.log": {Data: []byte("draft\n")},
		"files/link":           {Data: []byte("../private"), Mode: fs.ModeSymlink},
		"private":              {Data: []byte("private\n")},
	}))
	s.files = filepath.Join(dir, "files")
	s.worker(s.eu, s.dir)
	s.files = ""
	s.worker(s.us, s.dir)

	server := s.servers[s.eu]
	server.MustRun(t, "cd /home/other && mkdir site && cd site && echo old >app.conf && chmod 600 app.conf && echo stale >stale && echo kept >kept.log")
	state := func() string {
		return server.MustRun(t, "cd /home/other/site && LC_ALL=C && grep '' * && stat -c '%a %U' app.conf")
	}
	before := state()
	var run *Handle
	upload := func(up runner.Upload) Result {
		run = s.start(Work{Upload: &up})
		results := s.results(run)
		wantFailure(t, results["us0"], transport.ErrConfig, transport.NotStarted, "the worker has no Config.Files")
		return results["eu0"]
	}
	wantChanges := func(res Result) {
		t.Helper()
		if wantSuccess(t, res, ""); res.Transfer == nil || !res.Transfer.Changed || res.Repeated || res.Job != "" {
			t.Fatalf("the result is %+v", res)
		}
		got := fmt.Sprint(res.Transfer.Changes.All())
		for _, want := range []string{"app.conf update", "-old\n+key=" + token, "stale delete"} {
			if !strings.Contains(got, want) {
				t.Errorf("the changes are %s, without %q", got, want)
			}
		}
	}
	mirror := runner.Upload{
		Local: "site", Remote: "/home/other/site", BecomeUser: "root", Owner: lab.OtherUser, KeepMode: true, Backup: true,
		ValidateWith: "grep -q key= %s", Delete: true, Exclude: []string{"*.log"}, Diff: true,
	}

	dry, rejected, outside := mirror, mirror, runner.Upload{Local: "link", Remote: "/home/other/site/", BecomeUser: "root"}
	dry.DryRun, rejected.ValidateWith = true, "cat %s; false"
	wantChanges(upload(dry))
	wantFailure(t, upload(outside), transport.ErrFile, transport.NotStarted, "escapes")
	wantFailure(t, upload(rejected), transport.ErrFile, transport.Stopped, token)
	histories := s.histories(run.ID())
	if got := state(); got != before {
		t.Errorf("a dry run and two refused uploads left\n%s", got)
	}

	wantChanges(upload(mirror))
	if got, want := strings.TrimSpace(state()), "app.conf:key="+token+"\napp.conf~:old\nkept.log:kept\nstale~:stale\n600 other"; got != want {
		t.Errorf("the host has\n%s\nwant\n%s", got, want)
	}
	histories = append(histories, s.histories(run.ID())...)
	for _, h := range histories {
		if raw := must(proto.Marshal(h))(t); !bytes.Contains(raw, []byte(mirror.Remote)) || bytes.Contains(raw, []byte(token)) || bytes.Contains(raw, []byte(password)) {
			t.Errorf("the history lacks the path, or holds a secret:\n%q", raw)
		}
	}
	keep(t, "v3-upload", histories[1])
}

// An interruptedRunner writes each upload, and then does not return until it is interrupted.
type interruptedRunner struct {
	runner.Runner
	written chan struct{}
}

func (r interruptedRunner) Upload(ctx context.Context, host inventory.Host, up runner.Upload) (runner.TransferResult, error) {
	res, _ := r.Runner.Upload(ctx, host, up)
	r.written <- struct{}{}
	<-ctx.Done()
	return res, transport.Interrupted(ctx, transport.PhaseTransfer, transport.Unknown)
}

func TestInterruptedUploadIsRepeatedUnlessTheRunIsCanceled(t *testing.T) {
	for name, canceled := range map[string]bool{"worker stopped": false, "run canceled": true} {
		t.Run(name, func(t *testing.T) {
			s := newMemSite(t, sharedServer(t), 0, 2)
			s.serve(s.eu)
			cfg := s.config()
			cfg.Files = fstest.MapFS{"motd": {Data: []byte("hello\n")}}
			first, written := cfg, make(chan struct{}, 2)
			first.Runner = interruptedRunner{s.runner, written}
			stop := s.worker(s.client, s.us, first, nil)
			h := s.start(Work{Upload: &runner.Upload{Local: "motd", Remote: "motd"}, Concurrency: 1})
			s.until("the first host has the file", func() bool { return len(written) > 0 })

			if canceled {
				lab.Check(t, h.Cancel(s.ctx))
				results := s.results(h)
				wantFailure(t, results["us0"], transport.ErrCanceled, transport.Unknown, "the run was canceled")
				wantFailure(t, results["us1"], transport.ErrCanceled, transport.NotStarted, "the run was canceled")
				return
			}
			stop()
			s.worker(s.client, s.us, cfg, nil)
			for host, res := range s.results(h) {
				repeated := host == "us0"
				if wantSuccess(t, res, ""); res.Transfer == nil || res.Repeated != repeated || res.Transfer.Changed == repeated {
					t.Errorf("%s: repeated %v, and the transfer is %+v", host, res.Repeated, res.Transfer)
				}
			}
		})
	}
}
