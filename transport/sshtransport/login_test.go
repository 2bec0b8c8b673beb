package sshtransport

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/testing/lab"
	"github.com/inhaul/inhaul/inventory"
)

const refused = "auth/auth/not-started"

func TestLoginOnEachServer(t *testing.T) {
	const password = "right-password"
	lab.EachKind(t, lab.Options{Password: password}, func(t *testing.T, s *lab.Server) {
		known, host := WithKnownHosts(s.KnownHosts(t)), keyless(s.Host("web"))
		for name, option := range map[string]Option{
			"key file": WithKeyFiles(s.KeyFile),
			"signer":   WithSigners(newKey(), s.Signer),
			"agent":    WithAgent(startAgent(t, newKey(), keyOf(&s.Endpoint))),
			"password": WithPassword(inventory.NewSecret(password)),
		} {
			if got := output(t, connect(t, newTransport(t, known, option), host), "id -un"); got != lab.User {
				t.Errorf("%s: logged in as %q", name, got)
			}
		}

		host.KeyFile, host.Password = writeFile(t, "wrong", newKey().pem()), inventory.NewSecret("wrong-password")
		err := dialErr(t, newTransport(t, known, WithPassword(inventory.NewSecret(password))), host, patience)
		wantError(t, err, refused, "login as lab", "tried "+host.KeyFile+", password;", "the server takes publickey, password")
		if strings.Contains(err.Error(), "-password") {
			t.Errorf("%v shows a password", err)
		}
	})
}

func TestAnAgentWithTenKeys(t *testing.T) {
	s := lab.Start(t, lab.Options{Password: "secret"})
	var wrong []testKey
	for range 9 {
		wrong = append(wrong, newKey())
	}
	known, host := WithKnownHosts(s.KnownHosts(t)), keyless(s.Host("web"))
	tr := newTransport(t, known, WithAgent(startAgent(t, append(wrong, keyOf(&s.Endpoint))...)))
	wantError(t, dialErr(t, tr, host, patience), refused, "agent key SHA256:", "Too many authentication failures", "name the right key")

	named := host
	named.SSHArgs = "-i " + writeFile(t, "key.pub", publicLine(s.Signer.PublicKey()))
	connect(t, tr, named)

	named.SSHArgs = "-o IdentitiesOnly=yes -i " + writeFile(t, "other", newKey().pem())
	if err := dialErr(t, tr, named, patience); strings.Contains(wantError(t, err, refused).Err.Error(), "agent key") {
		t.Errorf("offered a key that was not named: %v", err)
	}

	host.Password = inventory.NewSecret("secret")
	connect(t, tr, host)
}

func TestAMuteAgent(t *testing.T) {
	t.Parallel()
	s := lab.StartScripted(t, lab.Script{Password: "secret"})
	socket := serve(t, "unix", func(c net.Conn) { _, _ = io.Copy(io.Discard, c) })
	tr, host := newTransport(t, WithKnownHosts(s.KnownHosts(t)), WithAgent(socket)), keyless(s.Host("web"))
	wantError(t, dialErr(t, tr, host, 2*brief), "timeout/auth/not-started", "waiting for the agent at "+socket)
	connect(t, tr, s.Host("web"))
	host.Password = inventory.NewSecret("secret")
	connect(t, tr, host)
}

func TestAnEncryptedKey(t *testing.T) {
	t.Parallel()
	s := lab.StartScripted(t, lab.Script{})
	known, host := WithKnownHosts(s.KnownHosts(t)), s.Host("web")
	host.KeyFile = writeFile(t, "locked", keyOf(&s.Endpoint).pem())
	// One round of bcrypt: the usual sixteen take many seconds under the race detector.
	lab.Need(t, "ssh-keygen")
	must(exec.CommandContext(t.Context(), "ssh-keygen", "-p", "-a", "1", "-N", "open sesame", "-f", host.KeyFile).Output())
	wrong, right := inventory.NewSecret("open barley"), inventory.NewSecret("open sesame")
	wantError(t, dialErr(t, newTransport(t, known), host, patience), refused, host.KeyFile+" needs a passphrase, and none was given")
	wantError(t, dialErr(t, newTransport(t, known, WithPassphrases(wrong)), host, patience), refused, "none of those given opens it")
	connect(t, newTransport(t, known, WithPassphrases(wrong, right)), host)
	connect(t, newTransport(t, known, WithAgent(startAgent(t, keyOf(&s.Endpoint)))), host)
}

func TestAnUnusableKeyFailsBeforeAnyConnection(t *testing.T) {
	s := lab.StartScripted(t, lab.Script{})
	tr := trusting(t, &s.Endpoint)
	for _, path := range []string{filepath.Join(t.TempDir(), "missing"), t.TempDir(), writeFile(t, "text", "not a key")} {
		_, err := New(WithKeyFiles(path))
		wantError(t, err, "config//not-started", path)
		host := s.Host("web")
		host.KeyFile = path
		_, err = tr.Endpoint(t.Context(), host)
		wantError(t, err, "config//not-started", path)
		wantError(t, dialErr(t, tr, host, patience), "config//not-started", path)
	}
	if n := s.Connections(); n > 0 {
		t.Errorf("%d connections", n)
	}
}

