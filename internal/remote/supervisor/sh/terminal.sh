# shellcheck shell=sh disable=SC2034,SC2086,SC2154
# Runs one command on a terminal. The terminal is the command's own stdin, so it
# can carry neither lease nor cancel: a supervisor on a second channel guards it.

# terminal_is_held reports whether a process that the command has left may still
# write to the terminal. Only /proc shows what a process has open.
terminal_is_held() {
	root=$$ shared=$group members=''
	scan_tree
	[ "$blind" ] && return
	for member in $members; do
		[ $member = $$ ] && continue
		[ "$has_proc" ] || return 0
		[ -e /proc/$member ] && [ ! -r /proc/$member/fd ] && return
		ls -l /proc/$member/fd/ | grep -qE -e "-> ($terminal|/dev/tty)\$" && return
	done
	return 1
}

launch() {
	exec 2>&4
	own_pid
	set --
	eval "$payload"
	exec "$@" >&3 3>&- 4>&-
}

# run_command runs the payload $2, whose mark is $1, after the command $3. This shell
# outlasts whatever holds the terminal, for its exit would hang that up with output unwritten.
run_command() {
	trap - EXIT
	trap : INT QUIT TERM
	stty sane
	eval "$3"
	mark=$1 payload=$2
	# What the shell prints about the command's end, and then its status.
	notice=$(
		trap : INT QUIT TERM
		{ (launch); } 2>&1
		echo ":$?"
	)
	exit_status ${notice##*:}
	[ $status -le 128 ] || say_signaled ${notice##*:} "${notice%:*}"
	say_twice exit $status
	while terminal_is_held; do pause 0.1; done
	say_twice closed
	exit 0
}

open_session
exec >/dev/null 2>&1
find_group $$ ${1-}
terminal=$(tty)
say terminal $$ ${has_proc:-no} "$terminal"
