package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/inhaul/inhaul/inventory"
	"github.com/inhaul/inhaul/runner"
	"github.com/inhaul/inhaul/transport"
)

// maxScriptFile is well above the library's own limit, whose error then applies.
const maxScriptFile = 16 << 20

func (a *app) script(ctx context.Context, words []string) error {
	source, err := interruptible(ctx, func() ([]byte, error) { return readScript(words[0]) })
	if err != nil {
		return err
	}
	a.journalKey = append(a.journalKey, fmt.Sprintf("%x", sha256.Sum256(source)))
	cmd, in, err := a.shellCommand(ctx, words)
	if err != nil {
		return err
	}
	defer in.close()
	script := runner.Script{Name: filepath.Base(words[0]), Source: string(source), Args: words[1:], Env: cmd.Env, Dir: cmd.Dir, PTY: cmd.PTY}
	// A faulty script is reported once, and not for every host.
	if _, err := runner.RunScript(ctx, dryRunner{}, inventory.Host{}, script); err != nil {
		return fmt.Errorf("%s: %w", words[0], transport.ErrorOf(err).Err)
	}
	return a.each(ctx, func(ctx context.Context, t *hostRun) (report, error) {
		script := script
		script.Stdin = in.reader()
		script.Stdout, script.Stderr = t.streams()
		res, err := runner.RunScript(ctx, a.client, t.host, script)
		return reportOf(res), err
	})
}

func readScript(name string) ([]byte, error) {
	name, err := expandHome(name)
	if err != nil {
		return nil, err
	}
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	source, err := io.ReadAll(io.LimitReader(f, maxScriptFile+1))
	if len(source) > maxScriptFile {
		return nil, fmt.Errorf("%s is too large for a script: copy it with put, and then run it", name)
	}
	return source, err
}

// A dryRunner runs nothing.
type dryRunner struct{ runner.Runner }

func (dryRunner) Run(context.Context, inventory.Host, runner.Command) (runner.Result, error) {
	return runner.Result{}, nil
}
