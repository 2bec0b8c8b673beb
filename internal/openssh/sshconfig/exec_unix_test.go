//go:build unix

package sshconfig_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/inhaul/inhaul/internal/openssh/sshconfig"
)

func TestMatchExec(t *testing.T) {
	opts := files{"config": "Match host skip exec 'kill $$'\nMatch exec \"test %h:%p = a:22\"\nPort 1"}.options(t)
	if a, b := mustResolve(t, opts, "a"), mustResolve(t, opts, "b"); a.Port != 1 || b.Port != 22 {
		t.Errorf("ports %d and %d", a.Port, b.Port)
	}
	_, err := resolve(t, opts, "skip")
	wantError(t, err, "config:1: Match: exec: the command was ended by signal 15")
}

func TestMatchExecEndsWithItsContext(t *testing.T) {
	opts := files{"config": `Match exec "echo $$ >'%d/pid'; exec sleep 600"`}.options(t)
	config, err := sshconfig.Load(opts)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	pids := make(chan int, 1)
	go func() {
		defer cancel()
		for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			text, _ := os.ReadFile(filepath.Join(opts.Home, "pid"))
			if pid, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
				pids <- pid
				return
			}
		}
	}()
	if _, err = config.Resolve(ctx, "h", sshconfig.Args{}); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	if err := syscall.Kill(<-pids, 0); !errors.Is(err, syscall.ESRCH) {
		t.Errorf("the command is still there: %v", err)
	}
}

func TestNoExecRefusesOnlyTheHostsThatNeedIt(t *testing.T) {
	opts := files{"config": "Match host m exec \"touch '%d/ran'\"\nHost p\nProxyCommand nc %h %p"}.options(t)
	opts.NoExec = true
	_, matchErr := resolve(t, opts, "m")
	proxied, plain := mustResolve(t, opts, "p"), mustResolve(t, opts, "other")
	_, proxyErr := proxied.ProxyCmd()
	for _, err := range []error{matchErr, proxyErr, proxied.Err()} {
		if !errors.Is(err, sshconfig.ErrExecRefused) {
			t.Errorf("got %v", err)
		}
	}
	if _, err := os.Stat(filepath.Join(opts.Home, "ran")); err == nil || plain.Err() != nil {
		t.Errorf("ran: %v; other host: %v", err == nil, plain.Err())
	}
}

func TestUnsafeNamesAreRefused(t *testing.T) {
	for _, name := range []string{"a;b", "$(x)", "`x`", "-oX", "+x", "a b", "a*", "~", "a,exec=x", "a=b", `a\b`, "#", "a!", "[a]"} {
		for _, setting := range []string{"HostName", "User", "HostKeyAlias"} {
			line := setting + " '" + strings.ReplaceAll(name, `\`, `\\`) + "'\n"
			_, err := resolve(t, files{"config": line + "Match exec 'true %h %r %k'"}.options(t), "h")
			wantError(t, err, "could be read as shell syntax")
			s := mustResolve(t, files{"config": line + "ProxyCommand true %h %r %k"}.options(t), "h")
			_, err = s.ProxyCmd()
			wantError(t, err, "config:2: ProxyCommand: ")
		}
	}
	s := mustResolve(t, files{"config": "ProxyCommand nc %h %p"}.options(t), `'DOMAIN\ann@fe80::1%eth0'`)
	if cmd, err := s.ProxyCmd(); err != nil || cmd.Args[2] != "exec nc fe80::1%eth0 22" {
		t.Errorf("a user name that the command does not use: %v, %v", cmd, err)
	}
}

func TestAcceptedNamesReachTheProxyCommandIntact(t *testing.T) {
	config, err := sshconfig.Load(files{"config": `ProxyCommand printf '<%%s>' %n "%n" '%n' %r`}.options(t))
	if err != nil {
		t.Fatal(err)
	}
	name := rapid.StringMatching(`[a-z]?[ -?A-~é][a-z0-9._-]{0,2}`)
	rapid.Check(t, func(rt *rapid.T) {
		host, user := name.Draw(rt, "host"), name.Draw(rt, "user")
		s, err := config.Resolve(t.Context(), host, sshconfig.Args{User: user})
		if err != nil || s.Err() != nil {
			return
		}
		cmd, _ := s.ProxyCmd()
		if out, err := cmd.Output(); string(out) != strings.Repeat("<"+host+">", 3)+"<"+user+">" || host[0] == '-' || user[0] == '-' {
			rt.Fatalf("got %q, %v", out, err)
		}
	})
}

func TestFilesThatAnyoneCanChangeOrThatHangAreRefused(t *testing.T) {
	opts := files{"config": "Include a", "a": "Port 1"}.options(t)
	path := filepath.Join(opts.Home, ".ssh/a")
	if err := os.Chmod(path, 0o666); err != nil {
		t.Fatal(err)
	}
	_, err := sshconfig.Load(opts)
	wantError(t, err, "bad owner or permissions")
	if err := errors.Join(os.Remove(path), syscall.Mkfifo(path, 0o600)); err != nil {
		t.Fatal(err)
	}
	_, err = sshconfig.Load(opts)
	wantError(t, err, "it is a pipe")
}
