//go:build !linux

package transfer

// copyACL does nothing: Go has no access to this system's ACLs without cgo.
func copyACL(_, _ string) error { return nil }
