# shellcheck shell=sh disable=SC2034,SC2154
# What differs between shells and hosts.

# probe_host sets the variables that the rest of the library reads. It has to be
# called from the script's main shell.
#   nl        a newline
#   has_proc  not empty if /proc is Linux's, and shows this shell
#   dashes    "--" if kill needs that before a process group
#   setsid    the path of that program, if the host has it
#   cgroup    empty, until find_cgroup is called
probe_host() {
	nl=${IFS#??} has_proc='' dashes='' cgroup=''
	if [ -d /proc/self/task/$$ ]; then has_proc=yes; fi
	if kill -0 -- $$; then dashes=--; fi
	setsid=/usr/bin/setsid
	[ -x $setsid ] || setsid=$(command -v setsid)
	return 0
}

# print_line prints $1 as it is, without a fork where the shell allows.
print_line() {
	case ${KSH_VERSION-}${POSH_VERSION:+posh} in
	*KSH*) print -r -- "$1" ;;
	posh)
		case $1 in
		-* | *\\*) printf '%s\n' "$1" ;;
		*) echo "$1" ;;
		esac
		;;
	*) printf '%s\n' "$1" ;;
	esac
}

# read_request sets $request to a line of input, and lets traps run while it waits.
# yash runs none until "read" returns, so there it reads in a subshell, which TERM ends.
# Others do not, as a subshell that is just being forked misses the signal.
read_request() {
	if [ "${YASH_VERSION-}" ]; then
		request=$(IFS= read -r line && print_line "$line")
	else
		IFS= read -r request
	fi
}

# extended_test is test with -ef and -O, which some shells leave to the program.
extended_test() {
	# shellcheck disable=SC2319 # above 1, test did not know the operator
	test "$@" || { [ $? -gt 1 ] && env test "$@"; }
}

# fork_subshell gives the current subshell a process. ksh93 does so only when it has
# to, as for setting a limit.
fork_subshell() {
	# shellcheck disable=SC3045
	case ${KSH_VERSION-} in
	Version*) ulimit -S -c "$(ulimit -S -c)" ;;
	esac
}

# own_pid sets $pid to that of the current subshell, which $$ is not.
own_pid() {
	fork_subshell
	if [ "$has_proc" ]; then
		for pid in /proc/self/task/*; do pid=${pid##*/}; done
	else
		pid=$(exec /bin/sh -c 'echo $PPID')
	fi
}

# exit_status sets $status to the status $1, with signal n as 128+n in every shell.
exit_status() {
	status=$(($1 > 255 ? 128 + $1 % 128 : $1))
}

# pause sleeps for $1 seconds, rounded up where sleep takes no fractions.
pause() {
	sleep "$1" || sleep $((${1%.*} + 1))
}

# flush PATH... writes the paths to disk. The sync of the BSDs ignores them, and may not wait.
flush() {
	if command -v fsync >/dev/null 2>&1; then fsync "$@"; else sync "$@"; fi
}

# holds_bytes reports whether a variable can hold the bytes of the printf format $1.
holds_bytes() {
	[ "${YASH_VERSION-}" ] || return 0
	# shellcheck disable=SC2059 # the bytes are given as a format
	case $(printf "$1.") in
	*.) ;;
	*) echo "the locale of this host's sh, yash, lacks characters that the command has" >&2 && return 1 ;;
	esac
}
