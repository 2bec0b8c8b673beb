package transporttest

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inhaul/inhaul/transport"
)

func jobCases() []testCase {
	return []testCase{
		{"JobOutput", jobOutput},
		{"JobInput", jobInput},
		{"JobStartsOnce", jobStartsOnce},
		{"JobOutlivesItsCaller", jobOutlivesItsCaller},
		{"JobLimits", jobLimits},
		{"JobLogLimit", jobLogLimit},
		{"JobRecords", jobRecords},
	}
}

func jobOutput(c *check) {
	s, direct := c.newShelf(), c.run(c.dial(), probe("bytes"))
	s.launch("bytes", probe("bytes"))
	st, stdout, stderr := s.finish("bytes")
	s.is(st, transport.JobExited, transport.Exited, 0)
	direct.printed(stdout, stderr)
	if st.Started.IsZero() || st.Ended.Before(st.Started) || st.Truncated || st.LogFailed {
		c.errorf("the status is %+v", st)
	}

	var out, errs strings.Builder
	s.ask(transport.JobRequest{
		Verb: transport.JobRead, ID: "bytes", Stdout: &out, Stderr: &errs,
		From: transport.JobOffset{Stdout: 10, Stderr: 250}, Until: transport.JobOffset{Stdout: 20},
	})
	c.same("a part of stdout", out.String(), direct.stdout.String()[10:20])
	c.same("the end of stderr", errs.String(), direct.stderr.String()[250:])
}

func jobInput(c *check) {
	awkward := "a 'b' \"c\" $(d) \\ é\n" + c.notText(false) + "\n"
	s, env, pwd := c.newShelf(), probe("env", "TRANSPORTTEST_JOB"), probe("pwd")
	env.Env, pwd.Dir = transport.Env{"TRANSPORTTEST_JOB": awkward}, "/dev"
	s.launch("env", env)
	s.launch("pwd", pwd)
	s.ask(transport.JobRequest{Verb: transport.JobStart, ID: "cat", Command: transport.Command{Args: []string{"cat"}}, Stdin: []byte("\x00" + awkward)})
	for id, want := range map[string]string{"env": awkward + "\n", "pwd": "/dev\n", "cat": "\x00" + awkward} {
		_, stdout, _ := s.finish(id)
		c.same("job "+id+": stdout", stdout, want)
	}
}

func jobStartsOnce(c *check) {
	var (
		s       = c.newShelf()
		start   = transport.JobRequest{Verb: transport.JobStart, ID: "once", Command: probe("exit", "7")}
		racing  sync.WaitGroup
		created atomic.Int32
	)
	for range 3 {
		racing.Go(func() {
			if reply, err := s.try(c.ctx, start); err != nil {
				c.errorf("a racing start: %v", err)
			} else if reply.Status.Created {
				created.Add(1)
			}
		})
	}
	racing.Wait()
	first, _, _ := s.finish("once")
	s.is(first, transport.JobExited, transport.Exited, 7)
	if again := s.ask(start).Status; created.Load() != 1 || again.Created || again.Instance != first.Instance {
		c.errorf("the job was created %d times as %+v, and then found as %+v", created.Load(), first, again)
	}
	start.Command.Env = transport.Env{"TRANSPORTTEST_JOB": "other"}
	s.refused(start, transport.ErrConflict)
}

func jobOutlivesItsCaller(c *check) {
	later, s := c.dial(), c.newShelf()
	s.launch("long", probe("stubborn"))
	pids := s.pids("long")
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	if _, err := s.try(ctx, transport.JobRequest{
		Verb: transport.JobRead, ID: "long", Hold: caseLimit,
		Stdout: writerFunc(func(p []byte) (int, error) { cancel(); return len(p), nil }),
	}); err == nil {
		c.errorf("a read that was canceled has succeeded")
	}
	_ = s.conn.Close()
	s.conn = later

	s.is(s.do(transport.JobRead, "long"), transport.JobRunning, transport.Unknown, -1)
	if left := c.alive(s.conn, pids); len(left) != len(pids) {
		c.errorf("of the job's processes %v, only %v have outlived its caller", pids, left)
	}
	s.refused(transport.JobRequest{Verb: transport.JobRemove, ID: "long"}, transport.ErrConflict)
	if pruned := s.ask(transport.JobRequest{Verb: transport.JobPrune}).Jobs; len(pruned) > 0 {
		c.errorf("a running job was pruned: %+v", pruned)
	}
	begin := time.Now()
	s.is(s.do(transport.JobStop, "long"), transport.JobStopped, transport.Stopped, -1)
	if took := time.Since(begin); took < grace {
		c.errorf("the job was killed after %v, within its grace period", took)
	}
	c.gone(s.conn, pids)
	s.is(s.do(transport.JobStop, "long"), transport.JobStopped, transport.Stopped, -1)
}

func jobLimits(c *check) {
	const limit = time.Second
	s := c.newShelf()
	jobs := map[string]transport.Limits{"total": {Command: limit}, "idle": {Idle: limit}}
	for id, limits := range jobs {
		cmd := probe("hang")
		cmd.Limits = limits
		s.launch(id, cmd)
	}
	for id := range jobs {
		st, pids, _ := s.finish(id)
		s.is(st, transport.JobTimedOut, transport.Stopped, -1)
		if st.Limit != limit || st.Idle != (id == "idle") {
			c.errorf("the %s limit of %v is reported as %+v", id, limit, st)
		}
		c.gone(s.conn, strings.Fields(pids))
	}
}

func jobLogLimit(c *check) {
	s := c.newShelf()
	s.ask(transport.JobRequest{Verb: transport.JobStart, ID: "flood", Command: probe("flood", "1000000"), MaxLog: 7 << 10})
	st, stdout, stderr := s.finish("flood")
	s.is(st, transport.JobExited, transport.Exited, 0)
	c.same("stdout", stdout, strings.Repeat("stdout\n", 1<<10))
	c.same("stderr", stderr, strings.Repeat("stderr\n", 1<<10))
	if !st.Truncated || st.LogFailed {
		c.errorf("after a flood the status is %+v", st)
	}
}

func jobRecords(c *check) {
	const awkward = `-rf * 'é' "$(x)" \`
	s := c.newShelf()
	s.is(s.do(transport.JobRead, awkward), transport.JobAbsent, transport.Unknown, -1)
	s.launch("z", probe("exit", "0"))
	old := s.launch(awkward, probe("exit", "0"))
	s.finish("z")
	s.finish(awkward)
	c.same("the list", jobIDs(s.ask(transport.JobRequest{Verb: transport.JobList}).Jobs), awkward+"|z")

	s.is(s.do(transport.JobRemove, awkward), transport.JobExited, transport.Exited, 0)
	s.is(s.do(transport.JobRemove, awkward), transport.JobAbsent, transport.Unknown, -1)
	if st := s.launch(awkward, probe("exit", "1")); !st.Created || st.Instance == old.Instance {
		c.errorf("a removed job's id was started as %+v", st)
	}
	s.finish(awkward)
	s.refused(transport.JobRequest{Verb: transport.JobRemove, ID: awkward, Instance: old.Instance}, transport.ErrConflict)

	c.same("the jobs an hour old", jobIDs(s.ask(transport.JobRequest{Verb: transport.JobPrune, Age: time.Hour}).Jobs), "")
	c.same("the pruned jobs", jobIDs(s.ask(transport.JobRequest{Verb: transport.JobPrune}).Jobs), awkward+"|z")
	c.same("the list after pruning", jobIDs(s.ask(transport.JobRequest{Verb: transport.JobList}).Jobs), "")
}
