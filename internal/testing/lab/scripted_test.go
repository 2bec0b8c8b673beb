package lab_test

import (
	"errors"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/inhaul/inhaul/internal/testing/lab"
)

func TestScriptedBeforeTheHandshake(t *testing.T) {
	for fault, want := range map[lab.Fault]string{lab.Mute: "no\n", lab.Hangup: "no\n", lab.StallHandshake: "no\nSSH-2.0-lab\r\n"} {
		s := lab.StartScripted(t, lab.Script{Fault: fault, Text: "no\n"})
		conn := rig{t: t}.own(net.Dial("tcp", s.Addr()))
		send(t, conn, "SSH-2.0-test\r\n")
		expect(t, conn, want)
		if fault == lab.Hangup {
			expectError(t, conn, io.EOF)
		} else {
			expectSilence(t, conn)
		}
		equal(t, "connections", s.Connections(), 1)
	}
}

func TestScriptedStallsAtItsStep(t *testing.T) {
	for fault, want := range map[lab.Fault]int32{lab.StallAuth: 1, lab.StallOpen: 2, lab.StallExec: 3} {
		s := lab.StartScripted(t, lab.Script{Fault: fault})
		var step atomic.Int32
		config := s.ClientConfig()
		config.Auth = []ssh.AuthMethod{ssh.PublicKeysCallback(func() ([]ssh.Signer, error) {
			step.Store(1)
			return []ssh.Signer{s.Signer}, nil
		})}
		attempt := func() error {
			client, err := ssh.Dial("tcp", s.Addr(), config)
			if err != nil {
				return err
			}
			defer client.Close()
			step.Store(2)
			session, err := client.NewSession()
			if err != nil {
				return err
			}
			step.Store(3)
			return session.Start("true")
		}
		result := make(chan error, 1)
		go func() { result <- attempt() }()
		lab.Eventually(t, "the client reaches the step", func() bool { return step.Load() == want })
		select {
		case err := <-result:
			t.Fatalf("step %d was answered: %v", want, err)
		case <-time.After(moment):
		}
		s.Close()
		if err := <-result; err == nil || step.Load() != want {
			t.Errorf("ended at step %d with %v, want an error at step %d", step.Load(), err, want)
		}
	}
}

func TestScriptedClosesWithNoStatus(t *testing.T) {
	for fault, survives := range map[lab.Fault]bool{lab.CloseChannel: true, lab.CloseConnection: false} {
		s := lab.StartScripted(t, lab.Script{Fault: fault, Handler: func(command string, channel ssh.Channel) int {
			_, _ = io.WriteString(channel, command)
			return 0
		}})
		client := dial(t, s.Addr(), s.ClientConfig())
		command := session(t, client)
		stdout, err := command.StdoutPipe()
		must(t, err)
		must(t, command.Start("partial"))
		expect(t, stdout, "partial")
		if _, ok := errors.AsType[*ssh.ExitMissingError](command.Wait()); !ok {
			t.Error("the command has an exit status")
		}
		_, _, err = client.SendRequest("keepalive@openssh.com", true, nil)
		equal(t, "connection survives", err == nil, survives)
	}
}

func TestScriptedDevice(t *testing.T) {
	s := lab.StartScripted(t, lab.Script{Password: "enable", Handler: func(command string, channel ssh.Channel) int {
		if command != "" {
			return 3
		}
		_, _ = io.WriteString(channel, "switch> ")
		_, _ = io.Copy(channel, channel)
		return lab.NoExit
	}})
	config := s.ClientConfig()
	config.Auth = []ssh.AuthMethod{ssh.Password("wrong")}
	refused(t, s.Addr(), config, "unable to authenticate")
	config.Auth = []ssh.AuthMethod{ssh.KeyboardInteractive(func(string, string, []string, []bool) ([]string, error) {
		return []string{"enable"}, nil
	})}
	client := dial(t, s.Addr(), config)

	if exit, ok := errors.AsType[*ssh.ExitError](session(t, client).Run("show")); !ok || exit.ExitStatus() != 3 {
		t.Errorf("exit = %v, want status 3", exit)
	}
	shell := session(t, client)
	stdin, err := shell.StdinPipe()
	must(t, err)
	stdout, err := shell.StdoutPipe()
	must(t, errors.Join(err, shell.RequestPty("vt100", 24, 80, nil), shell.Shell()))
	send(t, stdin, "help")
	expect(t, stdout, "switch> help")
	if got := s.Commands(); !slices.Equal(got, []string{"show", ""}) {
		t.Errorf("Commands = %q", got)
	}
}

func TestScriptedOldAlgorithms(t *testing.T) {
	old := ssh.Config{KeyExchanges: []string{ssh.InsecureKeyExchangeDH1SHA1}}
	s := lab.StartScripted(t, lab.Script{Algorithms: old, HostKeys: []string{ssh.KeyAlgoRSA}, HostKeyAlgorithms: []string{ssh.KeyAlgoRSA}})
	config := s.ClientConfig()
	refused(t, s.Addr(), config, "no common algorithm for key exchange")
	config.Config = old
	refused(t, s.Addr(), config, "no common algorithm for host key")
	config.HostKeyAlgorithms = []string{ssh.KeyAlgoRSA}
	dial(t, s.Addr(), config)
}
