package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/sshtransport"
)

// A hostRecord is one line of "hosts --json".
type hostRecord struct {
	Host       string         `json:"host"`
	Groups     []string       `json:"groups"`
	Vars       map[string]any `json:"vars"`
	Connection connection     `json:"connection,omitempty"`
	Error      *jsonError     `json:"error,omitempty"`
}

func (a *app) describeHosts(ctx context.Context, _ []string) error {
	var failed error
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "HOST\tGROUPS\tCONNECTION")
	for o := range runner.Each(ctx, a.hosts, a.connectionOf, runner.WithConcurrency(a.forks), runner.WithInputOrder()) {
		if o.Err != nil {
			failed = errHostsFailed
		}
		if a.json {
			a.screen.printJSON(newHostRecord(o))
			continue
		}
		groups := slices.DeleteFunc(o.Host.Groups(), func(g string) bool { return g == "all" || g == "ungrouped" })
		fmt.Fprintf(table, "%s\t%s\t%s\n", oneLine(o.Host.Name), oneLine(cmp.Or(strings.Join(groups, ","), "-")), describeConnection(o))
	}
	if !a.json && len(a.hosts) > 0 {
		_ = table.Flush() // into memory
		a.screen.print(text.String())
	}
	a.warnings.report(a.screen)
	return failed
}

func newHostRecord(o runner.Outcome[connection]) hostRecord {
	r := hostRecord{
		Host: o.Host.Name, Groups: append([]string{}, o.Host.Groups()...), Vars: o.Host.Vars(),
		Connection: o.Value, Error: newJSONError(o.Err),
	}
	if r.Vars == nil {
		r.Vars = map[string]any{}
	}
	return r
}

// connectionOf says how h would be reached, with no secret in it.
func (a *app) connectionOf(ctx context.Context, h inventory.Host) (connection, error) {
	if err := h.Validate(); err != nil {
		return nil, &transport.Error{Host: h.Name, Kind: transport.ErrConfig, Effect: transport.NotStarted, Err: err}
	}
	switch h.Connection {
	case inventory.Local:
		return localConnection{inventory.Local}, nil
	case "", inventory.SSH:
		s, err := a.resolve(ctx, h)
		a.warnings.add(h.Name, s.Warnings)
		if err != nil {
			return nil, err
		}
		return newSSHConnection(h.Redacted(), s), nil
	default:
		return a.containerOf(ctx, h)
	}
}

func (a *app) containerOf(ctx context.Context, h inventory.Host) (connection, error) {
	c := newContainerConnection(h.Redacted())
	if via, ok := h.Via(); ok {
		how, err := a.connectionOf(ctx, via)
		if err != nil {
			return nil, &transport.Error{Host: h.Name, Kind: transport.ErrConfig, Effect: transport.NotStarted, Err: fmt.Errorf("via %w", err)}
		}
		c.Via = &viaHost{via.Name, how}
	}
	return c, nil
}

// resolve returns h's SSH settings for display.
func (a *app) resolve(ctx context.Context, h inventory.Host) (sshtransport.Settings, error) {
	// A Match exec may hang.
	limit := a.limits.Or(runner.Limits{}).Connect
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("%v passed (WithConnectTimeout)", limit))
	defer cancel()
	s, err := a.resolver.ResolveRedacted(ctx, h)
	if e, ok := errors.AsType[*transport.Error](err); ok {
		e.Host = h.Name
	}
	return s, err
}

func describeConnection(o runner.Outcome[connection]) string {
	if o.Err != nil {
		return "error: " + explain(o.Err)
	}
	return oneLine(o.Value.String())
}
