//go:build linux

package runner_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// inBackground starts cmd, and returns a function that waits for its end.
func inBackground(ctx context.Context, c *runner.Client, host inventory.Host, cmd runner.Command) func() (runner.Result, error) {
	done := make(chan ending, 1)
	go func() {
		res, err := c.Run(ctx, host, cmd)
		done <- ending{res, err}
	}()
	return func() (runner.Result, error) { e := <-done; return e.Result, e.err }
}

func TestDiagnosisWhenALimitFires(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{})
	c := sshClient(t, s.KnownHosts(t))
	for outcome, limits := range map[string]runner.Limits{"idle": {Idle: time.Second}, "timeout": {Command: time.Second}} {
		_, err := c.Run(t.Context(), s.Host("web1"), runner.Command{Shell: "sleep 1000; true", Limits: limits})
		wantError(t, err, outcome+"/command/stopped", "; sleep (pid ", ") is sleeping; command stopped")
	}
	_, err := c.Run(t.Context(), s.Host("web1"), runner.Command{
		Shell:  `cd /tmp; name=$(printf 'a\371\033) T\nb'); cp /bin/sleep "$name"; "./$name" 1000; true`,
		Limits: runner.Limits{Idle: time.Second},
	})
	wantError(t, err, "idle/command/stopped", `; a?\x1b) T?b (pid `, ") is sleeping")
}

func TestDiagnosisDoesNotDisturbTheCommand(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{})
	c, host := sshClient(t, s.KnownHosts(t)), s.Host("web1")
	for range 2 { // the second has the first one's session
		input, typist := io.Pipe()
		wait := inBackground(t.Context(), c, host, runner.Command{
			Shell: `trap 'echo signalled' TERM CONT HUP; printf ready; read -r word; printf '%s' "$word" >&2`, Stdin: input,
		})
		eventually(t, "it is ready", func() bool { return activityOn(c, "web1").LastLine == "ready" })
		var looks sync.WaitGroup
		for range 8 {
			looks.Go(func() {
				if d, err := c.Diagnose(t.Context(), activityOn(c, "web1").ID); err != nil || len(d.Processes) != 1 {
					t.Errorf("got %+v, %v", d, err)
				}
			})
		}
		looks.Wait()
		_, _ = io.WriteString(typist, "done\n")
		_ = typist.Close()
		if res, err := wait(); err != nil || string(res.Stdout) != "ready" || string(res.Stderr) != "done" {
			t.Errorf("got %q, %q, %v", res.Stdout, res.Stderr, err)
		}
	}
}

// The look's first program hangs here, as a read of /proc can.
func TestDiagnosisThatHangsDoesNotHoldUpTheKill(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{Files: map[string]string{"/usr/bin/uname": "#!/bin/sh\nexec sleep 2000\n"}})
	c := sshClient(t, s.KnownHosts(t), runner.WithGrace(time.Second))
	ctx, expire := context.WithCancelCause(t.Context())
	defer expire(nil)
	wait := inBackground(ctx, c, s.Host("web1"), runner.Shell("trap '' TERM; sleep 1000; true"))
	s.WaitProcess(t, "sleep 1000")

	looking, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	looked := make(chan error, 1)
	go func() {
		_, err := c.Diagnose(looking, activityOn(c, "web1").ID)
		looked <- err
	}()
	s.WaitProcess(t, "sleep 2000")
	giveUp(context.DeadlineExceeded)
	wantError(t, <-looked, "timeout/command/unknown")

	expire(context.DeadlineExceeded)
	_, err := wait()
	wantError(t, err, "timeout/command/stopped", "is sleeping") // what was seen before the hang still counts
	lab.Check(t, c.Close())
	s.WaitNoProcesses(t)
}

// The facts arrive after the client has stopped waiting for them, and sent its cancel.
func TestDiagnosisOverASlowLink(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{})
	link := lab.StartProxy(t, s.Addr())
	c := sshClient(t, s.KnownHosts(t, link.Addr()))
	ctx, expire := context.WithCancelCause(t.Context())
	defer expire(nil)
	wait := inBackground(ctx, c, s.HostAt("web1", link.Addr()), runner.Shell("echo started; sleep 1000; true"))
	s.WaitProcess(t, "sleep 1000")
	eventually(t, "it has started", func() bool { return activityOn(c, "web1").LastLine != "" })
	link.SetRoundTrip(1500 * time.Millisecond)
	expire(context.DeadlineExceeded)
	_, err := wait()
	wantError(t, err, "timeout/command/stopped", "is sleeping")
}

func TestDiagnosisOnAHostWithoutProcOrPs(t *testing.T) {
	t.Parallel()
	s := lab.Start(t, lab.Options{HideProc: true})
	c := sshClient(t, s.KnownHosts(t), runner.WithIdleTimeout(time.Second))
	_, err := c.Run(t.Context(), s.Host("web1"), runner.Shell("sleep 1000"))
	if e := wantError(t, err, "idle/command/unknown"); e.Diagnosis != nil {
		t.Errorf("got %+v", e.Diagnosis)
	}
}

