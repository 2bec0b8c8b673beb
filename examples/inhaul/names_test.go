//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"os"
	"testing"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/transport"
)

func TestMessagesNameFlags(t *testing.T) {
	for message, want := range map[string]string{
		"quiet for 1s (WithIdleTimeout); stopped":  "quiet for 1s (--idle-timeout); stopped",
		"sshtransport.WithLegacyAlgorithms allows": "--legacy-algorithms allows",
		`open "Parents" (Parents)`:                 `open "Parents" (--parents)`,
		"Without (Debian) WithNothing":             "Without (Debian) WithNothing",
	} {
		e := &transport.Error{Kind: transport.ErrConfig, Err: errors.New(message)}
		equal(t, "text", explain(e), want)
		data, err := json.Marshal(newJSONError(e))
		check(t, err)
		var got struct{ Message string }
		check(t, json.Unmarshal(data, &got))
		equal(t, "JSON", got.Message, want)
	}
}

func TestAnInventoryScriptThatHangsNamesItsFlag(t *testing.T) {
	t.Parallel()
	if !lab.Isolate(t, lab.Isolation{}) {
		return
	}
	u := newUser(t)
	check(t, os.Chmod(u.write("slow", "#!/bin/sh\nsleep 600\n"), 0o700))
	matches(t, u.run(exitUsage, "hosts", "-i", "slow", "--inventory-timeout", "300ms").stderr.String(), `\(--inventory-timeout\)`)
	lab.Local(t).WaitNoProcesses(t)
}
