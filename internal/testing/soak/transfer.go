package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/inhaul/inhaul/transport"
)

// resumable is the size from which an interrupted transfer leaves a part to go on from.
const resumable = 8 << 20

// A piece is one file of a transfer.
type piece struct {
	name     string // under the operation's directory, at both ends
	old, new []byte // old is nil if the destination does not exist
}

func (op *operation) pieces() []piece {
	names := []string{"it"}
	if op.plan.Mode == tree || op.plan.Mode == mirror {
		names = []string{"it/a", "it/b c", "it/sub/d", "it/sub/deep/e"}
	}
	var pieces []piece
	for i, name := range names {
		from, to := op.plan.Size*i/len(names), op.plan.Size*(i+1)/len(names)
		p := piece{name: name, new: op.content()[from:to]}
		if op.plan.replaces && i%2 == 0 {
			// Of the same size, so that only the content tells them apart.
			p.old = op.blob[op.plan.Skip+1:][from:to]
		}
		pieces = append(pieces, p)
	}
	return pieces
}

// ends returns the operation's directories, as this process sees them.
func (op *operation) ends() (source, destination string) {
	local, remote := filepath.Join(op.dir, op.plan.tag()), op.link.host.file("files", op.plan.tag())
	if op.plan.Kind == upload {
		return local, remote
	}
	return remote, local
}

func (op *operation) stageFiles() error {
	source, destination := op.ends()
	err := makeDir(destination)
	if op.plan.Mode == mirror {
		err = errors.Join(err, stageMirror(destination))
	}
	for _, p := range op.pieces() {
		if err = errors.Join(err, plant(source, p.name, p.new)); p.old != nil {
			err = errors.Join(err, plant(destination, p.name, p.old))
		}
	}
	return err
}

// plant writes a file that the hosts' account owns, as it does the way there.
func plant(dir, name string, content []byte) error {
	for parent := filepath.Dir(name); parent != "."; parent = filepath.Dir(parent) {
		if err := makeDir(filepath.Join(dir, parent)); err != nil {
			return err
		}
	}
	return errors.Join(makeDir(dir), writeOwned(filepath.Join(dir, name), content, 0o644))
}

// transfer tries once more after a failure, over whatever that has left.
func (op *operation) transfer() {
	op.check(op.stageFiles())
	o := order{Verb: doUpload, Cancel: op.plan.cancel, Local: filepath.Join(controllerDir, op.plan.tag(), "it"), Remote: fmt.Sprintf("files/%s/it", op.plan.tag())}
	if op.link.target.Route == chroot { // whose commands start in /
		o.Remote = homeDir + "/" + o.Remote
	}
	if op.plan.Kind == download {
		o.Verb = doDownload
	}
	op.last = op.call(op.firstCaller(), o)
	if !op.last.succeeded() {
		op.auditFiles()
		op.orphaned = op.last.unanswered
		untouched := op.last.untouched()
		time.Sleep(op.plan.delay)
		o.Cancel = 0
		if op.last = op.call(op.steady, o); !untouched && !op.last.succeeded() {
			op.last.Effect = transport.Unknown
		}
	}
	source, _ := op.ends()
	op.check(os.RemoveAll(source))
}

// untouched reports whether a transfer claims to have put no file in place.
func (r report) untouched() bool {
	return r.Effect == transport.NotStarted || r.Effect == transport.Stopped
}

// auditFiles checks that each file is as it was or whole, as the call said.
func (op *operation) auditFiles() {
	r := op.last
	if op.plan.Kind == download && op.plan.Mode == stream {
		if r.succeeded() && !r.Stdout.is(op.content()) {
			op.breach(falseSuccess, "the writer got %d bytes that are not the file", r.Stdout.Size)
		}
		return
	}
	_, destination := op.ends()
	if op.plan.Mode == mirror {
		op.auditMirror(destination)
	}
	for _, p := range op.pieces() {
		got, found := op.readFile(filepath.Join(destination, p.name))
		isNew, isOld := found && bytes.Equal(got, p.new), found == (p.old != nil) && bytes.Equal(got, p.old)
		switch {
		case !isNew && !isOld:
			op.breach(damagedFile, "%s, with %d bytes, is neither as it was nor whole: %q", p.name, len(got), r.Err)
		case !isNew && r.succeeded():
			op.breach(falseSuccess, "%s is as it was", p.name)
		case !isOld && r.untouched():
			op.breach(wrongError, "%s was put in place, yet the effect is %v: %s", p.name, r.Effect, r.Err)
		}
	}
}

// auditTemporaryFiles looks for temporary files, once the hosts are at rest.
func (op *operation) auditTemporaryFiles() {
	if op.orphaned && (op.plan.Kind == download || op.link.target.Route == local) {
		return // Nobody was left on this side to remove them.
	}
	if op.plan.Kind == upload && op.link.host.rebootedWithin(op.began, op.ended.Add(endWithin)) {
		return // Nor on that one.
	}
	_, destination := op.ends()
	op.check(filepath.WalkDir(destination, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !strings.HasPrefix(entry.Name(), ".") {
			return err
		}
		if op.plan.Size < resumable || op.last.succeeded() || !strings.HasSuffix(path, ".part") {
			op.breach(leftoverFile, "%s is still there", strings.TrimPrefix(path, destination+"/"))
		}
		return nil
	}))
}
