package main

import (
	"errors"
	"os"
	"path/filepath"
)

const mirrorExclude = "*.log"

// The names here are under the destination of an operation, whose mirror is "it".

// sparedFiles are beside the mirror, behind its links, or excluded.
func sparedFiles() []string { return []string{"it.old", "outside/precious", "it/kept.log"} }

// staleFiles are what the source lacks.
func staleFiles() []string { return []string{"it/stale", "it/gone/deep/stale"} }

// staleLinks lead out of the mirror.
func staleLinks() map[string]string {
	return map[string]string{"it/way out": "../outside", "it/gone/way out": "../../outside/precious"}
}

func stageMirror(destination string) (err error) {
	for _, name := range append(sparedFiles(), staleFiles()...) {
		err = errors.Join(err, plant(destination, name, []byte(name)))
	}
	for name, target := range staleLinks() {
		err = errors.Join(err, os.Symlink(target, filepath.Join(destination, name)))
	}
	return err
}

// auditMirror checks that just what the source lacks was deleted.
func (op *operation) auditMirror(destination string) {
	for _, name := range sparedFiles() {
		if content, _ := op.readFile(filepath.Join(destination, name)); string(content) != name {
			op.breach(wrongDelete, "%s is gone or changed: %q", name, op.last.Err)
		}
	}
	for _, name := range []string{"it/stale", "it/gone", "it/way out"} {
		if _, err := os.Lstat(filepath.Join(destination, name)); err == nil && op.last.succeeded() {
			op.breach(falseSuccess, "the mirror still has %s", name)
		}
	}
}
