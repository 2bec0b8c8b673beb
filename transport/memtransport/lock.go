package memtransport

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"time"

	"github.com/inhaul/inhaul/internal/remote/hostfs"
	"github.com/inhaul/inhaul/internal/remote/hostlock"
)

// serveFilesAndLocks adds the rules for the commands of runner.FS and runner.Lock.
func (f *Fleet) serveFilesAndLocks() {
	f.locks = map[lockKey]*claim{}
	f.On("*", hostfs.Pattern, Func(f.serveFiles))
	f.On("*", hostlock.Pattern, Func(f.serveLock))
}

type lockKey struct{ host, dir, name string }

// A claim is the latest taking of a lock. The fleet's mu guards it.
type claim struct {
	holder                  string
	boot                    int
	since, renewed, expires time.Time
	gone                    bool
}

// serveLock does what the script of package hostlock does.
func (f *Fleet) serveLock(_ context.Context, p *Process) (int, error) {
	req, ok := hostlock.RequestOf(p.Command)
	if !ok {
		return 0, errors.New("memtransport: the command is not that of a lock")
	}
	if _, err := (disk{&f.files, p.Host.Name}).Stat(req.Dir+"/.", true); err != nil {
		_, err = fmt.Fprintln(p.Stdout, hostlock.Failed, err)
		return 0, err
	}
	key := lockKey{p.Host.Name, path.Clean(req.Dir), req.Name}
	own, busy := f.takeLock(key, req)
	if own == nil {
		_, err := io.WriteString(p.Stdout, busy)
		return 0, err
	}
	defer f.abandonLock(own, req.Times)
	// A failed write means that the command is being ended, which the next read shows.
	fmt.Fprintln(p.Stdout, hostlock.Held)
	for input := bufio.NewReader(p.Stdin); ; {
		line, err := input.ReadString('\n')
		if err != nil {
			return 0, err
		}
		if !f.renewLock(key, own, req.Times, line == hostlock.Release) {
			_, err = fmt.Fprintln(p.Stdout, hostlock.Failed, "its claim has run out")
			return 0, err
		}
		if line == hostlock.Release {
			_, err = fmt.Fprintln(p.Stdout, hostlock.Released)
			return 0, err
		}
		fmt.Fprintln(p.Stdout, hostlock.Renewed)
	}
}

// takeLock returns a new claim, or else the line that describes the one in force.
func (f *Fleet) takeLock(key lockKey, req hostlock.Request) (own *claim, busy string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	latest, _ := f.outages.latest(key.host)
	if c := f.locks[key]; c != nil && c.boot == latest.serial && now.Before(c.expires) {
		return nil, hostlock.FormatBusy(c.holder, now.Sub(c.since), c.expires.Sub(now), c.gone)
	}
	f.locks[key] = &claim{holder: req.Holder, boot: latest.serial, since: now, renewed: now, expires: now.Add(req.Times.Lease)}
	return f.locks[key], ""
}

// renewLock renews or releases own, and reports whether it was still in force.
func (f *Fleet) renewLock(key lockKey, own *claim, times hostlock.Times, release bool) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	if f.locks[key] != own || !now.Before(own.expires) {
		return false
	}
	own.renewed, own.expires = now, now.Add(times.Lease)
	if release {
		delete(f.locks, key)
	}
	return true
}

func (f *Fleet) abandonLock(own *claim, times hostlock.Times) {
	f.mu.Lock()
	defer f.mu.Unlock()
	own.gone = true
	if time.Since(own.renewed) <= times.Recent {
		own.expires = time.Now().Add(times.Linger)
	}
}
