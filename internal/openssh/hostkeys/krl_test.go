package hostkeys_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/openssh/hostkeys"
	"github.com/inhaul/inhaul/internal/testing/lab"
)

// revoke has ssh-keygen add the lines of spec to the KRL at path.
func revoke(t testing.TB, path, authority, spec string) {
	t.Helper()
	lab.Need(t, "ssh-keygen")
	args := []string{"-k", "-f", path, "-s", authority}
	if _, err := os.Stat(path); err == nil {
		args = append(args, "-u")
	}
	if said, err := exec.CommandContext(t.Context(), "ssh-keygen", append(args, tempFile(t, spec))...).CombinedOutput(); err != nil {
		t.Fatalf("ssh-keygen: %v: %s", err, said)
	}
}

// sampleKRL returns a list with every kind of section, and keys on and off it.
func sampleKRL(t testing.TB) (path string, keys []ssh.PublicKey) {
	ca, otherCA, revokedCA := edSigner(), ecSigner(), edSigner()
	listed, bySHA1, bySHA256, byHash := newKey(), rsaSigner().PublicKey(), ecSigner().PublicKey(), newKey()
	keys = []ssh.PublicKey{newKey(), listed, bySHA1, bySHA256, byHash, certify(ca, listed, nil), certify(revokedCA, newKey(), nil)}
	spec := line("key:", listed) + line("sha1:", bySHA1) + line("sha256:", bySHA256) + line("key:", revokedCA.PublicKey()) +
		"hash: " + ssh.FingerprintSHA256(byHash) + "\nid: stolen\nserial: 1000-90000\nserial: 5000000\nserial: 18446744073709551615\n"
	serials := []uint64{0, 999, 1000, 90000, 90001, 4999999, 5000000, 1<<64 - 1}
	var dense []string
	random := rand.New(rand.NewPCG(1, 2))
	for serial := range uint64(80) { // dense enough for a bitmap
		serials = append(serials, serial+1)
		if random.IntN(2) == 0 {
			dense = append(dense, fmt.Sprintln("serial:", serial+1))
		}
	}
	for _, signer := range []ssh.Signer{ca, otherCA} {
		for _, serial := range serials {
			keys = append(keys, certify(signer, keys[0], func(c *ssh.Certificate) { c.Serial = serial }))
		}
		for _, id := range []string{"stolen", "stolen anywhere", "fine"} {
			keys = append(keys, certify(signer, keys[0], func(c *ssh.Certificate) { c.KeyId = id }))
		}
	}
	path = filepath.Join(t.TempDir(), "krl")
	revoke(t, path, tempFile(t, string(ssh.MarshalAuthorizedKey(ca.PublicKey()))), spec+strings.Join(dense, ""))
	revoke(t, path, "none", "id: stolen anywhere\n")
	return path, keys
}

func revokedBy(path string) *hostkeys.Store {
	return new(hostkeys.Cache).Store(hostkeys.Options{RevokedKeys: []string{path}})
}

func TestAKRLRevokesWhatSSHKeygenSays(t *testing.T) {
	path, keys := sampleKRL(t)
	args, dir := []string{"-Q", "-f", path}, t.TempDir()
	for i, key := range keys {
		args = append(args, write(t, filepath.Join(dir, fmt.Sprint(i)), string(ssh.MarshalAuthorizedKey(key))))
	}
	said, _ := exec.CommandContext(t.Context(), "ssh-keygen", args...).Output() // it fails if any is revoked
	verdicts := strings.Split(strings.TrimSpace(string(said)), "\n")
	if revoked := strings.Count(string(said), "REVOKED"); len(verdicts) != len(keys) || revoked < 30 || revoked > len(keys)/2 {
		t.Fatalf("for %d keys, ssh-keygen said %s", len(keys), said)
	}
	s := revokedBy(path)
	for i, key := range keys {
		if err := s.Check("h", 22, key); errors.Is(err, hostkeys.ErrRevoked) != strings.HasSuffix(verdicts[i], "REVOKED") {
			t.Errorf("got %v, and ssh-keygen says %s", err, verdicts[i])
		}
	}

	want(t, s.Check("h", 2222, keys[0]), hostkeys.ErrUnknown)
	revoke(t, path, "none", line("key:", keys[0]))
	want(t, s.Check("h", 2222, keys[0]), hostkeys.ErrRevoked, path+" revokes the key")
}

func TestAKRLThatCannotBeReadRefusesEveryHost(t *testing.T) {
	path, keys := sampleKRL(t)
	whole := string(must(os.ReadFile(path)))
	extension := func(critical bool) string {
		return "\xff" + string(ssh.Marshal(struct{ Data []byte }{ssh.Marshal(struct {
			Name     string
			Critical bool
			Contents string
		}{"x@example.com", critical, ""})}))
	}
	for text, says := range map[string]string{
		whole[:len(whole)-1]:                             "cut short or damaged",
		whole + "\x09\x00\x00\x00\x00":                   "unknown type 9",
		whole + extension(true):                          "x@example.com",
		whole + extension(false):                         "host key is not known",
		whole + "\x04\x00\x00\x00\x01k\x00\x00\x00\x01s": "host key is not known",
	} {
		mentions(t, revokedBy(tempFile(t, text)).Check("h", 22, keys[0]), says)
	}
}

func FuzzKRL(f *testing.F) {
	path, keys := sampleKRL(f)
	f.Add(must(os.ReadFile(path))[8:])
	f.Fuzz(func(t *testing.T, data []byte) {
		s := revokedBy(tempFile(t, "SSHKRL\n\x00", string(data)))
		for _, key := range keys[:12] {
			if s.Check("h", 22, key) == nil {
				t.Error("a revocation list vouched for a key")
			}
		}
	})
}
