package textfile

import (
	"errors"
	"fmt"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns data as text with LF line ends and no byte order mark.
// UTF-16 is read when it has a mark; any other bytes pass through unchanged.
// A NUL is an error: it means a binary file, or an encoding that would be misread.
func Decode(data []byte) (string, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return "", err
	}
	text := string(decoded)
	if len(data)%2 != 0 && data[0] >= 0xfe && strings.HasSuffix(text, "\ufffd") {
		return "", errors.New("UTF-16 text ends in the middle of a character")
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
