package temporalrunner

import (
	"bytes"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/sshtransport"
)

func TestContainerBehindAViaHost(t *testing.T) {
	s := &memSite{site: newSite(t, sharedServer(t))}
	server := lab.Start(t, lab.Options{Password: password, Cgroup: true, Sudo: lab.SudoPassword})
	server.MustRun(t, lab.ContainerScript(t))
	ssh := must(sshtransport.New(sshtransport.WithKnownHosts(server.KnownHosts(t)), sshtransport.WithKeyFiles(server.KeyFile)))(t)
	t.Cleanup(func() { lab.Check(t, ssh.Close()) })
	s.runner = must(runner.New(runner.WithTransport(runner.NewRouter(ssh))))(t)
	t.Cleanup(func() { lab.Check(t, s.runner.Close()) })

	builder := server.Host("planted-builder")
	builder.Become = inventory.Become{Enabled: true, Password: inventory.NewSecret(password), Program: "/usr/bin/sudo", Flags: "-H"}
	var b inventory.Builder
	b.AddHost(inventory.Host{Name: "eu0", Connection: inventory.Podman, Address: lab.Container}.WithVia(builder),
		map[string]any{"zone": s.eu, "token": token, "stage": "canary"})
	s.inv = must(b.Build())(t)
	s.serve(s.eu)

	run := func(cmd runner.Command) Result {
		h := s.start(Work{Command: cmd, EnvVars: map[string]string{"TOKEN": "token", "STAGE": "stage"}})
		res := s.results(h)["eu0"]
		history := must(proto.Marshal(s.histories(h.ID())[0]))(t)
		for _, text := range []string{password, token, builder.Name, builder.Become.Program, "canary"} {
			if bytes.Contains(history, []byte(text)) {
				t.Errorf("the history holds %q", text)
			}
		}
		return res
	}
	wantSuccess(t, run(runner.Command{Shell: `test -e /etc/debian_version || echo inside; echo "$TOKEN" >&2; echo end`, MergeStderr: true}),
		"inside\n"+token+"\nend\n")
	wantFailure(t, run(runner.Command{Shell: `echo "$STAGE $TOKEN" >&2; exit 3`, PublicEnv: []string{"STAGE"}}),
		transport.ErrExit, transport.Exited, "canary <redacted>")
}
