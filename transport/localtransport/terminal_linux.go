package localtransport

import (
	"strconv"

	"golang.org/x/sys/unix"
)

// unlockTerminal returns the path of the far end of the terminal fd.
func unlockTerminal(fd int) (string, error) {
	if err := unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0); err != nil {
		return "", err
	}
	n, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	return "/dev/pts/" + strconv.FormatUint(uint64(n), 10), err
}
