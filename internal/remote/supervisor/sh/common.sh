# shellcheck shell=sh disable=SC2154
# What every kind of session needs.
#
# Descriptors, here and in the other scripts:
#   3, 4  the channel's stdout and stderr
#   5     events for the monitor
#   6     a copy of a pipe that has to stay in reach
#   7, 8  the command's stdout and stderr
#   9     another copy, for kept relays

# open_session checks that the host has what the scripts need.
open_session() {
	for program in cat kill printf sleep; do
		command -v $program >/dev/null || refuse "$program: not found"
	done
	exec 3>&1 4>&2
	probe_host 2>/dev/null
}

# say sends the client a marker, ahead of any output that is still in a relay.
say() {
	marker "$@" >&4
}

# say_twice sends a marker on both of the channel's streams.
say_twice() {
	marker "$@" >&3
	marker "$@" >&4
}

# say_signaled tells a death by signal from an exit with the same status $1. Some shells
# give it a status above 255, and some print a notice, $2, except for INT and PIPE.
say_signaled() {
	if [ "$1" -gt 255 ] || [ "$2" ]; then say signaled yes; else say signaled no; fi
}

# A payload from package launch calls the next four, in the process that becomes the command.

enter_directory() {
	say pid "$pid" # so that it can be diagnosed, should cd hang
	cd "$1" 2>/dev/null && return
	if [ -d "$1" ]; then
		say nodir denied
	elif [ -e "$1" ]; then
		say nodir file
	else
		say nodir missing
	fi
	exit 1
}

require_cgroup() {
	enter_cgroup 2>/dev/null && return
	say nocgroup
	exit 1
}

require_bytes() {
	holds_bytes "$1" || exit
}

before_exec() {
	echo "$1started $2" >&3 || exit
	echo "$1started $2" >&4 || exit
}
