package main

import (
	"errors"
	"flag"
	"fmt"
	"reflect"
)

// changeFlags are the flags of put and get that say how files are changed.
type changeFlags struct {
	owner, group, validate             string
	keepMode, backup, followLink, sync bool
	deletes, deleteAnyway              bool
	exclude                            []string
	dryRun, diff                       bool
}

// transferFlags returns the names of the flags that put and get share, and own.
func transferFlags(own ...string) []string {
	return append(own, "mode", "max-bytes", "keep-mode", "backup", "follow-link", "sync", "delete", "delete-anyway", "exclude", "dry-run", "diff")
}

func (c *changeFlags) addTo(flags *flag.FlagSet) {
	for name, set := range map[string]setter{
		"owner":    text(&c.owner),
		"group":    text(&c.group),
		"validate": once(&c.validate),
		"exclude":  repeated(&c.exclude, text),
	} {
		flags.Func(name, "", set)
	}
	for name, on := range map[string]*bool{
		"keep-mode":     &c.keepMode,
		"backup":        &c.backup,
		"follow-link":   &c.followLink,
		"sync":          &c.sync,
		"delete":        &c.deletes,
		"delete-anyway": &c.deleteAnyway,
		"dry-run":       &c.dryRun,
		"diff":          &c.diff,
	} {
		flags.BoolVar(on, name, false, "")
	}
}

// keyChangeFlags adds the flags to the journal's key. Without any it adds nothing, so
// that a journal from a release which lacked them still opens.
func (a *app) keyChangeFlags() error {
	if a.journal == "" || reflect.DeepEqual(a.change, changeFlags{}) {
		return nil
	}
	if a.change.dryRun {
		return errors.New("--dry-run and --journal exclude each other: the journal would record work that was not done")
	}
	a.journalKey = append(a.journalKey, fmt.Sprintf("%+v", a.change))
	return nil
}
