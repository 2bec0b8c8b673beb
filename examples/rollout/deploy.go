package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
)

// root holds the directory releases, and the links current and previous.
const root = "/srv/app"

// The application's own commands.
var (
	restart = runner.Exec("systemctl", "restart", "app")
	healthy = runner.Exec("systemctl", "is-active", "app")
)

func checkConfig(dir, user string) runner.Command {
	return runner.Command{Args: []string{dir + "/bin/app", "check-config"}, Dir: dir, BecomeUser: user}
}

// links holds the targets of the two links, such as "releases/app-1.4.2", or "" for none.
type links struct{ current, previous string }

// A deployment is a plan being carried out on one host.
type deployment struct {
	plan
	runner runner.Runner
	host   inventory.Host
	files  *runner.FS
	target string // the release, as a link has it
}

func (p plan) carryOut(ctx context.Context, r runner.Runner, host inventory.Host) (err error) {
	if !p.dryRun { // which writes nothing, not even a lock
		lock, lockErr := runner.Lock(ctx, r, host, "app", runner.WithLockTimeout(5*time.Minute),
			runner.WithLockWaiting(func(held *runner.LockHeldError) { p.log.Printf("%s: waiting: the lock %v", host, held) }))
		if lockErr != nil {
			return lockErr
		}
		defer func() { err = errors.Join(err, lock.Unlock()) }()
		ctx = lock.Context()
	}
	d := deployment{plan: p, runner: r, host: host, files: runner.NewFS(ctx, r, host, root), target: "releases/" + filepath.Base(p.release)}
	current, err1 := d.files.ReadLink("current")
	previous, err2 := d.files.ReadLink("previous")
	if err := cmp.Or(unlessMissing(err1), unlessMissing(err2)); err != nil {
		return err
	}
	if p.rollback {
		return d.rollBack(ctx, links{current, previous})
	}
	return d.deploy(ctx, links{current, previous})
}

func (d deployment) deploy(ctx context.Context, before links) error {
	if err := d.upload(ctx, before); err != nil {
		return err
	}
	err := d.step("check the configuration", func() error { return d.run(ctx, checkConfig(path.Join(root, d.target), d.owner)) })
	if err != nil {
		return err
	}
	after := links{current: d.target, previous: before.current}
	if before.current == d.target { // an earlier run got this far
		after, before.current = before, before.previous
	}
	if err := d.activate(ctx, after); err != nil && before.current != "" {
		return errors.Join(err, d.activate(ctx, before))
	} else if err != nil {
		return err
	}
	return d.prune(after)
}

func (d deployment) rollBack(ctx context.Context, before links) error {
	switch {
	case before.current != d.target:
		d.log.Printf("%s: does not run %s", d.host, d.target)
		return nil
	case before.previous == "" || before.previous == d.target:
		return fmt.Errorf("%s has no release to go back to", d.host)
	}
	return d.activate(ctx, links{current: before.previous, previous: before.previous})
}

// upload mirrors the release. One that a link leads to is only compared.
func (d deployment) upload(ctx context.Context, before links) error {
	inUse := d.target == before.current || d.target == before.previous
	res, err := d.runner.Upload(ctx, d.host, runner.Upload{
		Local: d.release, Remote: path.Join(root, d.target), Parents: true, Owner: d.owner, Group: d.owner,
		Delete: true, Exclude: []string{".git/", "*.log"}, Sync: true, DryRun: d.dryRun || inUse,
	})
	if err != nil {
		return err
	}
	if inUse && res.Changed {
		return fmt.Errorf("%s has other files as %s, which is in use: give the release a new name", d.host, d.target)
	}
	for _, c := range res.Changes.All() {
		d.say(fmt.Sprintf("%s %q", c.Action, path.Join(d.target, c.Path)))
	}
	return nil
}

// activate sets the links, and restarts the service.
func (d deployment) activate(ctx context.Context, to links) error {
	return d.step(fmt.Sprintf("switch to %q", to.current), func() error {
		if to.previous != "" {
			if err := d.files.Symlink(to.previous, "previous"); err != nil {
				return err
			}
		}
		if err := d.files.Symlink(to.current, "current"); err != nil {
			return err
		}
		if err := d.run(ctx, restart); err != nil {
			return err
		}
		return d.run(ctx, healthy)
	})
}

// prune removes the releases that no link leads to, but for the newest few.
func (d deployment) prune(inUse links) error {
	entries, err := d.files.ReadDir("releases")
	if err != nil {
		return unlessMissing(err) // in the dry run of a first deployment
	}
	var old []fs.FileInfo
	for _, e := range entries {
		info, err := e.Info()
		if err != nil {
			return err
		}
		if name := "releases/" + e.Name(); e.IsDir() && name != inUse.current && name != inUse.previous {
			old = append(old, info)
		}
	}
	slices.SortStableFunc(old, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, info := range old[:max(len(old)-d.keep, 0)] {
		name := "releases/" + info.Name()
		if err := d.step(fmt.Sprintf("remove %q", name), func() error { return d.files.RemoveAll(name) }); err != nil {
			return err
		}
	}
	return nil
}

// step says what comes next, and does it unless this is a dry run.
func (d deployment) step(what string, do func() error) error {
	d.say(what)
	if d.dryRun {
		return nil
	}
	return do()
}

func (d deployment) say(what string) { d.log.Printf("%s: %s", d.host, what) }

func (d deployment) run(ctx context.Context, cmd runner.Command) error {
	_, err := d.runner.Run(ctx, d.host, cmd)
	return err
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
