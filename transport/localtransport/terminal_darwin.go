package localtransport

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// unlockTerminal returns the path of the far end of the terminal fd.
func unlockTerminal(fd int) (string, error) {
	for _, request := range [...]uint{unix.TIOCPTYGRANT, unix.TIOCPTYUNLK} {
		if err := unix.IoctlSetInt(fd, request, 0); err != nil {
			return "", err
		}
	}
	var stat unix.Stat_t
	err := unix.Fstat(fd, &stat)
	return fmt.Sprintf("/dev/ttys%03d", unix.Minor(uint64(stat.Rdev))), err
}
