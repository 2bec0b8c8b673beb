package hostjob

import (
	"bytes"
	_ "embed"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/remote/diagnose"
	"github.com/inhaul/inhaul/internal/remote/shell"
	"github.com/inhaul/inhaul/internal/remote/supervisor"
	"github.com/inhaul/inhaul/transport"
)

var (
	//go:embed sh/common.sh
	commonScript string
	//go:embed sh/records.sh
	recordsScript string
	//go:embed sh/start.sh
	startScript string
	//go:embed sh/read.sh
	readScript string
	//go:embed sh/end.sh
	endScript string
	//go:embed sh/wrapper.sh
	wrapperScript string
)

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

func program(scripts ...string) string { return shell.Script(strings.Join(scripts, "\n")) + "\n" }

// command returns the command that sets variables, loads scripts and runs main.
func command(req transport.JobRequest, nonce, variables, main string, scripts ...string) transport.Command {
	return transport.Command{
		Shell: assign("dir", req.Dir, "id", req.ID, "expected", req.Instance, "nonce", nonce) + variables +
			program(commonScript, recordsScript) + program(scripts...) + main + "\necho done",
		BecomeUser: req.BecomeUser, Limits: req.Limits, KeepSession: req.KeepSession,
	}
}

const withJob = "locate; open_records && open_job && "

// commandFor returns the command that carries out req, or for prune its first half.
func commandFor(req transport.JobRequest, nonce string) transport.Command {
	switch req.Verb {
	case transport.JobStart:
		return startCommand(req, nonce)
	case transport.JobRead:
		return command(req, nonce, readSettings(req), withJob+"read_job", readScript)
	case transport.JobStop:
		return command(req, nonce, "", withJob+"stop_job", supervisor.TreeScript(), endScript)
	case transport.JobRemove:
		return command(req, nonce, "", withJob+"{ same_job; remove_job; }", supervisor.TreeScript(), endScript)
	case transport.JobBoot:
		return command(req, nonce, "", `echo "boot $boot"`)
	default:
		return command(req, nonce, "", "locate; open_records && list")
	}
}

func pruneCommand(req transport.JobRequest, nonce string, jobs []transport.JobStatus) transport.Command {
	words := []string{"prune"}
	for _, st := range jobs {
		words = append(words, st.Instance, st.ID)
	}
	return command(req, nonce, "", "locate; open_records && "+shell.Join(words), supervisor.TreeScript(), endScript)
}

func readSettings(req transport.JobRequest) string {
	number := func(n int64) string { return strconv.FormatInt(n, 10) }
	from := func(w io.Writer, offset int64) string {
		if w == nil {
			return ""
		}
		return number(offset)
	}
	return assign("hold", number(int64(min(req.Hold, 24*time.Hour)/(100*time.Millisecond))),
		"from_out", from(req.Stdout, req.From.Stdout), "until_out", number(req.Until.Stdout),
		"from_err", from(req.Stderr, req.From.Stderr), "until_err", number(req.Until.Stderr))
}

// startCommand returns the launcher. The nonce becomes the job's instance.
func startCommand(req transport.JobRequest, nonce string) transport.Command {
	workdir := req.Command.Dir
	if workdir != "" && workdir[0] != '/' {
		workdir = "./" + workdir // neither an option nor a matter for CDPATH
	}
	cmd := command(req, nonce, assign("workdir", workdir), "locate; start_job", startScript)
	cmd.Env = transport.Env{"inhaul_wrapper": wrapperSettings(req, nonce) +
		program(commonScript, supervisor.TreeScript(), diagnose.Script(), wrapperScript)}
	return cmd
}

// payload returns the launcher's stdin: a line with the job's command, a line with
// the words to keep out of its diagnosis, longest first, and its input.
func payload(req transport.JobRequest, instance string) io.Reader {
	var lines strings.Builder
	lines.WriteString(supervisor.Payload(req.Command, "INHAUL_JOB_"+instance) + "\n")
	for _, value := range slices.SortedFunc(maps.Values(req.Command.Env), func(a, b string) int { return len(b) - len(a) }) {
		if len(value) >= shortestSecret && len(value) < diagnose.MaxFact {
			lines.WriteString(" " + supervisor.Word(value))
		}
	}
	return io.MultiReader(strings.NewReader(lines.String()+"\n"), bytes.NewReader(req.Stdin))
}

func wrapperSettings(req transport.JobRequest, instance string) string {
	l := req.Command.Limits
	var total, tick, ticks string
	if l.Command <= longestTimer {
		total = seconds(l.Command)
	}
	if l.Idle <= longestTimer {
		// The host looks at the logs some ten times within the idle limit.
		every := min(max(l.Idle/10, 50*time.Millisecond), 10*time.Second).Truncate(time.Millisecond)
		tick, ticks = seconds(every), strconv.FormatInt(int64((l.Idle+every-1)/every), 10)
	}
	return assign("instance", instance, "digest", Digest(req), "input", strconv.Itoa(len(req.Stdin)),
		"blocks", strconv.FormatInt(req.MaxLog/512, 10), "grace", seconds(l.Grace),
		"total", total, "total_text", l.Command.String(), "tick", tick, "ticks", ticks, "idle_text", l.Idle.String())
}

// seconds returns d for sleep, without a fraction if it needs none.
func seconds(d time.Duration) string {
	return strings.TrimSuffix(fmt.Sprintf("%.3f", d.Seconds()), ".000")
}
