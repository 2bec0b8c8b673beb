package memtransport

import (
	"context"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/inhaul/inhaul/internal/remote/shell"
	"github.com/inhaul/inhaul/internal/text/hosttext"
	"github.com/inhaul/inhaul/internal/transfer"
	"github.com/inhaul/inhaul/transport"
)

// A store is a host's files, with its accounts and commands, for one transfer.
type store struct {
	transfer.Store
	disk    disk
	session *run
}

// UserID implements [transfer.Accounts].
func (s store) UserID(_ context.Context, name string) (int, bool, error) {
	id, ok := s.disk.accountID("/etc/passwd", name)
	return id, ok, nil
}

// GroupID implements [transfer.Accounts].
func (s store) GroupID(_ context.Context, name string) (int, bool, error) {
	id, ok := s.disk.accountID("/etc/group", name)
	return id, ok, nil
}

// accountID looks name up in /etc/passwd or /etc/group. On a host without that file,
// root is 0 and every other name has a number that follows from it.
func (d disk) accountID(database, name string) (int, bool) {
	n, err := d.file(database)
	switch {
	case err != nil && name == "root":
		return 0, true
	case err != nil:
		id := 1000 + int(crc32.ChecksumIEEE([]byte(name))%59000)
		d.accountNames.Store(id, name)
		return id, true
	}
	for line := range strings.Lines(n.content()) {
		if fields := strings.Split(strings.TrimSpace(line), ":"); len(fields) > 2 && fields[0] == name {
			id, err := strconv.Atoi(fields[2])
			return id, err == nil
		}
	}
	return 0, false
}

// RealPath implements [transfer.Resolver].
func (s store) RealPath(_ context.Context, name string) (string, error) {
	s.disk.mu.Lock()
	defer s.disk.mu.Unlock()
	at, _, err := s.disk.find("stat", name, true)
	return at, err
}

// Validate implements [transfer.Validator]. Each command is answered by the fleet's rules,
// and recorded, like any other.
func (s store) Validate(ctx context.Context, command string, paths []string) error {
	// As on a real host, the command takes the transfer's session and stays in its phase.
	ctx = transport.WithTrace(ctx, &transport.Trace{})
	c := s.session.conn
	for _, name := range paths {
		output := hosttext.NewTail(transfer.MaxRejection)
		cmd := transport.Command{
			Shell: transfer.ValidationCommand(command, shell.Quote(name)), BecomeUser: s.session.cmd.BecomeUser, Stdout: output, Stderr: output,
		}
		r := &run{conn: c, cmd: cmd, limits: s.session.limits, link: s.session.link, record: c.fleet.beginRecord(c.host, cmd)}
		status, err := r.inOpenSession(ctx)
		c.fleet.endRecord(r.record, status, err)
		if err != nil {
			return err
		}
		if status != 0 {
			return transfer.Rejection(name, strconv.Itoa(status), output.Excerpt())
		}
	}
	return nil
}

func (r *run) inOpenSession(ctx context.Context) (int, error) {
	p, err := r.start(ctx)
	if err != nil {
		return 0, err
	}
	defer close(p.detached)
	return r.attend(ctx, p)
}
