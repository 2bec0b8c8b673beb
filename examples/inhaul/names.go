package main

import (
	"regexp"
	"strings"

	"github.com/inhaul/inhaul/transport"
)

var (
	// libraryName matches an option, or a field that a message names in parentheses.
	libraryName = regexp.MustCompile(`\b((sshtransport\.|inventory\.)?With|Limits\.)[A-Za-z]+|\([A-Z][A-Za-z]+\)`)
	jsonMessage = regexp.MustCompile(`"message":"(\\.|[^"\\])*"`)

	// libraryPhrases rewords the messages in which replacing a name by a flag is not enough.
	libraryPhrases = strings.NewReplacer(
		"a Raw command", "a --raw command",
		"needs Raw commands", "needs --raw",
		"Env, Dir, BecomeUser or LeaveRunning", "--env or --dir",
		" (sshtransport.WithKeyboardInteractive)", ", and inhaul asks only for a password (-k)",
		" (WithJobReconnect)", "",
	)
)

// inFlags replaces the names of the library's options in a message.
func inFlags(message string) string {
	return libraryName.ReplaceAllStringFunc(libraryPhrases.Replace(message), func(match string) string {
		name := strings.Trim(match, "()")
		if flag := flagOf(name[max(0, strings.Index(name, "With")):]); flag != "" {
			return strings.Replace(match, name, flag, 1)
		}
		return match
	})
}

// flagOf returns the flag that stands for one of the library's options, if any does.
func flagOf(option string) string {
	return map[string]string{
		"WithConnectTimeout":    "--connect-timeout",
		"WithWaitForHost":       "--wait-for-host",
		"WithStartTimeout":      "--start-timeout",
		"WithCommandTimeout":    "--timeout",
		"WithHostTimeout":       "--timeout",
		"WithRebootTimeout":     "--timeout",
		"Limits.Command":        "--timeout",
		"Limits.Idle":           "--idle-timeout",
		"WithQueueTimeout":      "--timeout",
		"WithIdleTimeout":       "--idle-timeout",
		"WithStallTimeout":      "--stall-timeout",
		"WithLostAfter":         "--lost-after",
		"WithMaxFailures":       "--max-failures",
		"WithGrace":             "--grace",
		"WithAcceptNewHostKeys": "--host-keys accept-new",
		"WithLegacyAlgorithms":  "--legacy-algorithms",
		"WithPassphrases":       "--passphrase-file",
		"WithoutLocalPrograms":  "--untrusted",
		"WithUntrustedSources":  "--untrusted",
		"WithVaultPassword":     "--vault-password-file",
		"WithTimeout":           "--inventory-timeout",
		"WithStdin":             "-i -",
		"WithAgent":             "$SSH_AUTH_SOCK",
		"Parents":               "--parents",
		"MaxBytes":              "--max-bytes",
		"DeleteAnyway":          "--delete-anyway",
		"AnyLinks":              "--any-links",
	}[option]
}

// A jsonError marshals as its error does, but with flags in the message.
type jsonError transport.Error

func newJSONError(err error) *jsonError { return (*jsonError)(transport.ErrorOf(err)) }

func (e *jsonError) MarshalJSON() ([]byte, error) {
	data, err := (*transport.Error)(e).MarshalJSON()
	if err != nil || e.Kind == transport.ErrExit { // the rest is the command's own words
		return data, err
	}
	return jsonMessage.ReplaceAllFunc(data, func(field []byte) []byte { return []byte(inFlags(string(field))) }), nil
}
