//go:build !unix

package transfer

import "io/fs"

func addSystemInfo(*Entry, fs.FileInfo) {}

func lockDir(string) (unlock func(), ok bool) { return nil, false }
