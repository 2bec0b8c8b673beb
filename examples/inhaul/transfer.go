package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// transferred is what put and get add to a record.
type transferred struct {
	Changed      *bool  `json:"changed,omitempty"`
	Files        *int   `json:"files,omitempty"`
	Unchanged    *int   `json:"unchanged,omitempty"`
	Bytes        *int64 `json:"bytes,omitempty"`
	ResumedBytes *int64 `json:"resumed_bytes,omitempty"`
	Verified     *bool  `json:"verified,omitempty"`
}

func (a *app) put(ctx context.Context, words []string) error {
	local, err := expandHome(words[0])
	if err != nil {
		return err
	}
	up := runner.Upload{Local: local, Remote: remotePath(words[1]), Parents: a.parents, Mode: a.mode, MaxBytes: a.maxBytes}
	if err := up.Validate(); err != nil {
		return err
	}
	if _, err := os.Stat(local); err != nil { // once, and not after a login to every host
		return err
	}
	if a.journal != "" {
		version, err := fingerprint(local)
		if err != nil {
			return err
		}
		a.journalKey = append(a.journalKey, version, a.mode.String())
	}
	return a.each(ctx, func(ctx context.Context, t *hostRun) (report, error) {
		up := up
		up.Progress = t.meter.set
		return transferReport(a.client.Upload(ctx, t.host, up))
	})
}

func (a *app) get(ctx context.Context, words []string) error {
	dir, err := expandHome(words[1])
	if err != nil {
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
		return transferReport(a.client.Download(ctx, t.host, runner.Download{
			Remote: remotePath(words[0]), Local: filepath.Join(dir, name) + "/", Parents: true,
			Mode: a.mode, MaxBytes: a.maxBytes, AnyLinks: a.anyLinks, Progress: t.meter.set,
		}))
	})
}

// remotePath reads ~/name as scp does: a relative path starts in the login's home.
func remotePath(name string) string {
	if name == "~" || strings.HasPrefix(name, "~/") {
		return "./" + strings.TrimLeft(name[1:], "/")
	}
	return name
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

func transferReport(res runner.TransferResult, err error) (report, error) {
	r := report{extras: extras{transferred: transferred{&res.Changed, &res.Files, &res.Unchanged, &res.Bytes, &res.Resumed, &res.Verified}}}
	switch {
	case !res.Changed && err != nil:
		return r, err
	case !res.Changed:
		r.Note = "unchanged"
	default:
		r.Note = fmt.Sprintf("changed: %s, %s", plural(res.Files, "file"), byteSize(res.Bytes))
		if res.Resumed > 0 {
			r.Note += ", after " + byteSize(res.Resumed) + " from an earlier try"
		}
		if res.Unchanged > 0 {
			r.Note += fmt.Sprintf("; %d unchanged", res.Unchanged)
		}
	}
	if err == nil && !res.Verified {
		r.Note += " (not verified by a checksum)"
	}
	return r, err
}
