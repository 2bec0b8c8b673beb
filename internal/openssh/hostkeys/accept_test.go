package hostkeys_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/inhaul/inhaul/internal/openssh/hostkeys"
)

func TestAcceptAddsOnlyWhatIsNew(t *testing.T) {
	key, other := newKey(), newKey()
	path := tempFile(t, strings.TrimSpace(line("old", other)))
	s := store(path, tempFile(t, line("global", other), line("@revoked gone", key)))
	want(t, s.Accept(t.Context(), "New", 22, certify(edSigner(), key, nil)), nil)
	want(t, s.Accept(t.Context(), "new", 22, key), nil)
	want(t, s.Accept(t.Context(), "::1", 2, key), nil)
	for _, host := range []string{"new", "global", "old"} {
		want(t, s.Accept(t.Context(), host, 22, newKey()), hostkeys.ErrChanged)
	}
	want(t, s.Accept(t.Context(), "gone", 22, key), hostkeys.ErrRevoked)
	for _, host := range []string{"*", "a,b", "a b", "a\nb", "@revoked", "#a", ""} {
		mentions(t, s.Accept(t.Context(), host, 22, key), "one host name")
	}
	if got := string(must(os.ReadFile(path))); got != line("old", other)+line("new", key)+line("[::1]:2", key) {
		t.Errorf("the file holds:\n%s", got)
	}
}

func TestAcceptHashes(t *testing.T) {
	key, path := newKey(), filepath.Join(t.TempDir(), "a", "known_hosts")
	s := new(hostkeys.Cache).Store(hostkeys.Options{Files: []string{path}, Hash: true})
	want(t, s.Accept(t.Context(), "secret.test", 2, key), nil)
	want(t, s.Accept(t.Context(), "secret.test", 2, newKey()), hostkeys.ErrChanged)
	want(t, must(knownhosts.New(path))("secret.test:2", &net.TCPAddr{}, key), nil)
	if text := string(must(os.ReadFile(path))); strings.Contains(text, "secret") {
		t.Errorf("the file holds %s", text)
	}
}

func TestAcceptWithNowhereToWrite(t *testing.T) {
	want(t, store(os.DevNull).Accept(t.Context(), "h", 22, newKey()), nil)
	want(t, store().Accept(t.Context(), "h", 22, newKey()), hostkeys.ErrUnknown)
	mentions(t, store(tempFile(t)+"/below").Accept(t.Context(), "h", 22, newKey()), "add host key to")
	mentions(t, store(tempFile(t, "\xff\xfe#\x00")).Accept(t.Context(), "h", 22, newKey()), "UTF-16")
}

const (
	writerVar   = "HOSTKEYS_TEST_WRITER"
	racedHosts  = 200
	writerCount = 3
)

// actAsWriter races goroutines with different keys for each host, and prints a dot for each win.
func actAsWriter(path string) {
	var cache hostkeys.Cache
	var wg sync.WaitGroup
	for i := range writerCount {
		wg.Go(func() {
			s, key := cache.Store(hostkeys.Options{Files: []string{path}, Hash: i == 0}), newKey()
			for host := range racedHosts {
				if err := s.Accept(context.Background(), fmt.Sprint("h", host), 22, key); err == nil {
					fmt.Print(".")
				} else if !errors.Is(err, hostkeys.ErrChanged) {
					panic(err)
				}
			}
		})
	}
	wg.Wait()
}

func TestOneOfManyWritersWins(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "known_hosts")
	outputs := make([]string, writerCount)
	var wg sync.WaitGroup
	for i := range outputs {
		wg.Go(func() {
			cmd := exec.Command(os.Args[0])
			cmd.Env = append(os.Environ(), writerVar+"="+path, "GOCOVERDIR="+t.TempDir())
			out, _ := cmd.CombinedOutput()
			outputs[i] = string(out)
		})
	}
	wg.Wait()
	if wins := strings.Join(outputs, ""); wins != strings.Repeat(".", racedHosts) {
		t.Errorf("want %d wins, got %d bytes: %s", racedHosts, len(wins), wins)
	}
	if _, err := knownhosts.New(path); err != nil || strings.Count(string(must(os.ReadFile(path))), "\n") != racedHosts {
		t.Errorf("want %d whole lines: %v", racedHosts, err)
	}
}

func BenchmarkAccept(b *testing.B) {
	key := newKey()
	for _, n := range []int{4000, 40000} {
		for _, hash := range []bool{false, true} {
			b.Run(fmt.Sprintf("hosts=%d/hash=%v", n, hash), func(b *testing.B) {
				for b.Loop() {
					s := new(hostkeys.Cache).Store(hostkeys.Options{Files: []string{tempFile(b)}, Hash: hash})
					for i := range n {
						want(b, s.Accept(b.Context(), fmt.Sprint("h", i), 22, key), nil)
					}
				}
			})
		}
	}
}
