package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	mem "github.com/inhaul/inhaul/transport/memtransport"
)

func TestMain(m *testing.M) { lab.Main(m) }

// A running service has the tenants "acme" and "other", whose tokens are their names.
type running struct {
	*testing.T
	url      string
	client   *http.Client
	shutDown func() error
}

func newTenants(t *testing.T, acmeKey, otherKey string, hosts map[string]inventory.Host) *tenants {
	t.Helper()
	type record struct {
		Token   string                    `json:"token"`
		KeyFile string                    `json:"key_file"`
		Hosts   map[string]inventory.Host `json:"hosts"`
	}
	data, err := json.Marshal(map[string]record{"acme": {"acme", acmeKey, hosts}, "other": {"other", otherKey, hosts}})
	lab.Check(t, err)
	file := filepath.Join(t.TempDir(), "tenants.json")
	lab.Check(t, os.WriteFile(file, data, 0o600))
	ts, err := readTenants(file)
	lab.Check(t, err)
	return ts
}

func start(t *testing.T, ts *tenants, hosts transport.Transport, drain time.Duration) running {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	lab.Check(t, err)
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() { served <- serve(ctx, l, ts, hosts, drain) }()
	s := running{t, "http://" + l.Addr().String(), &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}, nil}
	s.shutDown = sync.OnceValue(func() error { stop(); return <-served })
	t.Cleanup(func() { _ = s.shutDown() })
	return s
}

// A reply is a response that is being read.
type reply struct {
	*http.Response
	t     *testing.T
	lines *bufio.Reader
}

func (s running) post(tenant, path string, body io.Reader) reply {
	s.Helper()
	req, err := http.NewRequestWithContext(s.Context(), http.MethodPost, s.url+path, body)
	lab.Check(s, err)
	req.Header.Set("Authorization", "Bearer "+tenant)
	res, err := s.client.Do(req)
	lab.Check(s, err)
	s.Cleanup(func() { res.Body.Close() })
	return reply{res, s.T, bufio.NewReader(res.Body)}
}

func (s running) run(tenant, host, command string) reply {
	s.Helper()
	return s.post(tenant, "/hosts/"+host+"/run", strings.NewReader(command))
}

// terminal returns a session, and the function that sends it an event.
func (s running) terminal(tenant, host string) (reply, func(event string)) {
	s.Helper()
	body, input := io.Pipe()
	s.Cleanup(func() { input.Close() })
	return s.post(tenant, "/hosts/"+host+"/terminal", body), func(event string) {
		_, err := io.WriteString(input, event)
		lab.Check(s, err)
	}
}

// hear reads up to a line that ends with want.
func (r reply) hear(want string) reply {
	r.t.Helper()
	for heard := ""; !strings.HasSuffix(strings.TrimSpace(heard), want); {
		line, err := r.lines.ReadString('\n')
		if heard += line; err != nil {
			r.t.Fatalf("got %s, %q and %v; want %q", r.Status, heard, err, want)
		}
	}
	return r
}

// ends checks the status, and that the rest of the body or the outcome has words.
func (r reply) ends(status int, words string) {
	r.t.Helper()
	rest, err := io.ReadAll(r.lines)
	if got := fmt.Sprintf("%s[%s]", rest, r.Trailer.Get("Outcome")); err != nil || r.StatusCode != status || !strings.Contains(got, words) {
		r.t.Fatalf("got %s, %q, %v; want %d and %q", r.Status, got, err, status, words)
	}
}

