// Package errno reads the cause of a failure from what a host's tools print in the C locale.
package errno

import (
	"errors"
	"strings"
	"syscall"

	"github.com/inhaul/inhaul/internal/text/hosttext"
)

type ending struct {
	text  string
	errno syscall.Errno
}

// endings lists how the messages of glibc, musl, the BSDs and dash end. The usual one for an errno comes first.
func endings() []ending {
	return []ending{
		{"no such file or directory", syscall.ENOENT}, {"no such file", syscall.ENOENT}, {"directory nonexistent", syscall.ENOENT},
		{"file exists", syscall.EEXIST}, {"permission denied", syscall.EACCES}, {"operation not permitted", syscall.EPERM},
		{"not a directory", syscall.ENOTDIR}, {"is a directory", syscall.EISDIR}, {"directory not empty", syscall.ENOTEMPTY},
		{"levels of symbolic links", syscall.ELOOP}, {"symbolic link loop", syscall.ELOOP}, {"name too long", syscall.ENAMETOOLONG},
		{"invalid argument", syscall.EINVAL}, {"cross-device link", syscall.EXDEV},
		{"resource busy", syscall.EBUSY}, {"device busy", syscall.EBUSY},
		{"read-only file system", syscall.EROFS}, {"no space left on device", syscall.ENOSPC}, {"quota exceeded", syscall.EDQUOT},
	}
}

// Cause returns the [syscall.Errno] of the first line of stderr that names one, or else
// an error that quotes stderr. paths are those that the tool was given.
func Cause(stderr string, paths ...string) error {
	text := stderr
	for _, path := range paths {
		if strings.Contains(path, "\n") { // a line of a name is not a message
			text = strings.ReplaceAll(text, path, "")
		}
	}
	for line := range strings.Lines(text) {
		line = strings.ToLower(strings.TrimRight(line, "]\r\n ")) // ksh93 puts the cause in brackets
		for _, known := range endings() {
			if strings.HasSuffix(line, known.text) {
				return known.errno
			}
		}
		if strings.Contains(line, ": you are not a member of group ") { // FreeBSD's chgrp
			return syscall.EPERM
		}
	}
	if stderr == "" {
		return errors.New("failed, and the host did not say why")
	}
	return errors.New(hosttext.Excerpt(stderr, 300))
}

// Message returns text from which [Cause] reads err.
func Message(err error) string {
	for _, known := range endings() {
		if errors.Is(known.errno, err) || errors.Is(err, known.errno) {
			return known.text
		}
	}
	return err.Error()
}
