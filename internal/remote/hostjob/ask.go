package hostjob

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/inhaul/inhaul/transport"
)

const (
	// DefaultLimit is a job's total limit, unless one is given.
	DefaultLimit = 24 * time.Hour
	// RebootCommand reboots a host. Many logins have no sbin on their PATH.
	RebootCommand = `PATH=$PATH:/usr/sbin:/sbin; shutdown -r now || reboot`

	defaultMaxLog = 64 << 20
	largestMaxLog = 1 << 50
)

// The causes of the errors that every keeper of jobs gives.
var (
	ErrOtherCommand  = errors.New("the id belongs to a job with another command, directory, environment or input")
	ErrOtherInstance = errors.New("the job was removed, and another has taken its id")
	ErrRunning       = errors.New("the job is running; stop it first")
	ErrOwnMachine    = errors.New("the host is this machine, which cannot wait for its own reboot")
)

// The reasons for which a job is lost.
const (
	Rebooted      = "the host rebooted while the job ran"
	wrapperKilled = "the job's wrapper was killed, or could not record the outcome"
)

// Ask carries out req on conn, in conn's own way if it has one. It calls heard
// whenever the host shows that it is getting on.
func Ask(ctx context.Context, conn transport.Conn, req transport.JobRequest, heard func()) (transport.JobReply, error) {
	if err := req.Validate(); err != nil {
		return transport.JobReply{}, &transport.Error{Kind: transport.ErrConfig, Effect: transport.NotStarted, Err: err}
	}
	req.Limits = req.Limits.Or(transport.Limits{})
	if req.Verb == transport.JobStart {
		req.Command.Limits = req.Command.Limits.Or(transport.Limits{Command: DefaultLimit})
		req.MaxLog = (min(cmp.Or(req.MaxLog, defaultMaxLog), largestMaxLog) + 1023) &^ 1023
	}
	ctx = context.WithValue(ctx, heardKey{}, heard)
	if keeper, ok := conn.(transport.JobKeeper); ok {
		return keeper.Job(ctx, req)
	}
	return Host{Run: conn.Run}.Job(ctx, req)
}

type heardKey struct{}

// Heard tells the caller of [Ask] that the host is getting on.
func Heard(ctx context.Context) {
	if heard, _ := ctx.Value(heardKey{}).(func()); heard != nil {
		heard()
	}
}

// Conflict returns the error for a request that the state of a job rules out.
func Conflict(cause error) error {
	return &transport.Error{Kind: transport.ErrConflict, Phase: transport.PhaseCommand, Effect: transport.NotStarted, Err: cause}
}

// Digest tells the work that req starts from any other. Records hold it, so it
// cannot change without their version. Limits are no part of the work.
func Digest(req transport.JobRequest) string {
	h := sha256.New()
	add := func(tag, text string) { fmt.Fprintf(h, "%s %d %s\n", tag, len(text), text) }
	cmd := req.Command
	add("id", req.ID)
	add("shell", cmd.Shell)
	for _, arg := range cmd.Args {
		add("arg", arg)
	}
	add("dir", cmd.Dir)
	for _, name := range slices.Sorted(maps.Keys(cmd.Env)) {
		add("env", name+"="+cmd.Env[name])
	}
	add("stdin", string(req.Stdin))
	if cmd.MergeStderr {
		add("stderr", "merged")
	}
	return hex.EncodeToString(h.Sum(nil))
}

// Prunable reports whether st is of a job that ended at least age before now.
func Prunable(st transport.JobStatus, age time.Duration, now time.Time) bool {
	return st.State.Ended() && max(now.Sub(cmp.Or(st.Ended, st.Started)), 0) >= age
}

// OwnBootID returns this machine's boot id, or nothing where that is not in /proc.
func OwnBootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}
