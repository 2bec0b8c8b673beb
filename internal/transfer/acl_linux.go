package transfer

import (
	"bytes"
	"errors"

	"golang.org/x/sys/unix"
)

// copyACL gives one file the ACL and the security label of another. An ACL that it
// inherited from its directory goes if the other has none.
func copyACL(from, to string) error {
	for _, name := range []string{"system.posix_acl_access", "security.selinux", "security.SMACK64"} {
		want, err := attribute(from, name)
		have, _ := attribute(to, name)
		switch {
		case err != nil, bytes.Equal(want, have):
		case want == nil:
			err = unix.Lremovexattr(to, name)
		default:
			err = unix.Lsetxattr(to, name, want, 0)
		}
		if err != nil {
			return pathError(string(KeepACL), to, err)
		}
	}
	return nil
}

// attribute returns an extended attribute of a file, or nil if it has none.
func attribute(path, name string) ([]byte, error) {
	size, err := unix.Lgetxattr(path, name, nil)
	if errors.Is(err, unix.ENODATA) || errors.Is(err, unix.ENOTSUP) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	value := make([]byte, size)
	size, err = unix.Lgetxattr(path, name, value)
	return value[:max(size, 0)], err
}
