package textfile

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"go.uber.org/goleak"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func inUTF16(text string, order binary.AppendByteOrder) []byte {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		data = order.AppendUint16(data, unit)
	}
	return data
}

func TestEveryFormDecodesAlike(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.StringOf(rapid.RuneFrom([]rune("ab \t\né日🙂"))).Draw(t, "text")
		crlf := strings.ReplaceAll(want, "\n", "\r\n")
		for _, data := range [][]byte{
			[]byte(want), []byte(crlf), []byte(strings.ReplaceAll(want, "\n", "\r")), []byte("\ufeff" + crlf),
			inUTF16(want, binary.BigEndian), inUTF16(crlf, binary.LittleEndian),
		} {
			if got, err := Decode(data); got != want || err != nil {
				t.Fatalf("Decode(%q) = %q, %v", data, got, err)
			}
		}
	})
}

func TestDecodeRefusesWhatItWouldMisread(t *testing.T) {
	for data, want := range map[string]string{
		"a\nb\x00":                      "NUL byte on line 2",
		"h\x00i\x00":                    "byte order mark",
		"\xff\xfe\x00\x00h\x00\x00\x00": "NUL byte",
		"\xff\xfeh\x00i":                "middle of a character",
	} {
		if _, err := Decode([]byte(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Decode(%q): %v, want %q", data, err, want)
		}
	}
}

func TestRead(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(os.WriteFile(filepath.Join(dir, "f"), []byte("12345"), 0o600), os.Mkdir(filepath.Join(dir, "d"), 0o700)); err != nil {
		t.Fatal(err)
	}
	for _, tt := range []struct {
		name  string
		limit int64
		want  string
		err   error
	}{
		{"f", 5, "12345", nil},
		{"f", 1<<63 - 1, "12345", nil},
		{"f", 4, "", ErrTooLarge},
		{"d", 1 << 20, "", ErrNotRegular},
		{"missing", 5, "", fs.ErrNotExist},
	} {
		if got, err := Read(filepath.Join(dir, tt.name), tt.limit); string(got) != tt.want || !errors.Is(err, tt.err) {
			t.Errorf("Read(%s, %d) = %q, %v", tt.name, tt.limit, got, err)
		}
		if got, err := ReadFS(os.DirFS(dir), tt.name, tt.limit); string(got) != tt.want || !errors.Is(err, tt.err) {
			t.Errorf("ReadFS(%s, %d) = %q, %v", tt.name, tt.limit, got, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("\ufeffa\r\nb"))
	f.Add(inUTF16("a\r\n🙂", binary.LittleEndian))
	f.Fuzz(func(t *testing.T, data []byte) {
		if text, err := Decode(data); err == nil && (strings.HasPrefix(text, "\ufeff") || strings.Contains(text, "\x00")) {
			t.Fatalf("Decode(%q) = %q", data, text)
		}
	})
}
