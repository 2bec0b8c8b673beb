//go:build !unix

package transfer

import "io/fs"

func ownerOf(fs.FileInfo) Owner { return Owner{} }

func lockDir(string) (unlock func(), ok bool) { return nil, false }
