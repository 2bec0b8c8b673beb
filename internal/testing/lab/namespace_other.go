//go:build !linux

package lab

import (
	"fmt"
	"os"
	"syscall"
)

func needLinux() error { return fmt.Errorf("%w: namespaces need Linux", ErrUnavailable) }

func needRoot() error                            { return needLinux() }
func onOwnThread(func() error) error             { return needLinux() }
func join(int) error                             { return needLinux() }
func setNamespace(*os.File) error                { return needLinux() }
func unshareNetwork() (*os.File, error)          { return nil, needLinux() }
func initAttr() *syscall.SysProcAttr             { return nil }
func rootlessInitAttr() *syscall.SysProcAttr     { return nil }
func sessionAttr() *syscall.SysProcAttr          { return nil }
func signalProcess(string, syscall.Signal) error { return needLinux() }
func reservePort() (*os.File, int, error)        { return nil, 0, needLinux() }
func (rootfs) enter() error                      { return needLinux() }

func inCgroup(*syscall.SysProcAttr, *os.File) *syscall.SysProcAttr { return nil }
