package transporttest

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/remote/hostjob"
	"github.com/inhaul/inhaul/transport"
)

// A shelf is a directory of jobs that one case has to itself.
type shelf struct {
	*check
	conn transport.Conn
	dir  string
}

func (c *check) newShelf() *shelf {
	s := &shelf{check: c, conn: c.dial(), dir: "/tmp/transporttest-" + newMark()}
	c.cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), endsBy)
		defer cancel()
		listed, _ := s.try(ctx, transport.JobRequest{Verb: transport.JobList})
		for _, st := range listed.Jobs {
			if !st.State.Ended() {
				_, _ = s.try(ctx, transport.JobRequest{Verb: transport.JobStop, ID: st.ID})
			}
		}
		_, _ = s.conn.Run(ctx, transport.Command{Args: []string{"rm", "-rf", s.dir}}) // a driver with no sh has no directory
	})
	return s
}

// try does the runner's part, as runPatiently does.
func (s *shelf) try(ctx context.Context, req transport.JobRequest) (reply transport.JobReply, err error) {
	req.Dir, req.Limits.Grace, req.KeepSession = s.dir, grace, time.Minute
	req.Command.Limits = req.Command.Limits.Or(transport.Limits{Grace: grace, Command: 2 * caseLimit})
	eventually(slack, func() bool {
		reply, err = hostjob.Ask(ctx, s.conn, req, nil)
		return !errors.Is(err, transport.ErrBusy)
	})
	return reply, err
}

func (s *shelf) ask(req transport.JobRequest) transport.JobReply {
	reply, err := s.try(s.ctx, req)
	if err != nil {
		s.fatalf("job %s %q: %v", req.Verb, req.ID, err)
	}
	return reply
}

func (s *shelf) do(verb transport.JobVerb, id string) transport.JobStatus {
	return s.ask(transport.JobRequest{Verb: verb, ID: id}).Status
}

func (s *shelf) launch(id string, cmd transport.Command) transport.JobStatus {
	return s.ask(transport.JobRequest{Verb: transport.JobStart, ID: id, Command: cmd}).Status
}

func (s *shelf) refused(req transport.JobRequest, kind transport.Kind) {
	_, err := s.try(s.ctx, req)
	s.failure("job "+string(req.Verb)+" "+req.ID, err, kind)
}

// finish waits for the job's end, and returns all of its output.
func (s *shelf) finish(id string) (st transport.JobStatus, stdout, stderr string) {
	var out, errs strings.Builder
	st = s.ask(transport.JobRequest{Verb: transport.JobRead, ID: id, Hold: caseLimit, Stdout: &out, Stderr: &errs}).Status
	if want := (transport.JobOffset{Stdout: int64(out.Len()), Stderr: int64(errs.Len())}); st.Size != want {
		s.errorf("job %s: the size is %+v, but the output has %+v", id, st.Size, want)
	}
	return st, out.String(), errs.String()
}

// pids waits for the first line of a job that prints its process ids.
func (s *shelf) pids(id string) []string {
	var out strings.Builder
	if !eventually(caseLimit/2, func() bool {
		s.ask(transport.JobRequest{Verb: transport.JobRead, ID: id, Stdout: &out, From: transport.JobOffset{Stdout: int64(out.Len())}})
		return strings.Contains(out.String(), "\n")
	}) {
		s.fatalf("job %s has printed only %s", id, clip(out.String()))
	}
	return strings.Fields(out.String())
}

// is ends the case unless st has this state and effect, and exit code.
func (s *shelf) is(st transport.JobStatus, state transport.JobState, effect transport.Effect, code int) {
	if st.State != state || st.Effect != effect || st.ExitCode != code {
		s.fatalf("job %s is %s/%s/%d, want %s/%s/%d: %+v", st.ID, st.State, st.Effect, st.ExitCode, state, effect, code, st)
	}
}

func jobIDs(jobs []transport.JobStatus) string {
	var ids []string
	for _, st := range jobs {
		ids = append(ids, st.ID)
	}
	return strings.Join(ids, "|")
}
