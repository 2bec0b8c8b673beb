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
		if [ -z "$has_proc" ]; then
			kill -0 $member && return # unless it was the ps
			continue
		fi
		[ -e /proc/$member ] && [ ! -r /proc/$member/fd ] && return
		# shellcheck disable=SC2010 # POSIX has no readlink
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

# await_command prints any notice of the shell's about the command's end, and then its status.
await_command() {
	trap : INT QUIT TERM
	(launch)
	echo $?
}

report_exit() {
	trap '' INT QUIT TERM
	notice='' last=''
	while read -r line; do notice=$last last=$line; done
	[ "$last" ] || exit
	exit_status $last
	[ $status -le 128 ] || say_signaled $last "$notice"
	say_twice exit $status
}

# run_command runs the payload $2, whose mark is $1, after the command $3. This shell
# outlasts whatever holds the terminal, for its exit would hang that up with output unwritten.
run_command() {
	trap - EXIT
	trap : INT QUIT TERM
	stty sane
	eval "$3"
	mark=$1 payload=$2
	await_command 2>&1 | (report_exit)
	# su does not pass a hang-up on, but a terminal that is hung up is no terminal any more.
	while [ -t 0 ] && terminal_is_held; do pause 0.1; done
	say_twice closed
	exit 0
}

open_session
exec >/dev/null 2>&1
find_group $$ ${1-}
terminal=$(tty)
say terminal $$ ${has_proc:-no} "$terminal"
