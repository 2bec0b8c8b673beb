package hostjob

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/transport"
)

func TestMain(m *testing.M) { lab.Main(m) }

// A plainConn is the least that a third party's driver can be: sh -c, and no supervisor.
type plainConn struct {
	transport.Conn
	stdin func(io.Reader) io.Reader
	env   []string // besides this program's
}

func (c plainConn) Run(ctx context.Context, cmd transport.Command) (int, error) {
	sh := exec.CommandContext(ctx, "/bin/sh", "-c", cmd.Shell)
	sh.Env, sh.Stdin, sh.Stdout, sh.Stderr = append(os.Environ(), c.env...), cmd.Stdin, cmd.Stdout, cmd.Stderr
	for name, value := range cmd.Env {
		sh.Env = append(sh.Env, name+"="+value)
	}
	if c.stdin != nil {
		sh.Stdin = c.stdin(cmd.Stdin)
	}
	if err := sh.Run(); sh.ProcessState == nil {
		return 0, err
	}
	return sh.ProcessState.ExitCode(), nil
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func mustAsk(t *testing.T, req transport.JobRequest) transport.JobReply {
	t.Helper()
	reply, err := Ask(t.Context(), plainConn{}, req, nil)
	if err != nil {
		t.Fatalf("%s: %v", req.Verb, err)
	}
	return reply
}

// The sample was written by the first release. It is never to be regenerated.
func TestVersion1RecordsAreStillRead(t *testing.T) {
	if !lab.Isolate(t, lab.Isolation{Unprivileged: true}) {
		return
	}
	dir := t.TempDir()
	if err := errors.Join(os.Chmod(dir, 0o700), os.CopyFS(dir, os.DirFS("testdata/v1"))); err != nil {
		t.Fatal(err)
	}
	got := mustAsk(t, transport.JobRequest{Verb: transport.JobList, Dir: dir}).Jobs
	if len(got) != 3 || got[1].Diagnosis == nil || got[1].Diagnosis.Kind != transport.BlockedOnSleep {
		t.Fatalf("the list is %+v", got)
	}
	at := func(seconds int64) time.Time { return time.Unix(1798202286+seconds, 0) }
	want := []transport.JobStatus{{
		ID: "exited", State: transport.JobExited, Instance: "RP5XKLFRIYF7MQLSMG2U57CJSM", PID: 45, Started: at(0), Ended: at(0),
		ExitCode: 3, Effect: transport.Exited, Size: transport.JobOffset{Stdout: 4, Stderr: 4},
	}, {
		ID: "idle", State: transport.JobTimedOut, Instance: "UWCNT7N6P77AWVUHT7VFMZFTN6", PID: 100, Started: at(1), Ended: at(2),
		ExitCode: -1, Effect: transport.Stopped, Limit: time.Second, Idle: true, Diagnosis: got[1].Diagnosis,
	}, {
		ID: "rebooted", State: transport.JobLost, Instance: "34Z37OHO7IMNQMCM2TAA5QOMQI", PID: 153, Started: at(1),
		ExitCode: -1, Reason: Rebooted, Size: transport.JobOffset{Stdout: 6},
	}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}

	// The command that made a record still finds it.
	cmd := transport.Command{Args: []string{"sh", "-c", "cat; echo $WORD >&2; exit 3"}, Dir: "/", Env: transport.Env{"WORD": "err"}}
	if st := mustAsk(t, transport.JobRequest{Verb: transport.JobStart, ID: "exited", Dir: dir, Command: cmd, Stdin: []byte("out\n")}).Status; !reflect.DeepEqual(st, want[0]) {
		t.Errorf("Start found %+v", st)
	}
	var output strings.Builder
	if mustAsk(t, transport.JobRequest{Verb: transport.JobRead, ID: "exited", Dir: dir, Stdout: &output, Stderr: &output}); output.String() != "out\nerr\n" {
		t.Errorf("the output is %q", output.String())
	}
}

func TestAStartThatIsLateOrCutShortRunsNothing(t *testing.T) {
	if !lab.Isolate(t, lab.Isolation{Unprivileged: true}) {
		return
	}
	work := t.TempDir()
	req := transport.JobRequest{
		Verb: transport.JobStart, ID: "j", Dir: filepath.Join(work, "jobs"),
		Command: transport.Command{Shell: "cat >>runs", Dir: work}, Stdin: []byte("ran\n"),
	}
	cut := plainConn{stdin: func(r io.Reader) io.Reader {
		return io.LimitReader(r, int64(len(readAll(t, payload(req, strings.Repeat("X", 26))))-1))
	}}
	if _, err := Ask(t.Context(), cut, req, nil); !errors.Is(err, transport.ErrLost) || transport.ErrorOf(err).Effect != transport.NotStarted {
		t.Errorf("with its input cut short: %v", err)
	}

	asked, thaw, late := make(chan struct{}), make(chan struct{}), make(chan error)
	frozen := plainConn{stdin: func(r io.Reader) io.Reader {
		var held io.Reader
		return readerFunc(func(p []byte) (int, error) {
			if held == nil {
				held = strings.NewReader(readAll(t, r))
				close(asked)
				<-thaw
			}
			return held.Read(p)
		})
	}}
	go func(req transport.JobRequest) {
		_, err := Ask(t.Context(), frozen, req, nil)
		late <- err
	}(req)
	<-asked
	for _, req.Verb = range []transport.JobVerb{transport.JobStart, transport.JobRead, transport.JobRemove} {
		req.Hold = time.Minute
		mustAsk(t, req)
	}
	close(thaw)
	if err := <-late; err == nil || !strings.Contains(err.Error(), "removed meanwhile") {
		t.Errorf("the late start returned %v", err)
	}
	lab.Local(t).WaitNoProcesses(t)
	runs, _ := os.ReadFile(filepath.Join(work, "runs"))
	if left, _ := os.ReadDir(req.Dir); string(runs) != "ran\n" || len(left) > 0 {
		t.Errorf("the runs are %q, and the records %v", runs, left)
	}
}

func readAll(t *testing.T, r io.Reader) string {
	data, err := io.ReadAll(r)
	if err != nil {
		t.Error(err)
	}
	return string(data)
}

// A funcConn has a function for a host.
type funcConn struct {
	transport.Conn
	run func(transport.Command) (int, error)
}

func (c funcConn) Run(_ context.Context, cmd transport.Command) (int, error) { return c.run(cmd) }

// The cancel keeps the job back, and the launcher finds that out before it is ended itself.
func TestACanceledStartDoesNotBlameTheDisk(t *testing.T) {
	if !lab.Isolate(t, lab.Isolation{Unprivileged: true}) {
		return
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	host := Host{Run: func(launching context.Context, launcher transport.Command) (int, error) {
		cancel()
		<-launching.Done()
		return plainConn{}.Run(t.Context(), launcher)
	}}
	_, err := host.Job(ctx, transport.JobRequest{
		Verb: transport.JobStart, ID: "j", Dir: filepath.Join(t.TempDir(), "jobs"), Command: transport.Command{Shell: "true"},
	})
	if !errors.Is(err, transport.ErrCanceled) || transport.ErrorOf(err).Effect != transport.NotStarted {
		t.Errorf("got %v, want canceled and not started", err)
	}
}

func TestAStartIsInDoubtOnlyOnceItsJobWasSent(t *testing.T) {
	for says, want := range map[string]transport.Effect{"": transport.NotStarted, "send\n": transport.Unknown} {
		conn := funcConn{run: func(cmd transport.Command) (int, error) {
			_, _ = io.WriteString(cmd.Stdout, says)
			return 0, &transport.Error{Kind: transport.ErrLost}
		}}
		_, err := Ask(t.Context(), conn, transport.JobRequest{Verb: transport.JobStart, ID: "j", Command: transport.Command{Shell: "true"}}, nil)
		if e, ok := errors.AsType[*transport.Error](err); !ok || e.Effect != want {
			t.Errorf("after %q the error is %v, want the effect %v", says, err, want)
		}
	}
}

func TestAScriptThatEndsEarlyIsNoAnswer(t *testing.T) {
	for status, want := range map[int]transport.Kind{0: transport.ErrProtocol, 143: transport.ErrLost} {
		conn := funcConn{run: func(transport.Command) (int, error) { return status, nil }}
		reply, err := Ask(t.Context(), conn, transport.JobRequest{Verb: transport.JobRead, ID: "j"}, nil)
		if !errors.Is(err, want) || reply.Status.State != "" {
			t.Errorf("after the status %d: %+v, %v", status, reply, err)
		}
	}
}
