# shellcheck shell=sh disable=SC2154
# Copies this channel's stdin into a running command's. It writes to the pipe that
# process $feeder, of the session tagged $tag, holds open; or if $feeder is 0, to the
# FIFO $fifo, which that session opens before the client says "go".

trap - EXIT
if [ "$feeder" = 0 ]; then
	umask 077 # GNU's mkfifo -m needs /proc
	mkfifo "$fifo" || exit
	trap '' HUP PIPE
	trap 'rm -f "$fifo"' EXIT
	# shellcheck disable=SC2094 # the first keeps the second from blocking
	exec 6<>"$fifo" >"$fifo"
	marker ready >&2
	read -r _ || exit
	rm -f "$fifo"
	exec 6<&-
	trap - EXIT HUP PIPE
else
	grep -q "$tag" "/proc/$feeder/cmdline" || exit 1
	exec >"/proc/$feeder/fd/6"
	marker ready >&2
fi
export "$mark=1"
exec cat 2>/dev/null
