package hostjob

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/transport"
)

// withPrograms returns a host that has scripts, by their names, ahead of its own programs.
func withPrograms(t *testing.T, scripts map[string]string) plainConn {
	dir, path := t.TempDir(), os.Getenv("PATH")
	for name, script := range scripts {
		lab.Check(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\nPATH='"+path+"'\n"+script), 0o700))
	}
	return plainConn{env: []string{"PATH=" + dir + ":" + path}}
}

func TestAFailedStartSaysTrulyWhetherItsJobRan(t *testing.T) {
	if !lab.Isolate(t, lab.Isolation{Unprivileged: true}) {
		return
	}
	// The launcher is held up as it clears its stage, and another caller removes the job.
	const (
		removeRecord  = `case $2 in .new.*) rm -rf j.job ;; esac; exec rm "$@"`
		replaceRecord = `case $2 in .new.*) sed -i '/^instance /s/ .*/ OTHER/; /^digest /y/0123456789/1234567890/' j.job/claim j.job/outcome ;; esac; exec rm "$@"`
		awaitOutcome  = `case $2 in .new.*) until [ -e j.job/outcome ]; do sleep 0.02; done ;; esac; `
	)
	for name, c := range map[string]struct {
		programs map[string]string
		rival    bool // another start takes the id first
		kind     transport.Kind
		effect   transport.Effect
		says     string
		runs     string
	}{
		"its job ends and is removed": {
			programs: map[string]string{"rm": awaitOutcome + removeRecord},
			kind:     transport.ErrConflict, effect: transport.Unknown, says: "removed as it started", runs: "ran\n",
		},
		"its job is removed, and another takes the id": {
			programs: map[string]string{"rm": awaitOutcome + replaceRecord},
			kind:     transport.ErrConflict, effect: transport.Unknown, says: "removed as it started", runs: "ran\n",
		},
		"its wrapper is killed after the claim, and the job is removed": {
			programs: map[string]string{"rmdir": `kill -KILL $PPID`, "rm": removeRecord},
			kind:     transport.ErrConflict, effect: transport.Unknown, says: "removed as it started",
		},
		"its wrapper is killed after the claim, and another job takes the id": {
			programs: map[string]string{"rmdir": `kill -KILL $PPID`, "rm": replaceRecord},
			kind:     transport.ErrConflict, effect: transport.Unknown, says: "removed as it started",
		},
		"a rival's job ends and is removed": {
			programs: map[string]string{"rm": awaitOutcome + removeRecord}, rival: true,
			kind: transport.ErrFile, effect: transport.NotStarted, says: "removed meanwhile", runs: "ran\n",
		},
		"its input cannot be measured": {
			programs: map[string]string{"wc": "exit 1"},
			kind:     transport.ErrFile, effect: transport.NotStarted, says: "cannot write",
		},
	} {
		t.Run(name, func(t *testing.T) {
			work := t.TempDir()
			req := transport.JobRequest{
				Verb: transport.JobStart, ID: "j", Dir: filepath.Join(work, "jobs"),
				Command: transport.Command{Shell: "cat >>runs", Dir: work}, Stdin: []byte("ran\n"),
			}
			conn := withPrograms(t, c.programs)
			if c.rival {
				startRival := sync.OnceFunc(func() {
					if _, err := Ask(t.Context(), plainConn{}, req, nil); err != nil {
						t.Errorf("the rival: %v", err)
					}
				})
				conn.stdin = func(job io.Reader) io.Reader {
					return readerFunc(func(p []byte) (int, error) {
						defer startRival() // before the first byte is passed on
						return job.Read(p)
					})
				}
			}

			_, err := Ask(t.Context(), conn, req, nil)
			if e := transport.ErrorOf(err); err == nil || e.Kind != c.kind || e.Effect != c.effect || !strings.Contains(e.Error(), c.says) {
				t.Errorf("got %v; want the kind %v, the effect %v and the words %q", err, c.kind, c.effect, c.says)
			}
			lab.Local(t).WaitNoProcesses(t)
			if runs, _ := os.ReadFile(filepath.Join(work, "runs")); string(runs) != c.runs {
				t.Errorf("the runs are %q, want %q", runs, c.runs)
			}
		})
	}
}
