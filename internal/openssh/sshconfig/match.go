package sshconfig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/inhaul/inhaul/internal/openssh/sshpattern"
	"github.com/inhaul/inhaul/internal/proctree"
)

// What Match is told about the client and its session.
const (
	matchVersion     = "OpenSSH_10.5p1"
	matchSessionType = "exec"
	matchCommand     = "exec /bin/sh"
)

const execGrace = 250 * time.Millisecond

// A criterion is one condition of a Match line.
type criterion struct {
	name     string
	negated  bool
	arg      string
	patterns []string
	networks []netip.Prefix
}

func (c criterion) asksForFinalPass() bool { return c.name == "final" && !c.negated }

func parseCriteria(words []string) ([]criterion, error) {
	var criteria []criterion
	for len(words) > 0 && !strings.HasPrefix(words[0], "#") {
		word, negated := strings.CutPrefix(words[0], "!")
		name, arg, hasArg := strings.Cut(word, "=")
		c := criterion{name: sshpattern.Lower(name), negated: negated, arg: arg}
		words = words[1:]
		switch sshpattern.Lower(word) {
		case "all":
			if len(criteria) > 1 || len(words) > 0 {
				return nil, errors.New("all cannot be combined with other criteria")
			}
		case "canonical", "final":
		default:
			if !hasArg && len(words) > 0 {
				c.arg, hasArg, words = words[0], true, words[1:]
			}
			if err := c.parseArg(hasArg); err != nil {
				return nil, err
			}
		}
		criteria = append(criteria, c)
	}
	if len(criteria) == 0 {
		return nil, errors.New("a criterion is needed")
	}
	return criteria, nil
}

func (c *criterion) parseArg(given bool) (err error) {
	switch c.name {
	case "host", "originalhost":
		c.patterns = strings.Split(sshpattern.Lower(c.arg), ",")
	case "user", "localuser", "tagged", "command", "sessiontype", "version":
		c.patterns = strings.Split(c.arg, ",")
	case "exec":
		_, err = expand(c.arg, nil, func(token byte) (string, error) { return "", checkToken(token, allTokens) })
	case "localnetwork":
		c.networks, err = parseNetworks(c.arg)
	default:
		return fmt.Errorf("unknown criterion %q", c.name)
	}
	if !given || strings.HasPrefix(c.arg, "#") || c.arg == "" && c.name != "tagged" && c.name != "command" {
		return fmt.Errorf("%s needs a value", c.name)
	}
	return err
}

func parseNetworks(list string) ([]netip.Prefix, error) {
	var networks []netip.Prefix
	for text := range strings.SplitSeq(list, ",") {
		network, err := netip.ParsePrefix(text)
		if addr, addrErr := netip.ParseAddr(text); addrErr == nil {
			network, err = addr.Prefix(addr.BitLen())
		}
		if err != nil || network != network.Masked() {
			return nil, fmt.Errorf("%q is not a network such as 192.0.2.0/24", text)
		}
		networks = append(networks, network)
	}
	return networks, nil
}

// applies reports whether a block's lines count for the host being resolved.
func (r *resolver) applies(ctx context.Context, b *block) (bool, error) {
	switch {
	case b.header == nil:
		return true, nil
	case b.header.name == "host":
		return sshpattern.MatchAny(r.name, b.header.args), nil
	}
	t, err := r.tokensSoFar()
	if err != nil {
		return false, err
	}
	for _, c := range b.criteria {
		met, err := r.meets(ctx, c, t)
		if err != nil {
			return false, b.header.errorf("%s: %w", c.name, err)
		}
		if met == c.negated {
			return false, nil
		}
	}
	return true, nil
}

func (r *resolver) meets(ctx context.Context, c criterion, t tokens) (bool, error) {
	var subject string
	switch c.name {
	case "all":
		return true, nil
	case "canonical", "final":
		return r.finalPass, nil
	case "exec":
		return r.config.succeeds(ctx, c.arg, t)
	case "localnetwork":
		return onNetwork(c.networks)
	case "host":
		subject = sshpattern.Lower(t.host)
	case "originalhost":
		subject = sshpattern.Lower(r.alias)
	case "user":
		subject = t.user
	case "localuser":
		subject = r.config.opts.LocalUser
	case "tagged":
		subject = r.text("tag")
		if subject == "" {
			return c.arg == "", nil
		}
	case "command":
		subject = matchCommand
	case "sessiontype":
		subject = r.text("sessiontype")
		if subject == "" || subject == "default" {
			subject = matchSessionType
		}
	case "version":
		subject = matchVersion
	}
	return sshpattern.MatchAny(subject, c.patterns), nil
}

// succeeds runs the command of a Match exec, with no input and its output thrown away.
func (c *Config) succeeds(ctx context.Context, command string, t tokens) (bool, error) {
	if c.opts.NoExec {
		return false, ErrExecRefused
	}
	script, err := expand(command, nil, t.shellSafe(allTokens))
	if err != nil {
		return false, err
	}
	if ctx.Err() != nil {
		return false, context.Cause(ctx)
	}
	tree, err := proctree.Start(c.shellCommand(script), proctree.DieWithCaller(), proctree.WithReaper(c.opts.Reaper))
	if err != nil {
		return false, err
	}
	defer tree.Release()
	select {
	case <-ctx.Done():
		tree.Kill(execGrace)
		return false, context.Cause(ctx)
	case <-tree.Exited():
	}
	if tree.Signaled() {
		return false, fmt.Errorf("the command was ended by signal %d", tree.ExitCode()-128)
	}
	return tree.ExitCode() == 0, nil
}

func onNetwork(networks []netip.Prefix) (bool, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return false, err
	}
	for _, iface := range interfaces {
		if iface.Flags&net.FlagUp == 0 {
			continue
		}
		addrs, err := iface.Addrs()
		if err != nil {
			return false, err
		}
		for _, addr := range addrs {
			own, err := netip.ParsePrefix(addr.String())
			if err == nil && slices.ContainsFunc(networks, func(n netip.Prefix) bool { return n.Contains(own.Addr()) }) {
				return true, nil
			}
		}
	}
	return false, nil
}
