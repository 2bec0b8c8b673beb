package temporalrunner

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// An upload is the part of a [runner.Upload] that may enter the history. It needs format 3.
type upload struct {
	Local        string        `json:"local"`
	Remote       string        `json:"remote"`
	Parents      bool          `json:"parents,omitempty"`
	Mode         fs.FileMode   `json:"mode,omitempty"`
	KeepMode     bool          `json:"keep_mode,omitempty"`
	Owner        string        `json:"owner,omitempty"`
	Group        string        `json:"group,omitempty"`
	ValidateWith string        `json:"validate_with,omitempty"`
	Backup       bool          `json:"backup,omitempty"`
	FollowLink   bool          `json:"follow_link,omitempty"`
	Sync         bool          `json:"sync,omitempty"`
	Delete       bool          `json:"delete,omitempty"`
	DeleteAnyway bool          `json:"delete_anyway,omitempty"`
	Exclude      []string      `json:"exclude,omitempty"`
	DryRun       bool          `json:"dry_run,omitempty"`
	Diff         bool          `json:"diff,omitempty"`
	User         string        `json:"user,omitempty"`
	MaxBytes     int64         `json:"max_bytes,omitempty"`
	Limits       runner.Limits `json:"limits,omitzero"`
}

// forRunner returns u as a worker carries it out. With nil files it would read the worker's disk.
func (u *upload) forRunner(files fs.FS) runner.Upload {
	return runner.Upload{
		FS: files, Local: u.Local, Remote: u.Remote, Parents: u.Parents, Mode: u.Mode, KeepMode: u.KeepMode,
		Owner: u.Owner, Group: u.Group, ValidateWith: u.ValidateWith, Backup: u.Backup, FollowLink: u.FollowLink, Sync: u.Sync,
		Delete: u.Delete, DeleteAnyway: u.DeleteAnyway, Exclude: u.Exclude, DryRun: u.DryRun, Diff: u.Diff,
		BecomeUser: u.User, MaxBytes: u.MaxBytes, Limits: u.Limits,
	}
}

// text returns all the text in u, which may be nil.
func (u *upload) text() string {
	if u == nil {
		return ""
	}
	return strings.Join(slices.Concat([]string{u.Local, u.Remote, u.Owner, u.Group, u.ValidateWith, u.User}, u.Exclude), " ")
}

func (w Work) upload() (*upload, error) {
	up := w.Upload
	u := &upload{
		Local: up.Local, Remote: up.Remote, Parents: up.Parents, Mode: up.Mode, KeepMode: up.KeepMode,
		Owner: up.Owner, Group: up.Group, ValidateWith: up.ValidateWith, Backup: up.Backup, FollowLink: up.FollowLink, Sync: up.Sync,
		Delete: up.Delete, DeleteAnyway: up.DeleteAnyway, Exclude: up.Exclude, DryRun: up.DryRun, Diff: up.Diff,
		User: up.BecomeUser, MaxBytes: up.MaxBytes, Limits: up.Limits,
	}
	switch text := u.text(); {
	case !reflect.ValueOf(w.Command).IsZero() || len(w.EnvVars) > 0:
		return nil, errors.New("a run with Work.Upload cannot have Work.Command or Work.EnvVars; start one run after the other")
	case up.FS != nil || up.Reader != nil || up.Progress != nil:
		return nil, errors.New("the upload is made by other machines, so it cannot have FS, Reader or Progress")
	case !fs.ValidPath(up.Local):
		return nil, fmt.Errorf(`the upload's Local (%.80q) has to be a path inside the workers' Config.Files, such as "app/conf", or "." for all of it`, up.Local)
	case len(text) > maxTextBytes:
		return nil, fmt.Errorf("the upload's paths, patterns and validator are too large for Temporal: %d bytes, and the most is %d", len(text), maxTextBytes)
	case !utf8.ValidString(text):
		return nil, errors.New("the upload has text that is not UTF-8, so Temporal's JSON would change it")
	}
	return u, u.forRunner(embed.FS{}).Validate()
}

// uploadHost is runHost for an upload. Unlike a job, an upload ends with its activity, so
// the next worker repeats one that was interrupted.
func (s *shardRun) uploadHost(ctx context.Context, k int) *Result {
	before := stage(s.Stages[k])
	switch {
	case s.Mode == modeStop:
		halted := s.Halt
		halted.Phase, halted.Effect = transport.PhaseTransfer, transport.Unknown
		s.mark(k, finishedKeep, halted)
		return nil
	case s.Mode == modeFinish && before != begun:
		s.mark(k, finishedKeep, abandoned(transport.PhaseTransfer, "its worker has gone, and the run has halted", 0, ""))
		return nil
	}

	transfer, err := s.runUpload(ctx, k)
	e := transport.ErrorOf(err)
	lost := s.stopIfLost()
	if e != nil && (lost || ctx.Err() != nil) {
		if e.Effect == transport.NotStarted {
			s.mark(k, returned, outcome{})
		} else {
			s.mark(k, returnedBegun, outcome{})
		}
		return nil
	}
	res := s.result(k, runner.Result{Duration: transfer.Duration}, nil)
	res.Transfer, res.Repeated = &transfer, before != fresh
	if e != nil {
		res.Err, res.ExitCode = e, -1
		if res.Repeated {
			e.Effect = transport.Unknown // the earlier attempt may have written
		}
	}
	return &res
}

func (s *shardRun) runUpload(ctx context.Context, k int) (runner.TransferResult, error) {
	if s.Files == nil {
		return runner.TransferResult{}, s.setupError(k, "upload", errors.New("the worker has no Config.Files to upload from"))
	}
	host, err := s.resolve(ctx, s.Hosts[k], s.Identities[k])
	if err != nil {
		return runner.TransferResult{}, s.setupError(k, "resolve", err)
	}
	s.mark(k, watching, outcome{})
	return s.Runner.Upload(ctx, host, s.Upload.forRunner(s.Files))
}
