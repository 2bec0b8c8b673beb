package runner_test

import (
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// The hosts in this file have stand-ins for tools of the BSDs and macOS, written from their manuals.

func withTools(scripts map[string]string) lab.Options {
	files := map[string]string{}
	for name, text := range scripts {
		files["/usr/local/bin/"+name] = "#!/bin/bash\n" + text + "\n"
	}
	return lab.Options{Files: files}
}

func TestPruningSparesARecentStartWhereFindRoundsDaysUp(t *testing.T) {
	t.Parallel()
	s := newSite(t, withTools(map[string]string{"find": `args=$(printf '%q ' "$@"); eval "exec /usr/bin/find ${args/-mtime +0/-mmin +0}"`}))
	const dir = "/home/lab/jobs"
	job := runner.Job(s, s.host, "j", runner.WithJobDir(dir))
	startJob(t, job, runner.Shell("true"))
	_, err := job.Wait(t.Context())
	lab.Check(t, err)
	records := s.output(t, "dirname $(find "+dir+" -name j.job)")
	s.output(t, "cd "+records+" && mkdir .new.recent .new.stale && touch -d '23 hours ago' .new.recent && touch -d '25 hours ago' .new.stale")
	_, err = runner.PruneJobs(t.Context(), s, s.host, time.Nanosecond, runner.WithJobDir(dir))
	lab.Check(t, err)
	wantSame(t, "left", s.output(t, "cd "+records+" && echo .new.*"), ".new.recent")
}

func TestFlushingPrefersFsyncToASyncThatTakesNoPaths(t *testing.T) {
	t.Parallel()
	s := newSite(t, withTools(map[string]string{
		"sync":  "",
		"fsync": `echo "$*" >>/tmp/flushed; [ ! -e /tmp/bad-disk ] || { echo "fsync: fsync $1: Input/output error" >&2; exit 74; }`,
	}))
	_, err := runner.Job(s, s.host, "j").Run(t.Context(), runner.Shell("true"))
	lab.Check(t, err)
	wantSame(t, "flushed first", s.output(t, "head -n 1 /tmp/flushed; touch /tmp/bad-disk"), "claim reserve .")
	_, err = s.Upload(t.Context(), s.host, runner.Upload{Reader: strings.NewReader("new"), Remote: "file", Sync: true})
	wantError(t, err, "file/transfer/stopped", "nput/output error")
}

func TestAnACLThatWasNotCopiedIsReported(t *testing.T) {
	t.Parallel()
	lsWith := func(mark string) string { return `/usr/bin/ls -ld "${@:2}" | sed 's/ /` + mark + ` /'` }
	const entries = `; [[ $1 != -lde || ! -e acl ]] || echo ' 0: user:other allow read'`
	for name, tools := range map[string]map[string]string{
		"macOS marks extended attributes in its place": {"ls": lsWith("@") + entries, "getfacl": "exit 1", "cp": "exit 64"},
		"FreeBSD reorders its entries": {
			"ls": lsWith("+"), "setfacl": "cat >/dev/null",
			"getfacl": `[[ -e acl && $* == *.inhaul-* ]] && exec printf 'everyone@:w:deny\nowner@:rw:allow\n'; printf 'owner@:rw:allow\neveryone@:w:deny\n'`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, withTools(tools))
			for _, tc := range []struct {
				before string
				notSet transport.Attributes
			}{{"true", 0}, {"touch acl", transport.AttrACL}} {
				s.output(t, "echo old >file; "+tc.before)
				res, err := s.Upload(t.Context(), s.host, runner.Upload{Reader: strings.NewReader("new"), Remote: "file"})
				lab.Check(t, err)
				wantSame(t, "not set after "+tc.before, res.NotSet, tc.notSet)
			}
		})
	}
}
