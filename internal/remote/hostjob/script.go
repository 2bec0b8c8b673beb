package hostjob

import (
	"bytes"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/remote/diagnose"
	"github.com/inhaul/inhaul/internal/remote/launch"
	"github.com/inhaul/inhaul/internal/remote/marker"
	"github.com/inhaul/inhaul/internal/remote/shell"
	"github.com/inhaul/inhaul/transport"
)

//go:generate go run ../shell/shrink listScript=sh/common.sh,sh/records.sh startScript=sh/common.sh,sh/records.sh,sh/start.sh readScript=sh/common.sh,sh/records.sh,sh/read.sh endScript=sh/common.sh,sh/records.sh,sh/end.sh wrapperScript=sh/common.sh,sh/wrapper.sh

// longestTimer is the longest limit that is one: it fits any shell's arithmetic.
const longestTimer = 10 * 365 * 24 * time.Hour

// shortestSecret is as in the runner: hiding every "1" would say more than it hid.
const shortestSecret = 4

// assign returns a line of sh that sets variables, given as pairs of name and value.
func assign(pairs ...string) string {
	var b strings.Builder
	for i := 0; i < len(pairs); i += 2 {
		b.WriteString(pairs[i] + "=" + shell.Quote(pairs[i+1]) + " ")
	}
	return b.String() + "\n"
}

// command returns the command that sets variables, loads script and runs main.
func command(req transport.JobRequest, nonce, variables, script, main string) transport.Command {
	return transport.Command{
		Shell: assign("dir", req.Dir, "id", req.ID, "expected", req.Instance, "nonce", nonce) + variables +
			script + "\n" + main + "\necho done",
		BecomeUser: req.BecomeUser, Limits: req.Limits, KeepSession: req.KeepSession,
	}
}

const withJob = "locate_records; open_records && open_job && "

// commandFor returns the command that carries out req, or for prune its first half.
func commandFor(req transport.JobRequest, nonce string) transport.Command {
	switch req.Verb {
	case transport.JobStart:
		return startCommand(req, nonce)
	case transport.JobRead:
		return command(req, nonce, readSettings(req, nonce), readScript, withJob+"read_job")
	case transport.JobStop:
		return command(req, nonce, "", endScript, withJob+"stop_job")
	case transport.JobRemove:
		return command(req, nonce, "", endScript, withJob+"{ require_instance; remove_job; }")
	case transport.JobBoot:
		return command(req, nonce, "", listScript, `echo "boot $boot"`)
	default:
		return command(req, nonce, "", listScript, "locate_records; open_records && list_jobs")
	}
}

func pruneCommand(req transport.JobRequest, nonce string, jobs []transport.JobStatus) transport.Command {
	words := []string{"prune_jobs"}
	for _, st := range jobs {
		words = append(words, st.Instance, st.ID)
	}
	return command(req, nonce, "", endScript, "locate_records; open_records && "+shell.Join(words))
}

func readSettings(req transport.JobRequest, nonce string) string {
	number := func(n int64) string { return strconv.FormatInt(n, 10) }
	from := func(w io.Writer, offset int64) string {
		if w == nil {
			return ""
		}
		return number(offset)
	}
	return marker.Assign(marker.Lead+nonce) + " " + assign("hold", number(int64(min(req.Hold, 24*time.Hour)/(100*time.Millisecond))),
		"from_out", from(req.Stdout, req.From.Stdout), "until_out", number(req.Until.Stdout),
		"from_err", from(req.Stderr, req.From.Stderr), "until_err", number(req.Until.Stderr))
}

// startCommand returns the launcher. The nonce becomes the job's instance.
func startCommand(req transport.JobRequest, nonce string) transport.Command {
	cmd := command(req, nonce, assign("workdir", launch.Dir(req.Command.Dir), "held", strconv.FormatBool(req.Command.Cgroup)), startScript, "locate_records; start_job")
	cmd.Env = transport.Env{"inhaul_wrapper": wrapperSettings(req, nonce) + drainSettings(req.Command) + wrapperScript}
	return cmd
}

// payload returns the launcher's stdin: a line with the job's command, a line with
// the words to keep out of its diagnosis, longest first, and its input.
func payload(req transport.JobRequest, instance string) io.Reader {
	var lines strings.Builder
	lines.WriteString(launch.Payload(req.Command, "INHAUL_JOB_"+instance) + "\n")
	for _, value := range slices.SortedFunc(maps.Values(req.Command.Env), func(a, b string) int { return len(b) - len(a) }) {
		if len(value) >= shortestSecret && len(value) < diagnose.MaxFact {
			lines.WriteString(" " + shell.Word(value))
		}
	}
	return io.MultiReader(strings.NewReader(lines.String()+"\n"), bytes.NewReader(req.Stdin))
}

func wrapperSettings(req transport.JobRequest, instance string) string {
	l := req.Command.Limits
	var total, tick, ticks string
	if l.Command <= longestTimer {
		total = launch.Seconds(l.Command)
	}
	if l.Idle <= longestTimer {
		// The host looks at the logs some ten times within the idle limit.
		every := min(max(l.Idle/10, 50*time.Millisecond), 10*time.Second).Truncate(time.Millisecond)
		tick, ticks = launch.Seconds(every), strconv.FormatInt(int64((l.Idle+every-1)/every), 10)
	}
	return assign("instance", instance, "digest", Digest(req), "input", strconv.Itoa(len(req.Stdin)), "held", strconv.FormatBool(req.Command.Cgroup),
		"blocks", strconv.FormatInt(req.MaxLog/512, 10), "grace", launch.Seconds(l.Grace),
		"total", total, "total_text", l.Command.String(), "tick", tick, "ticks", ticks, "idle_text", l.Idle.String())
}

// drainSettings returns cmd.Drain in the terms of the wrapper's function drain.
func drainSettings(cmd transport.Command) string {
	step, longest, quiet := time.Second, transport.DrainLimit, transport.DrainQuiet
	switch cmd.Drain {
	case transport.DrainFully:
		longest, quiet = longestTimer, longestTimer
	case transport.DrainNone:
		// What the job itself wrote may still be in a relay.
		step, longest, quiet = 100*time.Millisecond, time.Second, 0
	}
	rounds := func(d time.Duration) string { return strconv.FormatInt(int64((d+step-1)/step), 10) }
	return assign("drain_step", launch.Seconds(step), "drain_rounds", rounds(longest), "drain_quiet", rounds(max(step, min(quiet, cmd.Limits.Idle))))
}
