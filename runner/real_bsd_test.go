package runner_test

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"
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

func TestALinkCanBeSetAgainWhereMvRefusesTheSameFile(t *testing.T) {
	t.Parallel()
	const mv = `[[ $1 == -f && $3 == */ && $2 -ef $3${2##*/} ]] && echo "mv: $2 and $3 are identical" >&2 && exit 2; exec /usr/bin/mv "${@/#-fh/%s}"`
	for name, option := range map[string]string{"with mv -h": "-fT", "without": "-fh"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, withTools(map[string]string{"mv": fmt.Sprintf(mv, option)}))
			home := runner.NewFS(t.Context(), s, s.host, "/home/lab")
			for range 2 {
				lab.Check(t, home.Symlink("/tmp", "current"))
			}
			wantSame(t, "another name for the same target is set", home.Symlink("/tmp/.", "current") == nil, option == "-fT")
			wantSame(t, "the link", s.output(t, "readlink current"), map[string]string{"-fT": "/tmp/.", "-fh": "/tmp"}[option])
		})
	}
}

func TestAnUploadedLinkIsReadableWhereTheUmaskAppliesToLinks(t *testing.T) {
	t.Parallel()
	s := newSite(t, withTools(map[string]string{"ln": `umask >/tmp/umask; exec /usr/bin/ln "$@"`}))
	_, err := s.Upload(t.Context(), s.host, runner.Upload{FS: fstest.MapFS{"link": {Mode: fs.ModeSymlink, Data: []byte("target")}}, Remote: "tree"})
	lab.Check(t, err)
	wantSame(t, "the umask of ln", s.output(t, "cat /tmp/umask"), "0022")
}

func TestFactsHaveOpenBSDsAliasAddresses(t *testing.T) {
	t.Parallel()
	o := withTools(map[string]string{
		"uname":    `/usr/bin/uname "$@" | sed s/Linux/OpenBSD/`,
		"ifconfig": `printf 'em0: flags=8843<UP> mtu 1500\n\tinet 192.0.2.1 netmask 0xffffff00\n'; [ $1 != -A ] || printf '\tinet 192.0.2.2 netmask 0xffffffff\n'`,
	})
	o.Hide = []string{"ip"}
	s := newSite(t, o)
	facts, err := runner.GatherFacts(t.Context(), s, s.host)
	lab.Check(t, err)
	wantSame(t, "addresses", len(facts.Addresses), 2)
}
