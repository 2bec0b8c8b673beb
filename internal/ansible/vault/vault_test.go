package vault

import (
	"errors"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// sixteen is one whole block, as ansible-vault encrypts it under "sesame".
const sixteen = `$ANSIBLE_VAULT;1.1;AES256
36376431613438393064373061623565633232343339633337393430356335336566386366326137
6339306239663631316130323737356537366535313963350a343063623530656361393331346131
39353535303664333962613462636464333937623261303438303935613333323533393163356265
6361373636623866610a356161633733636439303635303166666138653365316637323262643265
37356565326537643938656336623038373737653964643533663161636665643937
`

func TestDecrypt(t *testing.T) {
	for name, tc := range map[string]struct {
		text      string
		passwords []string
		err       error
	}{
		"second password": {sixteen, []string{"wrong", "sesame"}, nil},
		"CRLF, indented":  {strings.ReplaceAll(sixteen, "\n", " \r\n  "), []string{"sesame"}, nil},
		"no password":     {sixteen, nil, ErrNoPassword},
		"wrong password":  {sixteen, []string{"wrong"}, ErrWrongPassword},
		"cut short":       {sixteen[:len(sixteen)-9], []string{"sesame"}, ErrDamaged},
		"altered":         {sixteen[:len(sixteen)-9] + "30303030", []string{"sesame"}, ErrWrongPassword},
		"old format":      {strings.Replace(sixteen, "1.1", "1.0", 1), []string{"sesame"}, ErrFormat},
	} {
		got, err := Decrypt(tc.text, tc.passwords)
		if !errors.Is(err, tc.err) || err == nil && string(got) != "0123456789abcdef" {
			t.Errorf("%s: got %q and %v, want the error %v", name, got, err, tc.err)
		}
	}
}

func FuzzDecrypt(f *testing.F) {
	f.Add(sixteen)
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := Decrypt(text, []string{"sesame"}); err == nil && string(got) != "0123456789abcdef" {
			t.Fatalf("forged %q", got)
		}
	})
}
