package textfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"unicode/utf16"
)

// Decode returns data as text with LF line ends and no byte order mark.
// UTF-16 is read when it has a mark; any other bytes pass through unchanged.
// A NUL is an error: it means a binary file, or an encoding that would be misread.
func Decode(data []byte) (string, error) {
	var text string
	var err error
	switch {
	case bytes.HasPrefix(data, []byte("\xff\xfe")):
		text, err = decodeUTF16(data[2:], binary.LittleEndian)
	case bytes.HasPrefix(data, []byte("\xfe\xff")):
		text, err = decodeUTF16(data[2:], binary.BigEndian)
	default:
		text = string(data)
	}
	if err != nil {
		return "", err
	}
	if before, _, found := strings.Cut(text, "\x00"); found {
		return "", fmt.Errorf("NUL byte on line %d: not text in UTF-8, or in UTF-16 with a byte order mark",
			strings.Count(before, "\n")+1)
	}
	// Joining files leaves their marks at the starts of lines, and Windows' copy
	// command a Ctrl-Z at the end.
	text = NormalizeLineEnds(strings.TrimSuffix(strings.TrimLeft(text, "\ufeff"), "\x1a"))
	return strings.ReplaceAll(text, "\n\ufeff", "\n"), nil
}

// NormalizeLineEnds turns CRLF, and CR alone, into LF.
func NormalizeLineEnds(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
}

func decodeUTF16(data []byte, order binary.ByteOrder) (string, error) {
	if len(data)%2 != 0 {
		return "", errors.New("UTF-16 text ends in the middle of a character")
	}
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return string(utf16.Decode(units)), nil
}
