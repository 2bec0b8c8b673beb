package main

import (
	"fmt"
	"strings"

	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// transferred is what put and get add to a record.
type transferred struct {
	Changed      *bool    `json:"changed,omitempty"`
	Files        *int     `json:"files,omitempty"`
	Unchanged    *int     `json:"unchanged,omitempty"`
	Bytes        *int64   `json:"bytes,omitempty"`
	ResumedBytes *int64   `json:"resumed_bytes,omitempty"`
	Verified     *bool    `json:"verified,omitempty"`
	ReusedBytes  int64    `json:"reused_bytes,omitempty"`
	NotSet       string   `json:"not_set,omitempty"`
	DryRun       bool     `json:"dry_run,omitempty"`
	Changes      []change `json:"changes,omitzero"`
}

// A change is one of a record's changes.
type change struct {
	Path   string           `json:"path"`
	Action transport.Action `json:"action"`
	Diff   string           `json:"diff,omitempty"`
}

// transferAll moves one source after another until one fails, and reports them as one.
func (a *app) transferAll(sources []string, move func(source string) (runner.TransferResult, error)) (report, error) {
	sum := runner.TransferResult{Verified: true}
	changes := []change{}
	var err error
	for _, source := range sources {
		var res runner.TransferResult
		res, err = move(source)
		sum.Changed, sum.Verified = sum.Changed || res.Changed, sum.Verified && res.Verified
		sum.Files, sum.Unchanged = sum.Files+res.Files, sum.Unchanged+res.Unchanged
		sum.Bytes, sum.Resumed, sum.Reused = sum.Bytes+res.Bytes, sum.Resumed+res.Resumed, sum.Reused+res.Reused
		sum.NotSet |= res.NotSet
		for _, c := range res.Changes.All() {
			if len(sources) > 1 && c.InTree {
				c.Path = strings.TrimSuffix(sourceName(source)+"/"+c.Path, "/.")
			}
			changes = append(changes, change{c.Path, c.Action, c.Diff})
		}
		if err != nil {
			break
		}
	}
	r := report{extras: extras{transferred: transferred{
		&sum.Changed, &sum.Files, &sum.Unchanged, &sum.Bytes, &sum.Resumed, &sum.Verified, sum.Reused,
		sum.NotSet.String(), a.change.dryRun, changes,
	}}}
	if !sum.Changed && err != nil {
		return r, err
	}
	r.Note = describeTransfer(sum, a.change.dryRun)
	if err == nil && !sum.Verified {
		r.Note += " (not verified by a checksum)"
	}
	if sum.NotSet != 0 {
		r.Note += " (could not set: " + sum.NotSet.String() + ")"
	}
	if a.change.dryRun || a.change.diff || a.change.deletes {
		r.Note += describeChanges(changes)
	}
	return r, err
}

func describeTransfer(res runner.TransferResult, dryRun bool) string {
	if !res.Changed {
		return "unchanged"
	}
	note := fmt.Sprintf("changed: %s, %s", plural(res.Files, "file"), byteSize(res.Bytes))
	if dryRun {
		note = "would change: " + plural(res.Files, "file")
	}
	if res.Resumed > 0 {
		note += ", after " + byteSize(res.Resumed) + " from an earlier try"
	}
	if res.Reused > 0 {
		note += ", beside " + byteSize(res.Reused) + " that was there"
	}
	if res.Unchanged > 0 {
		note += fmt.Sprintf("; %d unchanged", res.Unchanged)
	}
	return note
}

// describeChanges returns a line for each change and its diff, each after a newline.
func describeChanges(changes []change) string {
	var text strings.Builder
	for _, change := range changes {
		fmt.Fprintf(&text, "\n%s %s", change.Action, oneLine(change.Path))
		if change.Diff != "" {
			text.WriteString("\n" + strings.TrimSuffix(change.Diff, "\n"))
		}
	}
	return text.String()
}
