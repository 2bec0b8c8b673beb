//go:build !linux && !darwin

package sshtransport

import "net"

// Here the end of a connection is noticed when it is read, and an upload's
// progress when a Write returns.

func socketHungUp(net.Conn) bool { return false }

func socketBacklog(net.Conn) int64 { return 0 }
