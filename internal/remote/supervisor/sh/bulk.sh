# shellcheck shell=sh disable=SC2154
# Copies this channel's stdin into a running command's, by way of the pipe that
# process $feeder, of the session tagged $tag, holds open.

grep -qF "$tag" "/proc/$feeder/cmdline" || exit 1
exec >"/proc/$feeder/fd/6"
export "$mark=1"
marker ready >&2
exec cat 2>/dev/null
