package transfer

import (
	"archive/tar"
	"io"
	"io/fs"
	"strings"
	"time"
)

// memberName returns a staged path as an archive has it.
func (c *copier) memberName(path string) string {
	if root := c.root().to; root != "." {
		return "./" + strings.TrimPrefix(path, strings.TrimSuffix(root, "/")+"/")
	}
	return "./" + path
}

// header returns an item's header in an archive, or nil if it cannot be in one.
func (c *copier) header(it *item) *tar.Header {
	return plainHeader(c.memberName(it.staged), it.Size, c.modeOf(it), it.ModTime)
}

// plainHeader returns a file's header, or nil if that needs an extension of the format.
// A tar that lacked the extension could cut the name short, and write outside the stage.
func plainHeader(name string, size int64, mode fs.FileMode, modTime time.Time) *tar.Header {
	const nameField, timeLimit, anyTime = 100, 1 << 31, 1e9
	seconds := modTime.Unix()
	if modTime.IsZero() {
		seconds = anyTime // see Archive.NoTimes
	}
	h := &tar.Header{Typeflag: tar.TypeReg, Format: tar.FormatUSTAR, Name: name, Size: size, Mode: int64(mode.Perm()), ModTime: time.Unix(seconds, 0)}
	switch {
	case seconds < 0 || seconds >= timeLimit:
		return nil
	case strings.ContainsAny(name, "\n\r\\"): // the checksum tools print these in different ways
		return nil
	case len(name) < nameField:
		h.Format = tar.FormatGNU // it has the same fields for such a name, and takes any bytes
	case tar.NewWriter(io.Discard).WriteHeader(h) != nil:
		return nil
	}
	return h
}
