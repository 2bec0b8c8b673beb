package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/memtransport"
)

func auditCase(s scale) benchCase {
	hosts := s.of(40000, 2000)
	return benchCase{
		name: "audit", work: "Audit " + thousands(hosts) + " in-memory hosts, 1% of them hanging",
		show: []measure{wall, peak}, rounds: 1,
		method: "One call of Each uploads a script, runs it as root and downloads its result. A hung script ends at a limit of 1 s. " +
			"The simulated hosts and their files are in the client's process, and so in its memory.",
		targets: []target{within(peak, 256*mib)},
		stage:   func(*rig) []contender { return []contender{{name: inhaul, task: auditTask{hosts}}} },
	}
}

type auditTask struct{ Hosts int }

func (t auditTask) run(ctx context.Context, _ *outcome) error {
	const script, findings, hanging = "/tmp/audit", "/tmp/findings", "00.test"
	fleet := memtransport.New()
	fleet.StopRecording()
	fleet.On("*", script, memtransport.Func(func(_ context.Context, p *memtransport.Process) (int, error) {
		fleet.WriteFile(p.Host.Name, findings, []byte(p.Host.Name), 0o644)
		return 0, nil
	}))
	fleet.On("*"+hanging, script, memtransport.Hang())
	source := strings.Repeat("# a check\n", 400)

	return withRunner(func(c *runner.Client) error {
		audit := func(ctx context.Context, h inventory.Host) ([]byte, error) {
			if _, err := c.Upload(ctx, h, runner.Upload{Reader: strings.NewReader(source), Remote: script, Mode: 0o755}); err != nil {
				return nil, err
			}
			if _, err := c.Run(ctx, h, runner.Command{Args: []string{script}, BecomeUser: "root", Limits: runner.Limits{Command: time.Second}}); err != nil {
				return nil, err
			}
			var found bytes.Buffer
			_, err := c.Download(ctx, h, runner.Download{Remote: findings, Writer: &found})
			return found.Bytes(), err
		}
		outcomes := 0
		for o := range runner.Each(ctx, nodes(t.Hosts), audit) {
			outcomes++
			if !strings.HasSuffix(o.Host.Name, hanging) {
				if err := checkEcho(o.Host.Name, o.Value, o.Err); err != nil {
					return err
				}
			} else if !errors.Is(o.Err, transport.ErrTimeout) {
				return errors.Join(fmt.Errorf("%s did not time out", o.Host.Name), o.Err)
			}
		}
		if outcomes != t.Hosts {
			return fmt.Errorf("%d outcomes, not %d", outcomes, t.Hosts)
		}
		return nil
	}, runner.WithTransport(fleet))
}
