//go:build unix

package main

import "syscall"

// newSession keeps a host's processes apart from this program and its terminal.
func newSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
