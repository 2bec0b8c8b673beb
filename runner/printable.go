package runner

import "github.com/inhaul/inhaul/internal/text/hosttext"

// Printable makes a host's output safe for a terminal. Control characters,
// direction overrides and bytes that are not UTF-8 become Go escapes such as \x1b.
// Newlines and tabs stay, and CRLF reads as a newline.
func Printable(output string) string { return hosttext.Block(output) }
