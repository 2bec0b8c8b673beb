package errno

import (
	"errors"
	"io/fs"
	"syscall"
	"testing"
)

func TestCause(t *testing.T) {
	const name = "/a: No such file or directory\nb"
	for stderr, want := range map[string]error{
		"rm: can't remove '" + name + "': Permission denied":                  fs.ErrPermission,
		"rm: /a/b: Permission denied\nrm: /a: Directory not empty":            fs.ErrPermission,
		"chgrp: you are not a member of group wheel":                          fs.ErrPermission,
		"sh: /a: cannot open [Not a directory]":                               syscall.ENOTDIR,
		"sh: 1: cannot create /a/b: Directory nonexistent":                    fs.ErrNotExist,
		"mv: illegal option -- T\nusage: mv\nmv: rename: Is a directory\r\n ": syscall.EISDIR,
	} {
		if got := Cause(stderr, name); !errors.Is(got, want) {
			t.Errorf("%q gives %v, want %v", stderr, got, want)
		}
	}
}

func TestAMessageReadsBack(t *testing.T) {
	errs := []error{fs.ErrNotExist, fs.ErrExist, fs.ErrPermission}
	for _, known := range endings() {
		errs = append(errs, known.errno)
	}
	for _, err := range errs {
		if got := Cause(Message(err)); !errors.Is(got, err) {
			t.Errorf("%v reads back as %v", err, got)
		}
	}
}
