# shellcheck shell=sh disable=SC2034,SC2086,SC2154
# Relays copy a command's output to the channel. The end of a relay's input shows that
# nothing holds that output any more, which the channel itself could not show.
#
# On Linux a session keeps its two relays, which spares each command six forks and two
# execs. Each is a cat that reads two pipes by turns, through /proc. A command writes to
# one. When it has exited, the marker "closed" goes into the other, and so comes out only
# after the end of the first. That one is then opened anew, for the command after next.
#
#   7, 8  write to the current pipes, for stdout and stderr
#   6, 9  read the other two, and so keep them in reach

# relay copies its input, or the files that it is given. Once the channel is closed, or the
# supervisor ends, it discards the rest, so that a daemon does not die of SIGPIPE.
relay() {
	exec 3>&- 4>&- 5>&- 7>&- 8>&- 9<&-
	released=
	if [ "$setsid" ]; then
		trap released=yes TERM
		trap : HUP
		trap '' USR1
	fi
	trap 'marker dropped' EXIT      # a shell that cannot fork exits
	LC_ALL=C cat "$@" 2>/dev/null # a locale would only take time to load
	status=$?
	trap - EXIT
	[ $status != 0 ] || return 0
	trap '' HUP TERM PIPE
	[ "$released" ] || marker dropped 2>/dev/null
	exec cat ${1-} ${2-} ${1-} >/dev/null 2>&1
}

# open_pipe makes descriptor $1 read a new pipe, which takes no fork in a shell that has
# pipes for here-documents. It fails in any other.
open_pipe() {
	eval "command exec $1<<end$nl${nl}end$nl" 2>/dev/null
	[ -p /proc/self/fd/$1 ] && read -r _ <&$1 && { true >/proc/self/fd/$1; } 2>/dev/null
}

# keep_relays starts kept relays if there are none that can take a command. It fails if the
# host cannot have them. The first ones take few, so that a short session ends quickly.
keep_relays() {
	[ $uses_left -gt 0 ] && return
	[ "$has_proc" ] && [ "$setsid" ] && [ $doublings != 0 ] && [ ! -t 3 ] && [ -z "${KSH_VERSION-}${POSH_VERSION-}" ] || return
	close_kept_relays
	if ! { open_pipe 6 && open_pipe 9; }; then
		doublings=0
		return 1
	fi
	set -- 0 6
	while [ $((doublings -= 1)) -ge 0 ]; do set -- "$@" "$@"; done
	uses_left=$(($# - 1)) doublings=9

	open_pipe 1 && exec 7>/proc/self/fd/1 || exit
	{ exec <&1 >&3 && cd /proc/self/fd && relay "$@"; } &
	open_pipe 1 && exec 8>/proc/self/fd/1 || exit
	{ exec <&1 6<&9 >&4 && cd /proc/self/fd && relay "$@"; } &
	exec >/dev/null
}

close_kept_relays() {
	exec 7>&- 8>&-
	wait
}

run_on_kept_relays() {
	await_command
	exec 1</proc/self/fd/7 7>/proc/self/fd/6 6<&1 1</proc/self/fd/8 8>/proc/self/fd/9 9<&1 >/dev/null
	uses_left=$((uses_left - 1))
	say_twice closed kept 3>&7 4>&8
}
