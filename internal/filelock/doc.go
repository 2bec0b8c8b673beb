// Package filelock takes advisory locks on files, which end with their process.
package filelock
