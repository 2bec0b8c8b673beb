package hostfs

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
)

// A Record describes one file.
type Record struct {
	Name        string // "." unless it is an entry of a listing
	Mode        fs.FileMode
	Size        int64
	ModTime     int64 // in seconds since 1970
	UID, GID    int64
	User, Group string // empty if the host has no name for the number
	Inode       string
}

const recordFields = 10

// ParseRecords reads the output of [Stat], [Lstat] or [List].
func ParseRecords(output []byte) ([]Record, error) {
	var records []Record
	for rest := string(output); rest != ""; {
		f := strings.SplitN(rest, "/", recordFields+1)
		if len(f) <= recordFields || f[8] != "." || !strings.HasPrefix(f[recordFields], "\n") {
			return nil, fmt.Errorf("the host's stat printed %.100q", rest)
		}
		mode, err1 := strconv.ParseUint(f[0], 16, 32)
		size, err2 := strconv.ParseInt(f[1], 10, 64)
		modTime, err3 := strconv.ParseInt(f[2], 10, 64)
		uid, err4 := strconv.ParseInt(f[3], 10, 64)
		gid, err5 := strconv.ParseInt(f[4], 10, 64)
		if errors.Join(err1, err2, err3, err4, err5) != nil || size < 0 || f[9] == "" || f[9] == ".." {
			return nil, fmt.Errorf("the host's stat printed %.100q", rest)
		}
		records = append(records, Record{
			Name: f[9], Mode: fileMode(uint32(mode)), Size: size, ModTime: modTime,
			UID: uid, GID: gid, User: accountName(f[5], f[3]), Group: accountName(f[6], f[4]), Inode: f[7],
		})
		rest = f[recordFields][1:]
	}
	return records, nil
}

// accountName returns name, unless it is how some stat says that id has none.
func accountName(name, id string) string {
	if name == "UNKNOWN" || strings.Trim(name, "()") == id {
		return ""
	}
	return name
}

// String returns r as the script would print it.
func (r Record) String() string {
	raw := permissionBits(r.Mode)
	for bits, mode := range fileTypes() {
		if r.Mode.Type() == mode {
			raw |= bits
		}
	}
	return fmt.Sprintf("%x/%d/%d/%d/%d/%s/%s/%s/./%s/\n", raw, r.Size, r.ModTime, r.UID, r.GID, r.User, r.Group, r.Inode, r.Name)
}

func fileTypes() map[uint32]fs.FileMode {
	return map[uint32]fs.FileMode{
		0o010000: fs.ModeNamedPipe, 0o020000: fs.ModeDevice | fs.ModeCharDevice, 0o040000: fs.ModeDir, 0o060000: fs.ModeDevice,
		0o100000: 0, 0o120000: fs.ModeSymlink, 0o140000: fs.ModeSocket,
	}
}

func specialBits() map[uint32]fs.FileMode {
	return map[uint32]fs.FileMode{0o4000: fs.ModeSetuid, 0o2000: fs.ModeSetgid, 0o1000: fs.ModeSticky}
}

func fileMode(raw uint32) fs.FileMode {
	mode, ok := fileTypes()[raw&0o170000]
	if !ok {
		mode = fs.ModeIrregular
	}
	for bit, special := range specialBits() {
		if raw&bit != 0 {
			mode |= special
		}
	}
	return mode | fs.FileMode(raw).Perm()
}

func permissionBits(mode fs.FileMode) uint32 {
	raw := uint32(mode.Perm())
	for bit, special := range specialBits() {
		if mode&special != 0 {
			raw |= bit
		}
	}
	return raw
}

// FormatMode returns mode as an operand. GNU's chmod clears a directory's setgid bit
// only if it is given five digits.
func FormatMode(mode fs.FileMode) string { return fmt.Sprintf("%05o", permissionBits(mode)) }

// ParseMode is the inverse of [FormatMode].
func ParseMode(operand string) (fs.FileMode, error) {
	raw, err := strconv.ParseUint(operand, 8, 12)
	return fileMode(uint32(raw)) &^ fs.ModeType, err
}