func TestOnAnInMemoryFleet(t *testing.T) {
	fleet, finish := mem.New(), make(chan struct{})
	fleet.On("web", "deploy", mem.Reply("one\n"), mem.Func(func(context.Context, *mem.Process) (int, error) { <-finish; return 0, nil }), mem.Stderr("two\n"))
	fleet.On("web", "tail", mem.Reply("line\n"), mem.Hang())
	fleet.On("web", runner.LoginShell(runner.Terminal{}).Shell, mem.Func(func(_ context.Context, p *mem.Process) (int, error) {
		fmt.Fprintln(p.Stdout, p.Command.Terminal.Type, <-p.Sizes)
		line, err := bufio.NewReader(p.Stdin).ReadString('\n')
		fmt.Fprint(p.Stdout, "typed ", line)
		return 3, err
	}))
	s := start(t, newTenants(t, "", "", map[string]inventory.Host{"web": {}}), fleet, time.Minute)

	s.run("nobody", "web", "true").ends(http.StatusUnauthorized, "token")
	s.run("acme", "db", "true").ends(http.StatusBadRequest, "no host")

	session, send := s.terminal("acme", "web")
	send(`{"columns": 132, "rows": 50}`)
	session.hear("xterm-256color {132 50}")
	send(`{"keys": "ls\n"}`)
	session.hear("typed ls").ends(http.StatusOK, "[exit, exited")

	deploy, tail := s.run("acme", "web", "deploy").hear("one"), s.run("other", "web", "tail").hear("line")
	s.post("other", "/revoke", nil).ends(http.StatusOK, "")
	tail.ends(http.StatusOK, "[canceled, stopped: web: run: the identity was dropped")
	s.run("other", "web", "true").ends(http.StatusUnauthorized, "token")

	stopped := make(chan error, 1)
	go func() { stopped <- s.shutDown() }()
	for s.run("acme", "web", "true").StatusCode != http.StatusServiceUnavailable {
		time.Sleep(time.Millisecond)
	}
	close(finish)
	deploy.ends(http.StatusOK, "two\n[ok]")
	lab.Check(t, <-stopped)
	if left := fleet.Stats(); left.Conns+left.Running > 0 {
		t.Errorf("left: %+v", left)
	}
}

func TestOnARealServer(t *testing.T) {
	server, stranger := lab.Start(t, lab.Options{}), lab.StartScripted(t, lab.Script{})
	gate := lab.StartProxy(t, server.Addr())
	direct := inventory.Host{Address: server.Address, Port: server.Port, User: server.User}
	behind := direct
	behind.SSHArgs = "-J " + server.User + "@" + gate.Addr()
	ts := newTenants(t, server.KeyFile, stranger.KeyFile, map[string]inventory.Host{"direct": direct, "behind": behind})
	ssh, err := ts.sshTransport()
	lab.Check(t, err)
	t.Cleanup(func() { lab.Check(t, ssh.Close()) })
	s := start(t, ts, ssh, time.Second)

	// Each tenant accepts each key for itself: the host's, and then the jump host's.
	for _, tenant := range []string{"acme", "other"} {
		for _, host := range []string{"direct", "behind"} {
			refusal := s.run(tenant, host, "true")
			refusal.ends(http.StatusConflict, "the key is new")
			s.post(tenant, "/trust/"+url.PathEscape(refusal.Header.Get("Host-Key")), nil).ends(http.StatusOK, "")
		}
	}

	// The server refuses the other tenant's key, while acme's connections are open.
	running := s.run("acme", "behind", "echo started; sleep 1000").hear("started")
	for host, refusedAt := range map[string]string{"direct": "direct: connect: ", "behind": "behind: connect via "} {
		s.run("acme", host, "echo out; echo err >&2").ends(http.StatusOK, "out\nerr\n[ok]")
		s.run("other", host, "touch rode").ends(http.StatusBadGateway, refusedAt)
	}
	server.MustRun(t, "test ! -e /home/lab/rode")

	session, send := s.terminal("acme", "direct")
	send(`{"columns": 132, "rows": 50} {"keys": "echo $TERM $(stty size)\n"}`)
	session.hear("xterm-256color 50 132")

	if err := s.shutDown(); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("shutting down over running work gave %v", err)
	}
	running.ends(http.StatusOK, "[canceled, stopped")
	session.ends(http.StatusOK, "[canceled, stopped")
	server.WaitNoProcesses(t)
}
