# shellcheck shell=sh disable=SC2154
# What every session loads first. The client has set $nonce.
#
# Descriptors, here and in the other scripts:
#   3, 4  the channel's stdout and stderr
#   5     events for the monitor
#   6     a copy of a pipe that has to stay in reach
#   7, 8  the command's stdout and stderr

exec 3>&1 4>&2 >/dev/null 2>&1

# say writes a marker for the client. One write, so nothing lands inside it.
say() { printf '\371%s%s\n' "$nonce" "$*" >&4; }

# bracket marks where the command's output begins or ends, in both its streams.
bracket() {
	say "$@" 4>&7
	say "$@" 4>&8
}

# enter changes to the command's directory, or tells the client why it cannot.
enter() {
	cd "$1" && return
	if [ -d "$1" ]; then say nodir denied
	elif [ -e "$1" ]; then say nodir file
	else say nodir missing
	fi
	exit 1
}

# own_pid sets $pid to that of the current subshell, which $$ is not.
own_pid() {
	for pid in /proc/self/task/*; do pid=${pid##*/}; done
	[ "$pid" != '*' ] || pid=$(exec /bin/sh -c 'echo $PPID')
}

# is_session reports whether process $1 belongs to the session tagged $2.
is_session() {
	if [ -r /proc/self/stat ]; then grep -qF "$2" "/proc/$1/cmdline"
	else kill -0 "$1"
	fi
}
