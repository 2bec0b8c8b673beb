package shellstore

import (
	"context"
	"fmt"
	"io/fs"

	"github.com/inhaul/inhaul/internal/transfer"
)

// Stage implements [transfer.Store].
func (s *Store) Stage(ctx context.Context, paths []string, _ string) ([]string, error) {
	name := transfer.TempName()
	var dirs []string
	var steps []transfer.Step
	staged, _ := transfer.StageInDirs(paths, func(parent string) (string, error) {
		dir := transfer.Join(parent, name)
		dirs, steps = append(dirs, dir), append(steps, transfer.Step{Op: transfer.Mkdir, Path: dir, Mode: transfer.PrivateDir})
		return dir, nil
	})
	// The agent learns of the directories first, so that it can always remove them.
	for _, b := range batches("", dirs, "") {
		s.agent.send(&call{line: "add_staging_dirs " + word(b.line)})
	}
	return staged, s.Apply(ctx, steps)
}

// Unstage implements [transfer.Store]. It does not wait: the agent takes calls in order.
func (s *Store) Unstage(context.Context) error {
	s.agent.send(&call{line: "unstage"})
	return nil
}

// A command is the words that go around the paths of steps.
type command struct {
	op            transfer.Op
	before, after string
	only          string // the one path, if the command takes no more
}

// Apply implements [transfer.Store].
func (s *Store) Apply(ctx context.Context, steps []transfer.Step) error {
	return s.ApplyInOrder(ctx, [][]transfer.Step{steps})
}

// ApplyInOrder implements [transfer.Unpacker].
func (s *Store) ApplyInOrder(ctx context.Context, batches [][]transfer.Step) error {
	var calls []batch
	var ops []transfer.Op
	for _, steps := range batches {
		moreCalls, moreOps := callsFor(steps)
		calls, ops = append(calls, moreCalls...), append(ops, moreOps...)
	}
	if err := s.askAll(ctx, calls); err != nil {
		return err
	}
	for i, b := range calls {
		if b.failed() {
			return b.failure(string(ops[i]), b.paths...)
		}
	}
	return nil
}

// callsFor returns the calls that take steps, and what each does. Steps that differ only
// in their path share a process.
func callsFor(steps []transfer.Step) (calls []batch, ops []transfer.Op) {
	var commands []command
	paths := map[command][]string{}
	for _, step := range steps {
		for _, c := range commandsFor(step) {
			if paths[c] == nil {
				commands = append(commands, c)
			}
			paths[c] = append(paths[c], step.Path)
		}
	}
	for _, c := range commands {
		for _, b := range batches("try "+c.before, paths[c], c.after) {
			calls, ops = append(calls, b), append(ops, c.op)
		}
	}
	return calls, ops
}

// commandsFor returns the commands that take a step, in order.
func commandsFor(step transfer.Step) []command {
	c := command{op: step.Op}
	switch step.Op {
	case transfer.Mkdir:
		return mkdirCommands(step)
	case transfer.Symlink:
		c.before, c.only = "make_link "+word(step.To), step.Path
	case transfer.Chown:
		c.before = chownWords(step.Owner)
	case transfer.Chmod:
		c.before = "chmod " + octal(step.Mode)
	case transfer.Chtimes:
		c.before = "set_time " + step.ModTime.UTC().Format("200601021504.05")
	case transfer.Rename:
		// Given the directory, mv replaces a link to another; given the link, it would follow it.
		c.before, c.after, c.only = "mv -f", pathWord(step.To), step.Path
		_, oldName := transfer.Split(step.Path)
		if dir, name := transfer.Split(step.To); name == oldName {
			c.after, c.only = pathWord(dir+"/"), ""
		}
	case transfer.Remove:
		c.before = "rm -f"
	case transfer.RemoveDir:
		c.before = "rmdir"
	case transfer.Link:
		c.before, c.only = "link_or_copy "+pathWord(step.To), step.Path
	case transfer.Copy:
		c.before, c.only = "append_range "+rangeWords(transfer.Span{Path: step.To, Offset: step.Offset, Length: step.Length}), step.Path
	case transfer.KeepACL:
		c.before = "keep_acls"
	case transfer.Sync:
		c.before = "sync_paths"
	}
	return []command{c}
}

func mkdirCommands(step transfer.Step) []command {
	mkdir := command{op: step.Op, before: fmt.Sprintf("make_dirs %03o", ^step.Mode&fs.ModePerm)}
	if step.Mode == step.Mode.Perm() || step.Mode == transfer.PrivateDir {
		return []command{mkdir}
	}
	// With four digits, GNU's chmod leaves an inherited setgid bit.
	return []command{mkdir, {op: step.Op, before: "chmod " + octal(step.Mode)[1:], only: step.Path}}
}

func chownWords(o transfer.Owner) string {
	switch {
	case o.UID < 0:
		return fmt.Sprint("chgrp -h ", o.GID)
	case o.GID < 0:
		return fmt.Sprint("chown -h ", o.UID)
	}
	return fmt.Sprintf("chown -h %d:%d", o.UID, o.GID)
}
