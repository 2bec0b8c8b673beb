package exectransport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"

	"github.com/inhaul/inhaul/internal/proctree"
	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/transport"
	"github.com/inhaul/inhaul/transport/shelltransport"
)

// A Program says how to start something on a host. Only Args is required.
type Program struct {
	// Args returns the program and the arguments that start req on host, and connect it
	// to the program's own streams. If req asks for a terminal, the program is on one.
	// An error is of kind [transport.ErrConfig].
	Args func(host inventory.Host, req shelltransport.Request) ([]string, error)
	// Explain tells the program's own failure from the exit status of what it started,
	// given the end of its output. It returns the kind of error, or "" for the latter.
	// Without it, a program that ends before sh has started is [transport.ErrUnreachable],
	// and its status is taken for that of a Raw command.
	Explain func(status int, output string) transport.Kind
	// Direct says that the program itself becomes what it starts, as chroot does. It is
	// then not killed when its channel closes: it has a command to end first.
	Direct bool

	login    bool   // it logs in to a server, which limits how many may do so at once
	detaches bool   // what it starts descends from a helper that has the program's environment
	hangUp   string // among its last words if its link was closed, even where it passes on an exit status
}

// A Transport is a [transport.Transport] that runs one [Program] for every host.
type Transport struct {
	program Program
	reaper  proctree.Reaper
}

// New returns a Transport. Programs are found on PATH when they are first needed.
func New(program Program) *Transport { return &Transport{program: program} }

// Close reaps what the programs have left and has died since. That is only ever needed
// in a program that is PID 1 or a subreaper.
func (t *Transport) Close() error {
	t.reaper.Sweep()
	return nil
}

// maxLogins is how many logins one connection has under way. With the pool's four
// connections to a host, that stays under the ten at which sshd begins to refuse.
const maxLogins = 2

// Dial implements [transport.Transport]. It checks host's settings and starts nothing,
// since a probe would run a forced command. So a host that cannot be reached fails its
// first command, and the start limit covers the program's connecting.
func (t *Transport) Dial(ctx context.Context, host inventory.Host) (transport.Conn, error) {
	if transport.Enter(ctx, transport.PhaseDial, ""); ctx.Err() != nil {
		return nil, transport.Interrupted(ctx, transport.PhaseDial, transport.NotStarted)
	}
	o := &opener{program: t.program, host: host}
	if t.program.login {
		o.logins = make(chan struct{}, maxLogins)
		if transport.Unshared(ctx) {
			o.host.SSHArgs = noMaster + " " + host.SSHArgs
		}
	}
	if _, err := o.args(shelltransport.Request{Args: []string{"true"}, Line: "true"}); err != nil {
		return nil, err
	}
	if via, ok := host.Via(); ok {
		remote := &viaHost{host: via, run: transport.ViaRunnerOf(ctx), program: t.program}
		if remote.run == nil {
			return nil, configError(errors.New("a host with a Via has to be reached through a runner.Client"))
		}
		o.start = remote.start
		return shelltransport.NewConn(host, o.open, shelltransport.WithClose(remote.wait)), nil
	}
	children := &proctree.Channels{Reaper: &t.reaper, Clients: !t.program.Direct}
	o.start = func(_ context.Context, args []string, terminal bool) (shelltransport.Channel, error) {
		return startChild(children, args, terminal)
	}
	return shelltransport.NewConn(host, o.open, shelltransport.WithClose(children.Close)), nil
}

// An opener opens the channels of one connection.
type opener struct {
	program Program
	host    inventory.Host
	start   func(ctx context.Context, args []string, terminal bool) (shelltransport.Channel, error)
	logins  chan struct{} // holds a token for each login under way; nil for no limit
}

func (o *opener) args(req shelltransport.Request) ([]string, error) {
	if o.program.Args == nil {
		return nil, configError(errors.New("the Program has no Args"))
	}
	args, err := o.program.Args(o.host, req)
	if err != nil || len(args) == 0 {
		return nil, configError(cmp.Or(err, errors.New("the Program's Args gave no program")))
	}
	return args, nil
}

func (o *opener) open(ctx context.Context, req shelltransport.Request) (shelltransport.Channel, error) {
	args, err := o.args(req)
	if err != nil {
		return nil, err
	}
	loggedIn := func() {}
	if o.logins != nil && !req.Raw { // nothing shows when a Raw command's login is over
		select {
		case o.logins <- struct{}{}:
			loggedIn = func() { <-o.logins }
		case <-ctx.Done():
			return nil, transport.Interrupted(ctx, transport.PhaseSession, transport.NotStarted)
		}
	}
	ch, err := o.start(ctx, args, req.Terminal)
	if err != nil {
		loggedIn()
		return nil, err
	}
	return newChannel(ch, o.program, args[0], req.Raw, loggedIn), nil
}

func startChild(children *proctree.Channels, args []string, terminal bool) (shelltransport.Channel, error) {
	ch, err := children.Open(args, terminal)
	switch {
	case err == nil:
		return ch, nil
	case errors.Is(err, proctree.ErrClosed):
		return nil, &transport.Error{Kind: transport.ErrLost, Effect: transport.NotStarted, Err: err}
	case errors.Is(err, exec.ErrNotFound):
		return nil, configError(fmt.Errorf("%s is not on this machine's PATH: %w", args[0], exec.ErrNotFound))
	}
	return nil, &transport.Error{Kind: transport.ErrLocal, Effect: transport.NotStarted, Err: err}
}

func configError(cause error) error {
	return &transport.Error{Kind: transport.ErrConfig, Effect: transport.NotStarted, Err: cause}
}
