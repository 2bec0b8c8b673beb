package main

import (
	_ "embed" // for the script
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

//go:embed fault.sh
var faultScript string

const (
	faultProgram = "/usr/local/bin/fault"
	// wantedDaemon is what a command leaves running on purpose. The benchmark ends
	// it, so that only what outlives it counts as left.
	wantedDaemon = "sleep 601"
)

// A fault is one way to hang.
type fault struct {
	name    string
	cause   cause
	stage   func(*rig) scene
	command string // its name in fault.sh, if the command is all of the fault
}

// A cause is what a message has to say. It asks only for the stage of the work
// that went wrong, in any tool's words.
type cause struct {
	name  string
	words *regexp.Regexp // nil if the right answer is success
}

// A scene is a fault that waits for one client.
type scene struct {
	site    site
	command string
	inside  *lab.Server // where the client runs, if not on this machine
	// began reports whether the client has reached the fault.
	began func() bool
	// strike, if set, is called once it has.
	strike func()
	// left lists what should no longer be running on the host.
	left func() ([]lab.Process, error)
}

func allFaults() []fault {
	says := func(name, words string) cause { return cause{name, regexp.MustCompile("(?i)" + words)} }
	connecting := says("connecting", `connect|dial|banner|handshake|key exchange|authenticat`)
	starting := says("starting", `session|channel|shell|not started`)
	running := says("running", `timed? ?out|time limit|requested time|still running`)
	link := says("the link", `not responding|link|lost|unreachable|broken pipe`)
	return []fault{
		{"TCP connect is never answered", connecting, stageFullBacklog, ""},
		{"No banner", connecting, stageScripted(lab.Mute), ""},
		{"Key exchange stalls", connecting, stageScripted(lab.StallHandshake), ""},
		{"Login is never answered", connecting, stageScripted(lab.StallAuth), ""},
		{"Channel open is never answered", starting, stageScripted(lab.StallOpen), ""},
		{"Exec request is never answered", starting, stageScripted(lab.StallExec), ""},
		{"Login script hangs", starting, stageCommand("quiet", "touch began; sleep 600"), ""},
		{"Command goes quiet", running, stageCommand("quiet", ""), "quiet"},
		{"Children ignore TERM and leave the session", running, stageCommand("tree", ""), "tree"},
		{"Command prints without end", running, stageCommand("noisy", ""), "noisy"},
		{"Command exits, and its daemon holds stdout", cause{name: "success"}, stageCommand("daemon", ""), "daemon"},
		{"Link goes silent mid-command", link, stageSilentLink, ""},
	}
}

func nothingLeft() ([]lab.Process, error) { return nil, nil }

func stageScripted(f lab.Fault) func(*rig) scene {
	return func(r *rig) scene {
		s := r.scripted(lab.Script{Fault: f})
		return scene{site: r.site(&s.Endpoint, s.Addr()), command: "true", left: nothingLeft, began: func() bool { return s.Connections() > 0 }}
	}
}

// stageFullBacklog fills a listener's queue, so that the kernel drops further SYNs.
func stageFullBacklog(r *rig) scene {
	l, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	r.check(err)
	r.cleanup(func() { l.Close() })
	raw, err := l.SyscallConn()
	r.check(err)
	r.check(raw.Control(func(fd uintptr) { err = shrinkBacklog(fd) }))
	r.check(err)
	full := eventually(5*time.Second, func() bool {
		conn, err := net.DialTimeout("tcp", l.Addr().String(), 500*time.Millisecond)
		if err == nil {
			r.cleanup(func() { conn.Close() })
		}
		return os.IsTimeout(err)
	})
	keys := r.scripted(lab.Script{})
	return scene{site: r.site(&keys.Endpoint, l.Addr().String()), command: "true", left: nothingLeft, began: func() bool { return full }}
}

func stageCommand(name, loginScript string) func(*rig) scene {
	return func(r *rig) scene {
		s := r.server(1, lab.Options{LoginScript: loginScript, Files: map[string]string{faultProgram: faultScript}})
		return scene{
			site: r.site(&s.Endpoint, s.Addr()), command: faultProgram + " " + name,
			began: func() bool {
				_, err := os.Stat(filepath.Join(s.Home(), "began"))
				return err == nil
			},
			left: leftOn(s),
		}
	}
}

func leftOn(s *lab.Server) func() ([]lab.Process, error) {
	return func() ([]lab.Process, error) {
		live, err := s.Processes()
		if i := slices.IndexFunc(live, func(p lab.Process) bool { return p.Command() == wantedDaemon }); i >= 0 {
			_ = s.Signal(live[i].PID, syscall.SIGKILL) // The next look sees if it lives.
		}
		return live, err
	}
}

func stageSilentLink(r *rig) scene {
	sc := stageCommand("quiet", "")(r)
	link := r.proxy(sc.site.Addrs[0].String(), 0)
	sc.site, sc.strike = r.reroute(sc.site, link.Addr()), link.FreezeAll
	return sc
}
