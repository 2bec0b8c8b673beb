package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
)

const hangsName = "hangs"

// The limits that every contender gets, as far as it has such a setting.
const (
	hangConnect = 3 * time.Second
	hangLink    = 4 * time.Second
	hangCommand = 8 * time.Second
	// hangPatience is how long it has to come back, and hangSettle how long its
	// processes then have to end.
	hangPatience = 30 * time.Second
	hangSettle   = 6 * time.Second
)

// A hangContender tries a scene's command with its best timeouts.
type hangContender struct {
	name string
	task func(*rig, scene) hangTask
}

func hangContenders() []hangContender {
	secs := func(d time.Duration) string { return strconv.Itoa(int(d.Seconds())) }
	connect, command := secs(hangConnect), secs(hangCommand)
	tool := func(name string, argv func(toolbox, string) []string) hangContender {
		return hangContender{name, func(r *rig, sc scene) hangTask {
			// ssh gives up when one more probe than the count has gone unanswered.
			b := r.toolbox(sc.site, "ConnectTimeout "+connect, "ServerAliveInterval 1", "ServerAliveCountMax "+secs(hangLink-time.Second))
			return hangTask{Tool: b.task(argv(b, sc.command))}
		}}
	}
	return []hangContender{
		{inhaul, func(_ *rig, sc scene) hangTask { return hangTask{Site: sc.site, Command: sc.command} }},
		{xcrypto, func(_ *rig, sc scene) hangTask { return hangTask{Site: sc.site, Command: sc.command, Plain: true} }},
		tool("ssh", toolbox.ssh),
		tool(pdsh, func(b toolbox, c string) []string { return b.pdsh(1, c, "-t", connect, "-u", command) }),
		tool(pssh, func(b toolbox, c string) []string { return b.pssh(1, c, "-t", command) }),
		tool(clush, func(b toolbox, c string) []string { return b.clush(1, c, "-t", connect, "-u", command) }),
		tool("Ansible async", func(b toolbox, c string) []string {
			return b.ansible("ansible", 1, "all", "-o", "-m", "command", "-a", c, "-T", connect, "-B", command, "-P", secs(hangCommand/2), "--task-timeout", secs(2*hangCommand))
		}),
	}
}

// A hangTask runs one command, and says how that ended.
type hangTask struct {
	Tool      toolTask // if it has a step; otherwise a Go client does it
	Site      site
	Command   string
	Plain     bool // x/crypto, not inhaul
	Container bool // the lab's, in place of Site
}

// An ending is how a hangTask ended, as seen on the client's side.
type ending struct {
	CameBack  bool
	Succeeded bool
	Said      string
	Lingering bool // a process of the client's outlived it
}

func (t hangTask) run(ctx context.Context, out *outcome) error {
	ended := make(chan ending, 1)
	go func() {
		said, err := t.try(ctx)
		ended <- ending{CameBack: true, Succeeded: err == nil, Said: said}
	}()
	select {
	case out.Ending = <-ended:
		out.Ending.Lingering = !reapOrphans(hangSettle)
	case <-time.After(hangPatience): // What is stuck ends with this process.
	}
	return nil
}

func (t hangTask) try(ctx context.Context) (said string, err error) {
	switch {
	case t.Tool.Steps != nil:
		return t.byTool(ctx)
	case t.Plain:
		err = t.byXCrypto()
	default:
		connect, hosts := t.Site.withClient, t.Site.hosts()
		if t.Container {
			connect, hosts = withRunner, []inventory.Host{containerHost}
		}
		err = connect(func(c *runner.Client) error {
			_, err := c.Run(ctx, hosts[0], runner.Shell(t.Command))
			return err
		}, runner.WithConnectTimeout(hangConnect), runner.WithStartTimeout(hangConnect),
			runner.WithLostAfter(hangLink), runner.WithCommandTimeout(hangCommand), runner.WithGrace(time.Second))
	}
	if err != nil {
		said = err.Error()
	}
	return said, err
}

