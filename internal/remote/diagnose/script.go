package diagnose

import (
	_ "embed"

	"github.com/inhaul/inhaul/internal/remote/shell"
)

// MaxFact is the length of the longest line that the script prints.
const MaxFact = 400

//go:embed look.sh
var script string

// Script returns sh text that defines one function, look. "look PID..." prints
// facts about those processes for [Explain], one a line; the tree's root comes
// first. It changes nothing in the calling shell, and prints nothing on a host
// without Linux's /proc.
//
// It takes about a tenth of a second, but longer on a crowded host, so the caller
// sets a limit. Facts are the host's text, and may hold any byte but a newline.
func Script() string { return shell.Script(script) }
