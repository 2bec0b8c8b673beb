package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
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
	Connection *connection    `json:"connection,omitempty"`
	Error      *jsonError     `json:"error,omitempty"`
}

type connection struct {
	Connection inventory.Connection `json:"connection"`
	*sshConnection
}

// An sshConnection has null where only a default applies.
type sshConnection struct {
	Address      string   `json:"address"`
	Port         int      `json:"port"`
	User         *string  `json:"user"`
	IdentityFile []string `json:"identityfile"`
	ProxyCommand *string  `json:"proxycommand"`
	ProxyJump    *string  `json:"proxyjump"`
	Become       bool     `json:"become"`
	BecomeMethod *string  `json:"become_method"`
	BecomeUser   *string  `json:"become_user"`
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

func newHostRecord(o runner.Outcome[*connection]) hostRecord {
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
func (a *app) connectionOf(ctx context.Context, h inventory.Host) (*connection, error) {
	if err := h.Validate(); err != nil {
		return nil, &transport.Error{Host: h.Name, Kind: transport.ErrConfig, Effect: transport.NotStarted, Err: err}
	}
	if h.Connection == inventory.Local {
		return &connection{Connection: inventory.Local}, nil
	}
	s, err := a.resolve(ctx, h)
	a.warnings.add(h.Name, s.Warnings)
	if err != nil {
		return nil, err
	}
	c := &sshConnection{
		Address: s.Address, Port: s.Port, User: orNull(s.User), IdentityFile: append([]string{}, s.IdentityFiles...),
		ProxyCommand: orNull(s.ProxyCommand), ProxyJump: orNull(s.ProxyJump),
	}
	if b := h.Redacted().Become; b.Enabled {
		c.Become, c.BecomeMethod, c.BecomeUser = true, new(cmp.Or(b.Method, "sudo")), new(cmp.Or(b.User, "root"))
	}
	return &connection{Connection: inventory.SSH, sshConnection: c}, nil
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

func describeConnection(o runner.Outcome[*connection]) string {
	if o.Err != nil {
		return "error: " + explain(o.Err)
	}
	c := o.Value.sshConnection
	if c == nil {
		return string(o.Value.Connection)
	}
	var b strings.Builder
	add := func(before string, value *string, after string) {
		if value != nil {
			b.WriteString(before + *value + after)
		}
	}
	add("", c.User, "@")
	b.WriteString(net.JoinHostPort(c.Address, strconv.Itoa(c.Port)))
	add(", via ", c.ProxyJump, "")
	add(", via `", c.ProxyCommand, "`")
	add(", key ", orNull(strings.Join(c.IdentityFile, " or ")), "")
	add(", ", c.BecomeMethod, "")
	add(" to ", c.BecomeUser, "")
	return oneLine(b.String())
}

func orNull(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
