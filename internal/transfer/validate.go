package transfer

import (
	"fmt"
	"strings"

	"github.com/inhaul/inhaul/transport"
)

// MaxRejection is how much of a validation command's output goes into its error.
const MaxRejection = 1000

// ValidationCommand returns the shell text of [transport.Upload.ValidateWith], with word
// for %s. Quotes around %s are dropped, as word brings its own.
func ValidationCommand(command, word string) string {
	return strings.NewReplacer("%%", "%", `"%s"`, word, `'%s'`, word, "%s", word).Replace(command)
}

// Rejection returns the error for a file on which the validation command failed.
func Rejection(path, status, output string) error {
	if output != "" {
		output = ": " + output
	}
	return pathError("validate", path, fmt.Errorf("%w with status %s%s", transport.ErrRejected, status, output))
}
