#!/bin/sh
# Stands in for a login shell that reads no startup file before a command.
# It is installed under the name of that shell.

# shellcheck source=/dev/null
. "$HOME/.loginrc"
exec "/bin/${0##*/}" "$@"
