// Package matrix holds tests that use the public API on real SSH servers whose
// /bin/sh, utilities and process table differ. Its hosts cover each value of
// those, and not every combination. It has no code but its tests.
//
// To run one host, or one check on every host:
//
//	go test ./internal/testing/matrix -run 'TestHosts/ksh93'
//	go test ./internal/testing/matrix -run 'TestHosts//JobStop'
package matrix
