package shellstore

import (
	"fmt"
	"io/fs"
)

// specialBits returns setuid, setgid and sticky, as Go and as POSIX write them.
func specialBits() map[fs.FileMode]int64 {
	return map[fs.FileMode]int64{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000}
}

func fileMode(raw int64) fs.FileMode {
	mode := fs.FileMode(raw & 0o777)
	for bit, posix := range specialBits() {
		if raw&posix != 0 {
			mode |= bit
		}
	}
	switch raw >> 12 {
	case 0o10:
		return mode
	case 0o04:
		return mode | fs.ModeDir
	case 0o12:
		return mode | fs.ModeSymlink
	case 0o01:
		return mode | fs.ModeNamedPipe
	case 0o02, 0o06:
		return mode | fs.ModeDevice
	case 0o14:
		return mode | fs.ModeSocket
	}
	return mode | fs.ModeIrregular
}

// octal returns mode for chmod. GNU's clears a directory's setgid bit only if it is
// given five digits.
func octal(mode fs.FileMode) string {
	raw := int64(mode.Perm())
	for bit, posix := range specialBits() {
		if mode&bit != 0 {
			raw |= posix
		}
	}
	return fmt.Sprintf("%05o", raw)
}
