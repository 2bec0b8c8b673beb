//go:build !windows

package main

import "os"

func enableEscapes(*os.File) bool { return true }
