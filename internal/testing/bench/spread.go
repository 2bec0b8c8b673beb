package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/inhaul/inhaul/internal/remote/shell"
	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
)

func spreadCase(s scale) benchCase {
	hosts, length := s.of(50, 4), int64(s.of(64, 16))*mib
	return benchCase{
		name: "file-to-many", work: fmt.Sprintf("One file of %s to %d hosts, loopback", size(float64(length)), hosts),
		show: []measure{cpu, wall}, rounds: 1,
		method:  "All hosts at once, each with a path of its own. Only inhaul verifies checksums.",
		targets: []target{atMost(100, "percent of scp's CPU", cost(cpu, scp).percent())},
		stage: func(r *rig) []contender {
			server := r.server(hosts, lab.Options{})
			site := r.site(&server.Endpoint, server.Addrs()...)
			p, b := r.passage(server, site, up), r.toolbox(site)
			r.randomFile(p.source, length)
			p = p.sealed(r)
			var scps []string
			var copies []contender
			for i, host := range site.hosts() {
				one := p
				one.dest = filepath.Join(server.Home(), host.Name)
				copies = append(copies, one.by("", nil))
				scps = append(scps, shell.Join(b.openssh("scp", "-q", p.local, b.names[i]+":"+host.Name))+" &")
			}
			by := func(name string, t task) contender {
				return contender{name: name, task: t, verify: func() (err error) {
					for _, c := range copies {
						err = errors.Join(err, c.verify(), c.prepare()) // so that the disk holds one contender's copies
					}
					return err
				}}
			}
			return []contender{by(inhaul, spreadTask{site, p.local}), by(scp, b.task([]string{"sh", "-c", lines(append(scps, "wait")...)}))}
		},
	}
}

// A spreadTask uploads one file to every host, under the host's name.
type spreadTask struct {
	Site  site
	Local string
}

func (t spreadTask) run(ctx context.Context, _ *outcome) error {
	return t.Site.withClient(func(c *runner.Client) error {
		return eachHost(ctx, t.Site.hosts(), func(ctx context.Context, host inventory.Host) error {
			res, err := c.Upload(ctx, host, runner.Upload{Local: t.Local, Remote: host.Name})
			if err == nil && !res.Verified {
				err = errors.New("the content was not verified")
			}
			return err
		})
	})
}