func TestUserCertificates(t *testing.T) {
	ca, key := newKey(), newKey()
	s := lab.Start(t, lab.Options{
		Config: []string{"TrustedUserCAKeys /run/ca.pub"},
	})
	s.MustRun(t, "echo "+strings.TrimSpace(publicLine(ca.PublicKey()))+" >/run/ca.pub")
	tr, host := trusting(t, &s.Endpoint), s.Host("web")
	host.KeyFile = writeFile(t, "key", key.pem())
	writeFile(t, host.KeyFile+"-cert.pub", publicLine(ca.certify(t, key.PublicKey(), ssh.UserCert, "somebody-else")))
	wantError(t, dialErr(t, tr, host, patience), refused, "certificate for "+host.KeyFile)

	renewed := publicLine(ca.certify(t, key.PublicKey(), ssh.UserCert, lab.User))
	writeFile(t, host.KeyFile+"-cert.pub", renewed)
	connect(t, tr, host)

	host.KeyFile, host.SSHArgs = "", "-o CertificateFile="+writeFile(t, "cert", renewed)
	connect(t, newTransport(t, WithKnownHosts(s.KnownHosts(t)), WithAgent(startAgent(t, key))), host)
}

func TestRSASignsWithSHA1OnlyIfAllowed(t *testing.T) {
	signer := must(ssh.NewSignerFromKey(must(rsa.GenerateKey(rand.Reader, 2048))))
	s := lab.Start(t, lab.Options{Config: []string{"AuthorizedKeysFile /home/lab/rsa"}})
	s.MustRun(t, "echo "+strings.TrimSpace(publicLine(signer.PublicKey()))+" >/home/lab/rsa")
	known, host := WithKnownHosts(s.KnownHosts(t)), keyless(s.Host("web"))
	connect(t, newTransport(t, known, WithSigners(signer)), host)

	check(t, s.Restart("AuthorizedKeysFile /home/lab/rsa", "PubkeyAcceptedAlgorithms ssh-rsa"))
	onlySHA1 := must(ssh.NewSignerWithAlgorithms(signer.(ssh.AlgorithmSigner), []string{ssh.KeyAlgoRSA}))
	wantError(t, dialErr(t, newTransport(t, known, WithSigners(onlySHA1)), host, patience), refused, "WithLegacyAlgorithms")
	connect(t, newTransport(t, known, WithSigners(onlySHA1), WithLegacyAlgorithms()), host)
}

func TestKeyboardInteractive(t *testing.T) {
	s := lab.Start(t, lab.Options{Password: "secret", Config: []string{
		"UsePAM yes", "KbdInteractiveAuthentication yes", "PasswordAuthentication no",
		"AuthenticationMethods publickey,keyboard-interactive",
	}})
	known, host := WithKnownHosts(s.KnownHosts(t)), s.Host("web")
	wantError(t, dialErr(t, newTransport(t, known), host, patience), refused, "publickey was accepted but is not enough", "takes keyboard-interactive")
	connect(t, newTransport(t, known, WithPassword(inventory.NewSecret("secret"))), host)

	var failure error
	tr := newTransport(t, known, WithKeyboardInteractive(func(_ context.Context, h inventory.Host, c Challenge) ([]inventory.Secret, error) {
		if h.Name != "web" || len(c.Questions) != 1 || !strings.Contains(c.Questions[0], "Password") {
			t.Errorf("%v asks %q", h, c)
		}
		return []inventory.Secret{inventory.NewSecret("secret")}, failure
	}))
	connect(t, tr, host)
	failure = errors.New("the token is unplugged")
	if err := dialErr(t, tr, host, patience); !errors.Is(wantError(t, err, refused).Err, failure) {
		t.Errorf("%v is not its cause", err)
	}
}

func TestCredentialsAreFetchedAtEachDial(t *testing.T) {
	s := lab.StartScripted(t, lab.Script{Password: "secret"})
	queue := []Credentials{{Signers: []ssh.Signer{s.Signer}}, {Password: inventory.NewSecret("secret")}}
	tr := newTransport(t, WithKnownHosts(s.KnownHosts(t)), WithCredentials(func(context.Context, inventory.Host) (c Credentials, err error) {
		if len(queue) == 0 {
			return c, errors.New("the vault is sealed")
		}
		c, queue = queue[0], queue[1:]
		return c, nil
	}))
	host := keyless(s.Host("web"))
	connect(t, tr, host)
	connect(t, tr, host)
	wantError(t, dialErr(t, tr, host, patience), refused, "the vault is sealed")
	if n := s.Connections(); n != 2 {
		t.Errorf("%d connections", n)
	}
}

func TestAgentForwardingIsOptIn(t *testing.T) {
	lab.Need(t, "ssh-add")
	lab.EachKind(t, lab.Options{}, func(t *testing.T, s *lab.Server) {
		key := newKey()
		known, agent, host := WithKnownHosts(s.KnownHosts(t)), WithAgent(startAgent(t, key)), s.Host("web")
		forwards := func(tr *Transport) bool {
			return strings.Contains(output(t, connect(t, tr, host), "ssh-add -l; true"), fingerprint(key.PublicKey()))
		}
		if forwards(newTransport(t, known, agent)) {
			t.Error("forwarded by default")
		}
		if !forwards(newTransport(t, known, agent, WithAgentForwarding())) || !forwards(newTransport(t, known, agent, withConfig(t, "ForwardAgent yes"))) {
			t.Error("not forwarded")
		}
		wantError(t, dialErr(t, newTransport(t, known, WithAgentForwarding()), host, patience), "config//not-started", "no agent")
	})
}
