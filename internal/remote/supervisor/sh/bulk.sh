# shellcheck shell=sh disable=SC2154
# Copies this channel's stdin into a running command's, by way of the pipe that
# process $feeder, of the session tagged $tag, holds open.

is_session "$feeder" "$tag" || exit 1
exec >"/proc/$feeder/fd/6"
export "$mark=1"
say ready
exec cat