func TestSnapshotNamesTheHostWhoseShellHangs(t *testing.T) {
	t.Parallel()
	quick, slow := lab.Start(t, lab.Options{}), lab.Start(t, lab.Options{LoginScript: "sleep 1000"})
	knownHosts := t.TempDir() + "/known_hosts"
	lab.Check(t, os.WriteFile(knownHosts, []byte(quick.KnownHostsLines()+slow.KnownHostsLines()), 0o600))
	c := sshClient(t, knownHosts, runner.WithStartTimeout(2*patience))
	hosts := []inventory.Host{quick.Host("web1"), slow.Host("web2"), quick.Host("web3"), quick.Host("web4")}
	done := 0
	for o := range runner.Each(t.Context(), hosts, func(ctx context.Context, h inventory.Host) (runner.Result, error) {
		return c.Run(ctx, h, runner.Shell("true"))
	}) {
		lab.Check(t, o.Err)
		if done++; done == len(hosts)-1 {
			eventually(t, "the snapshot names web2 alone", func() bool {
				all := c.Snapshot()
				return len(all) == 1 && all[0].Host == "web2" && all[0].Phase == transport.PhaseShell && all[0].Age > 0
			})
			break
		}
	}
}

// A transcript is all that a Client has shown, in every form.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (tr *transcript) Write(p []byte) (int, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.Write(p)
}

func (tr *transcript) show(v any) {
	encoded, _ := json.Marshal(v)
	_, _ = fmt.Fprintf(tr, "%v %+v %#v %s\n", v, v, v, encoded)
	if err, ok := v.(error); ok {
		if e, ok := errors.AsType[*transport.Error](err); ok {
			tr.show(*e)
			tr.show(e.Diagnosis)
			tr.show(e.Err)
		}
	}
}

func TestPlantedPasswordsAreNeverShown(t *testing.T) {
	t.Parallel()
	const planted = "Pl4nted"
	const account, token, answer = planted + "-account", "env's-" + planted, planted + "-answer"
	s := lab.Start(t, lab.Options{Password: account, Sudo: lab.SudoPassword, Files: map[string]string{"/tmp/password": account}})
	var shown transcript
	c := sshClient(t, s.KnownHosts(t), runner.WithQuietAfter(50*time.Millisecond),
		runner.WithHooks(everyHook(func(_ string, e runner.Event) { shown.show(e); shown.show(e.Err) })),
		runner.WithHooks(runner.LogHooks(slog.New(slog.NewJSONHandler(&shown, &slog.HandlerOptions{Level: slog.LevelDebug})))))
	host := s.Host("web1")
	host.KeyFile, host.Password = "", inventory.NewSecret(account)
	host.Become.Enabled, host.Become.Password = true, host.Password

	// This one prints them all, and waits on a FIFO that is named for one.
	const spill = `printf 'Key: '; read -r key; echo "$key $TOKEN $(cat /tmp/password) $1" >&2; `
	cmd := runner.Exec("sh", "-c", spill+`mkfifo "/tmp/$key"; cat "/tmp/$key"`, "sh", token)
	cmd.Env = transport.Env{"TOKEN": token}
	cmd.Prompts = []transport.Prompt{{Pattern: regexp.MustCompile("Key: $"), Secret: inventory.NewSecret(answer)}}
	ctx, expire := context.WithCancelCause(t.Context())
	defer expire(nil)
	wait := inBackground(ctx, c, host, cmd)
	eventually(t, "it is stuck, and has been quiet", func() bool {
		a := activityOn(c, "web1")
		d, _ := c.Diagnose(ctx, a.ID)
		shown.show(a)
		shown.show(d)
		return d != nil && d.Target == "/tmp/<redacted>" && a.Quiet > 100*time.Millisecond
	})
	for _, query := range []string{"", "format=json", "diagnose=1", "diagnose=1&format=json"} {
		w := httptest.NewRecorder()
		runner.DebugHandler(c).ServeHTTP(w, httptest.NewRequestWithContext(ctx, "GET", "/?"+query, nil))
		shown.show(w.Body.String())
	}
	expire(context.DeadlineExceeded)
	res, err := wait()
	if wantError(t, err, "timeout/command/stopped"); strings.Count(string(res.Stderr), planted) != 4 {
		t.Errorf("the command should have printed four secrets: %q", res.Stderr)
	}
	shown.show(err)

	cmd.Args[2] = spill + "exit 3"
	wrongSudo, wrongLogin := host, host
	wrongSudo.Become.Password, wrongLogin.Password = inventory.NewSecret(planted+"-sudo"), inventory.NewSecret(planted+"-login")
	var failures sync.WaitGroup
	for kind, h := range map[transport.Kind]inventory.Host{transport.ErrExit: host, transport.ErrBecome: wrongSudo, transport.ErrAuth: wrongLogin} {
		failures.Go(func() {
			_, err := c.Run(t.Context(), h, cmd)
			if shown.show(err); !errors.Is(err, kind) {
				t.Errorf("got %v, want %v", err, kind)
			}
		})
	}
	failures.Wait()
	lab.Check(t, c.Close())

	for line := range strings.Lines(shown.text.String()) {
		if strings.Contains(line, planted) {
			t.Errorf("a secret is in %s", line)
		}
	}
	if !strings.Contains(shown.text.String(), `"last_line":"<redacted> <redacted> <redacted> <redacted>"`) {
		t.Errorf("the secrets never reached the log, so this proves nothing:\n%s", &shown.text)
	}
}