func (t hangTask) byTool(ctx context.Context) (string, error) {
	output, err := os.Create(t.Tool.outputFile())
	if err != nil {
		return "", err
	}
	defer output.Close()
	runErr := t.Tool.command(ctx, t.Tool.Steps[0], output).Run()
	text, err := os.ReadFile(output.Name())
	return string(text), errors.Join(runErr, err)
}

func (t hangTask) byXCrypto() error {
	config, err := t.Site.plainConfig()
	if err != nil {
		return err
	}
	config.Timeout = hangConnect
	c, err := ssh.Dial("tcp", t.Site.Addrs[0].String(), config)
	if err != nil {
		return err
	}
	defer c.Close()
	_, err = plainOutput(c, t.Command)
	return err
}

// A score is what one contender made of one fault. One that did not come back
// earns nothing else.
type score struct {
	cameBack, leftNothing, namedCause bool
	note                              string // what it said, and what it left
	err                               error  // why there is no score
}

func (c cause) named(e ending) bool {
	switch {
	case !e.CameBack:
		return false
	case c.words == nil:
		return e.Succeeded && !strings.Contains(strings.ToLower(e.Said), "timeout")
	}
	return !e.Succeeded && c.words.MatchString(e.Said)
}

// A hangResult holds the scores, by fault and then by contender.
type hangResult struct {
	faults     []fault
	contenders []string
	scores     [][]score
}

// compareHangs gives each pair of a fault and a contender a host of its own. The
// pairs overlap, since they mostly wait, but start apart, since starting takes CPU.
func (s settings) compareHangs(ctx context.Context, faults []fault, contenders []hangContender) hangResult {
	res := hangResult{faults: faults}
	for _, who := range contenders {
		res.contenders = append(res.contenders, who.name)
	}
	var wg sync.WaitGroup
	for _, f := range faults {
		row := make([]score, len(contenders))
		res.scores = append(res.scores, row)
		for i, who := range contenders {
			if row[i].err = errors.Join(ctx.Err(), s.admit(who.name, nil)); row[i].err == nil {
				wg.Go(func() { row[i] = observe(ctx, f, who) })
				time.Sleep(300 * time.Millisecond)
			}
		}
	}
	wg.Wait()
	return res
}

func observe(ctx context.Context, f fault, who hangContender) score {
	r := newRig()
	defer r.close()
	var sc scene
	var t hangTask
	err := r.try(func() {
		sc = f.stage(r)
		t = who.task(r, sc)
		r.check(installed(t.Tool))
	})
	if err != nil {
		return score{err: err}
	}
	began := make(chan bool, 1)
	go func() {
		ok := eventually(hangPatience, sc.began)
		if ok && sc.strike != nil {
			sc.strike()
		}
		began <- ok
	}()
	out, err := runChild(ctx, request{Task: t}, sc.inside)
	if !<-began && err == nil {
		err = fmt.Errorf("it never reached the fault: %s", tail(out.Ending.Said))
	}
	if err != nil || !out.Ending.CameBack {
		return score{err: err}
	}
	return judge(f.cause, sc, out.Ending)
}

func judge(c cause, sc scene, e ending) score {
	got := score{cameBack: true, namedCause: c.named(e), note: lastWords(e.Said)}
	var left []string
	clean := eventually(hangSettle, func() bool {
		live, err := sc.left()
		left, got.err = nil, err
		for _, p := range live {
			left = append(left, p.Name)
		}
		return len(left) == 0
	})
	if got.leftNothing = clean && !e.Lingering; !clean {
		got.note += " [left on the host: " + strings.Join(left, ", ") + "]"
	}
	if e.Lingering {
		got.note += " [left a local process]"
	}
	return got
}

// lastWords returns the end of a message on one line, without the noisy command's numbers.
func lastWords(said string) string {
	var words []string
	for line := range strings.Lines(said) {
		fields := strings.Fields(line)
		if n := len(fields); n > 2 || n > 0 && strings.Trim(fields[n-1], "0123456789") != "" {
			words = append(words, fields...)
		}
	}
	text := strings.Join(words, " ")
	return text[max(0, len(text)-240):]
}
