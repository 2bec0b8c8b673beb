package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

func (a *app) put(ctx context.Context, words []string) error {
	sources, remote, err := splitOperands(words)
	if err != nil {
		return err
	}
	c := a.change
	up := runner.Upload{
		Remote: a.transferPath(remote), Parents: a.parents, Mode: a.mode, MaxBytes: a.maxBytes,
		Owner: c.owner, Group: c.group, ValidateWith: c.validate, KeepMode: c.keepMode, Backup: c.backup, FollowLink: c.followLink,
		Sync: c.sync, Delete: c.deletes, DeleteAnyway: c.deleteAnyway, Exclude: c.exclude, DryRun: c.dryRun, Diff: c.diff,
	}
	if len(sources) > 1 && !strings.HasSuffix(up.Remote, "/") {
		up.Remote += "/"
	}
	for i := range sources {
		if sources[i], err = expandHome(sources[i]); err != nil {
			return err
		}
		up.Local = sources[i]
		if err := a.checkUpload(up); err != nil {
			return err
		}
	}
	if err := a.keyChangeFlags(); err != nil {
		return err
	}
	return a.each(ctx, func(ctx context.Context, t *hostRun) (report, error) {
		return a.transferAll(sources, func(source string) (runner.TransferResult, error) {
			up := up
			up.Local, up.Progress = source, t.meter.set
			return a.client.Upload(ctx, t.host, up)
		})
	})
}

// checkUpload finds a bad upload once, and not after a login to every host. It adds the
// source to the journal's key.
func (a *app) checkUpload(up runner.Upload) error {
	if err := up.Validate(); err != nil {
		return err
	}
	if _, err := os.Stat(up.Local); err != nil || a.journal == "" {
		return err
	}
	version, err := fingerprint(up.Local)
	a.journalKey = append(a.journalKey, version, a.mode.String())
	return err
}

func (a *app) get(ctx context.Context, words []string) error {
	sources, dir, err := splitOperands(words)
	if err != nil {
		return err
	}
	if dir, err = expandHome(dir); err != nil {
		return err
	}
	for i := range sources {
		sources[i] = a.transferPath(sources[i])
	}
	c := a.change
	down := runner.Download{
		Remote: sources[0], Local: dir, Parents: true, Mode: a.mode, MaxBytes: a.maxBytes, AnyLinks: a.anyLinks,
		KeepMode: c.keepMode, Backup: c.backup, FollowLink: c.followLink, Sync: c.sync,
		Delete: c.deletes, DeleteAnyway: c.deleteAnyway, Exclude: c.exclude, DryRun: c.dryRun, Diff: c.diff,
	}
	if err := cmp.Or(down.Validate(), a.keyChangeFlags()); err != nil {
		return err
	}
	return a.each(ctx, func(ctx context.Context, t *hostRun) (report, error) {
		name := t.host.Name
		if name == "." || !filepath.IsLocal(name) || filepath.Base(name) != name {
			return report{}, &transport.Error{
				Host: name, Kind: transport.ErrConfig, Effect: transport.NotStarted,
				Err: errors.New("the host's name cannot be that of a directory"),
			}
		}
		return a.transferAll(sources, func(source string) (runner.TransferResult, error) {
			down := down
			down.Remote, down.Local, down.Progress = source, filepath.Join(dir, name)+"/", t.meter.set
			return a.client.Download(ctx, t.host, down)
		})
	})
}

// splitOperands returns the sources and the destination. Several sources go into one
// directory, so each needs a name of its own there.
func splitOperands(words []string) (sources []string, destination string, err error) {
	if slices.Contains(words, "") {
		return nil, "", errors.New("a path is empty")
	}
	sources, destination = slices.Clone(words[:len(words)-1]), words[len(words)-1]
	if len(sources) == 1 {
		return sources, destination, nil
	}
	named := map[string]string{}
	for _, source := range sources {
		switch name := sourceName(source); {
		case name == "." || name == ".." || name == "/" || source == "~" || source == "~/":
			return nil, "", fmt.Errorf("%q has no name of its own, which each of several sources needs", source)
		case named[name] != "":
			return nil, "", fmt.Errorf("%q and %q would both become %q", named[name], source, name)
		default:
			named[name] = source
		}
	}
	return sources, destination, nil
}

func sourceName(source string) string { return filepath.ToSlash(filepath.Base(source)) }

// remotePath reads ~/name as scp does: over SSH, a relative path starts in the login's home.
func remotePath(name string) string {
	if name == "~" || strings.HasPrefix(name, "~/") {
		return "./" + strings.TrimLeft(name[1:], "/")
	}
	return name
}

// transferPath is remotePath with a warning for a leading ~, which no host expands.
func (a *app) transferPath(name string) string {
	taken := remotePath(name)
	switch {
	case taken != name:
		a.screen.warn(fmt.Sprintf("hosts do not expand ~: %q is taken as %q, which starts where commands do (over SSH, in the login's home)", name, taken))
	case strings.HasPrefix(name, "~"):
		a.screen.warn(fmt.Sprintf("hosts do not expand ~: %q is taken literally", name))
	}
	return taken
}

// fingerprint tells one version of a file or a tree from the next, so that a
// journal never leaves half of the hosts with each.
func fingerprint(root string) (string, error) {
	root, err := filepath.EvalSymlinks(root)
	if err != nil {
		return "", err
	}
	digest := sha256.New()
	err = filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			fmt.Fprintln(digest, name, info.Mode(), info.Size(), info.ModTime().UnixNano())
		}
		return err
	})
	return fmt.Sprintf("%x", digest.Sum(nil)), err
}
