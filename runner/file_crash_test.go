//go:build linux

package runner_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
)

// crashTrees returns a tree and the one that a mirror with backups replaces it by.
func crashTrees() (old, source fileModel) {
	file := func(seed byte, size int) modelNode { return modelNode{0o644, string(randomContent(seed, size))} }
	dir := modelNode{mode: fs.ModeDir | 0o755}
	old = fileModel{"big": file(1, sftpSize), "d": dir, "gone": file(2, 10), "link": {fs.ModeSymlink, "big"}}
	source = fileModel{"big": file(3, sftpSize), "d": dir, "new": dir, "new/f": file(4, 10), "link": {fs.ModeSymlink, "d"}}
	for i := range byte(6) {
		old[fmt.Sprint("d/", i)], source[fmt.Sprint("d/", i)] = file(10+i, 2000), file(20+i, 3000)
	}
	return old, source
}

func crashUpload(remote string) runner.Upload {
	_, source := crashTrees()
	return runner.Upload{FS: source.asFS(), Remote: remote, Delete: true, Backup: true}
}

// wantOldOrWhole checks what an interrupted mirror left, and reports whether it had changed a file.
func wantOldOrWhole(t *testing.T, when string, got fileModel) (begun bool) {
	t.Helper()
	old, source := crashTrees()
	_, undeleted := got["gone"]
	for _, name := range append(old.paths(), source.paths()...) {
		switch now := got[name]; {
		case now != old[name] && now != source[name]:
			t.Errorf("%s: %s is neither old nor whole: %v, %d bytes", when, name, now.mode, len(now.content))
		case now != source[name] && !undeleted:
			t.Errorf("%s: a file was deleted before %s was in place", when, name)
		case now != old[name] && !now.mode.IsDir():
			begun = true
			if got[name+"~"] != old[name] {
				t.Errorf("%s: %s has gone with no backup", when, name)
			}
		}
	}
	for name := range got {
		if strings.Contains(name, ".inhaul-") {
			t.Errorf("%s: %s is left", when, name)
		}
	}
	return begun
}

const crashVariable = "INHAUL_TEST_CRASH"

// TestCrashingController is the process that TestInterruptedMirror kills.
func TestCrashingController(t *testing.T) {
	var host inventory.Host
	var knownHosts, remote string
	if _, err := fmt.Sscan(os.Getenv(crashVariable), &host.Address, &host.Port, &host.KeyFile, &knownHosts, &remote); err != nil {
		t.Skip("it runs only as a child")
	}
	host.Name, host.User = "web1", lab.User
	if _, err := sshClient(t, knownHosts).Upload(t.Context(), host, crashUpload(remote)); err != nil {
		t.Fatal(err)
	}
}

func TestInterruptedMirrorLeavesEachFileOldOrWhole(t *testing.T) {
	eachFileWay(t, lab.Options{}, func(t *testing.T, s *fileSite) {
		there, here := s.workDir(t)
		prepare := onDisk(there, here, lab.UserUID)
		old, _ := crashTrees()
		knownHosts := s.KnownHosts(t, s.link.Addr())
		// Each way mirrors on a new connection, and is interrupted once n bytes have gone to the host.
		ways := map[string]func(remote string, n int64){
			"the link is cut": func(remote string, n int64) {
				s.link.After(lab.ToServer, n, s.link.Reset)
				client := sshClient(t, knownHosts)
				_, _ = client.Upload(t.Context(), s.host, crashUpload(remote))
				_ = client.Close()
			},
			"the controller is killed": func(remote string, n int64) {
				child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestCrashingController$")
				child.Env = append(os.Environ(), fmt.Sprintln(crashVariable+"="+s.host.Address, s.host.Port, s.host.KeyFile, knownHosts, remote))
				var output bytes.Buffer
				child.Stdout = &output
				started := make(chan struct{})
				s.link.After(lab.ToServer, n, func() { <-started; _ = child.Process.Kill() })
				if err := child.Start(); err != nil {
					t.Fatal(err)
				}
				close(started)
				if exit, ok := errors.AsType[*exec.ExitError](child.Wait()); ok && exit.Exited() {
					t.Fatalf("the controller failed: %s", &output)
				}
			},
		}
		for way, interrupt := range ways {
			remote, read := prepare(t, old)
			before := s.link.Stats().ToServer
			interrupt(remote, 1<<40)
			total, want := s.link.Stats().ToServer-before, read()
			begun := map[bool]int{}
			// The points crowd at the end, where the calls that change files are.
			for short := float64(total - 1000); short > 200; short /= 1.7 {
				remote, read = prepare(t, old)
				interrupt(remote, total-int64(short))
				s.WaitNoProcesses(t)
				when := fmt.Sprintf("%s %d bytes before the end", way, int(short))
				begun[wantOldOrWhole(t, when, read())]++
				s.link.After(lab.ToServer, 1<<40, func() {})
				client := sshClient(t, knownHosts, runner.WithCommandTimeout(time.Minute))
				if _, err := client.Upload(t.Context(), s.host, crashUpload(remote)); errors.Join(err, client.Close()) != nil || !maps.Equal(read(), want) {
					t.Errorf("%s: the next mirror gave %v, and left %q", when, err, read().paths())
				}
			}
			if len(begun) < 2 {
				t.Errorf("%s: the points were all on one side of the commit: %v", way, begun)
			}
		}
	})
}
