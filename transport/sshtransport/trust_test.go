package sshtransport

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
)

const distrusted = "host-key/handshake/not-started"

func knownLine(e *lab.Endpoint, key ssh.PublicKey) string {
	return knownhosts.Line([]string{e.Addr()}, key) + "\n"
}

func TestAHostKnownByOneKey(t *testing.T) {
	types := []string{ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoRSA}
	lab.EachKind(t, lab.Options{HostKeys: types}, func(t *testing.T, s *lab.Server) {
		for _, key := range s.HostKeys {
			connect(t, newTransport(t, WithKnownHosts(writeFile(t, "known", knownLine(&s.Endpoint, key)))), s.Host("web"))
			connect(t, newTransport(t, WithPinnedKeys("web", key)), s.Host("web"))
		}
	})
}

func TestAHostWithOnlyAnEd25519Key(t *testing.T) {
	lab.EachKind(t, lab.Options{HostKeys: []string{ssh.KeyAlgoED25519}}, func(t *testing.T, s *lab.Server) {
		connect(t, newTransport(t, WithInsecureIgnoreHostKeys()), s.Host("web"))
	})
}

func TestHostKeyPolicies(t *testing.T) {
	s := lab.StartScripted(t, lab.Script{Password: "secret"})
	key, other := s.HostKeys[0], newKey().PublicKey()
	right, changed := knownLine(&s.Endpoint, key), "# comment\n"+knownLine(&s.Endpoint, other)
	const lax, acceptNew = "-o StrictHostKeyChecking=no", "-o StrictHostKeyChecking=accept-new"
	for name, tt := range map[string]struct {
		known, args string
		option      Option
		refusal     []string // nil if accepted
		records     bool
	}{
		"unknown":                 {refusal: []string{"not known", "FILE", fingerprint(key), "WithAcceptNewHostKeys"}},
		"changed":                 {known: changed, refusal: []string{"changed", "FILE:2", fingerprint(key), fingerprint(other)}},
		"revoked":                 {known: right + "@revoked " + right, refusal: []string{"revoked", "FILE:2"}},
		"hashed":                  {known: knownhosts.HashHostname(knownhosts.Normalize(s.Addr())) + " " + publicLine(key)},
		"alias":                   {known: "pet " + publicLine(key), args: "-o HostKeyAlias=pet"},
		"accept-new":              {option: WithAcceptNewHostKeys(), records: true},
		"accept-new, changed":     {known: changed, option: WithAcceptNewHostKeys(), refusal: []string{"changed"}},
		"config accept-new":       {args: acceptNew, records: true},
		"config no":               {args: lax, records: true},
		"config no, changed":      {known: changed, args: lax},
		"config no, revoked":      {known: "@revoked " + right, args: lax, refusal: []string{"revoked"}},
		"config no, own file":     {args: lax + " -o UserKnownHostsFile=none"},
		"config no, overruled":    {args: lax, option: WithStrictHostKeys(), refusal: []string{"not known"}},
		"no file, overruled":      {known: changed, args: lax + " -o UserKnownHostsFile=none", option: WithAcceptNewHostKeys(), refusal: []string{"changed"}},
		"insecure":                {known: changed, option: WithInsecureIgnoreHostKeys()},
		"pinned":                  {known: changed, option: WithPinnedKeys("web", other, key)},
		"pinned to another":       {known: right, args: lax, option: WithPinnedKeys("web", other), refusal: []string{"pinned", fingerprint(key)}},
		"pinned for another host": {option: WithPinnedKeys("db", key), refusal: []string{"not known"}},
	} {
		t.Run(name, func(t *testing.T) {
			file := writeFile(t, "known", tt.known)
			options, host := []Option{WithKnownHosts(file)}, s.Host("web")
			if host.SSHArgs = tt.args; tt.option != nil {
				options = append(options, tt.option)
			}
			err := dialErr(t, newTransport(t, options...), host, patience)
			if tt.refusal == nil {
				check(t, err)
			}
			for _, word := range tt.refusal {
				wantError(t, err, distrusted, strings.ReplaceAll(word, "FILE", file))
			}
			if tt.records {
				tt.known += right
			}
			if got := string(must(os.ReadFile(file))); got != tt.known {
				t.Errorf("the file holds %q, want %q", got, tt.known)
			}
		})
	}

	t.Run("no password goes to a changed host", func(t *testing.T) {
		host := keyless(s.Host("web"))
		host.SSHArgs, host.Password = lax, inventory.NewSecret("secret")
		wantError(t, dialErr(t, newTransport(t, WithKnownHosts(writeFile(t, "known", changed))), host, patience), refused, "key has changed")
	})
}

func TestAcceptNewWithSeveralWriters(t *testing.T) {
	file := filepath.Join(t.TempDir(), "new", "known")
	var servers []*lab.Scripted
	for range 5 {
		servers = append(servers, lab.StartScripted(t, lab.Script{}))
	}
	var dials sync.WaitGroup
	for range 6 {
		tr := newTransport(t, WithKnownHosts(file), WithAcceptNewHostKeys())
		for _, s := range servers {
			dials.Go(func() {
				if err := dialErr(t, tr, s.Host("web"), patience); err != nil {
					t.Error(err)
				}
			})
		}
	}
	dials.Wait()
	if text := string(must(os.ReadFile(file))); strings.Count(text, "\n") != len(servers) {
		t.Errorf("want a line a server, got %s", text)
	}
	for _, s := range servers {
		connect(t, newTransport(t, WithKnownHosts(file)), s.Host("web"))
	}
}

func TestHostCertificates(t *testing.T) {
	ca, s := newKey(), lab.Start(t, lab.Options{})
	tr := newTransport(t, WithKnownHosts(writeFile(t, "known", "@cert-authority * "+publicLine(ca.PublicKey()))))
	present := func(principal string) {
		cert := ca.certify(t, s.HostKeys[1], ssh.HostCert, principal)
		s.MustRun(t, "echo "+strings.TrimSpace(publicLine(cert))+" >/home/host-cert.pub")
		check(t, s.Restart("HostCertificate /home/host-cert.pub"))
	}
	present(s.Address)
	connect(t, tr, s.Host("web"))
	present("elsewhere")
	wantError(t, dialErr(t, tr, s.Host("web"), patience), distrusted, "elsewhere")
}
