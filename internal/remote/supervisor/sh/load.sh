# shellcheck shell=sh disable=SC2154
# Reads and runs the next line, a script of $size bytes. Until that clears the trap, an exit
# for any reason tells the client that no command was started.

# require_processes spares the 15 seconds for which bash would try to fork. It starts none.
# shellcheck disable=SC3028 # for bash alone
require_processes() {
	[ "$EUID" != 0 ] && [ -r /proc/self/limits ] || return
	while read -r _ what most _; do
		case $what:$most in
		processes:[0-9] | processes:1[0-5]) refuse "cannot fork: ulimit -u is $most, and has to be at least 16" ;;
		esac
	done </proc/self/limits
}

refuse() {
	echo "$1"
	exit 1
}

trap 'marker refused' EXIT
[ "${BASH_VERSION-}" ] && [ ! -t 0 ] && require_processes
# read takes a system call for each byte of a pipe. So dd takes what it can of the line.
# On a terminal bash has read ahead, into a buffer that dd would miss and any read would empty.
# shellcheck disable=SC3045 # a shell without ulimit is not checked
first=$(ulimit -n 2>&1; echo /; [ -t 0 ] || LC_ALL=C exec dd bs="$size" count=1 2>/dev/null)
IFS= read -r rest || exit
# With fewer, shells skip commands whose redirections fail, and say nothing.
case $first in
[0-9]?/* | 1[0-9]?/*) refuse "Too many open files: ulimit -n is ${first%%[!0-9]*}, and has to be at least 20" ;;
esac
first=${first#*"${IFS#??}"/}
eval "${first#?}$rest"
