# shellcheck shell=sh disable=SC2034,SC2086,SC2154
# The supervisor: three processes that run the client's commands, one at a time.
# The package comment has the protocol.
#
#   channel -> listen -> serve -> the command -> relay, relay -> channel
#                 \________\_____> monitor
#
# The stderr of listen and serve goes to the monitor too, which takes a line that
# is no event for the shell's complaint. Other programs' stderr is discarded.

# route passes on the client's lines, until one that needs a fork, or their end.
# It never blocks: the client sends no more input than the pipe to serve can hold.
route() {
	while read -r verb rest; do
		case $verb in
		run | feed | guard | probe | input | fifo | eof) print_line "$verb $rest" || echo 'the command is too long for printf' >&5 ;;
		lease | ping | inspect | ask) return ;;
		*) echo "$verb $rest" >&5 ;;
		esac
	done
	verb=hangup
}

listen() {
	trap '' HUP
	timers=0 inspections=0
	route
	while :; do
		case $verb in
		lease)
			timers=$((timers + 1))
			run_timer $timers $rest >&5 3>&- 4>&- &
			;;
		ping) say pong >/dev/null & ;;
		ask) { eval "${rest#* }"; say answer ${rest%% *} $?; } </dev/null >/dev/null 2>&1 5>&- & ;;
		inspect)
			exec 2>/dev/null # a shell may report the inspector's death at any later time
			inspections=$((inspections + 1))
			{ eval "$rest"; gather_facts; } </dev/null 3>&- 4>&- 5>&- | { eval "$rest"; send_facts $inspections; } >/dev/null 3>&- &
			echo "inspector $inspections $!" >&5
			;;
		*) break ;;
		esac
		# In a shell with no children: when one ends, busybox and ksh93 drop the half-read line.
		{ rest=$(fork_subshell; route >&6; print_line "$verb $rest"); } 6>&1
		verb=${rest%% *} rest=${rest#* }
	done
	echo hangup >&5
	exec >&-
	wait
}

# run_timer is timer number $1, of $2 seconds. The monitor kills all but the newest.
run_timer() {
	trap '' PIPE
	trap 'echo no-timer' EXIT
	LC_ALL=C exec sleep $2 5>&- >/dev/null 2>&1 &
	trap - EXIT
	exec 2>/dev/null
	echo "timer $1 $!" || kill -KILL $!
	wait $! && echo "expired $1"
}

open_session
# $1, if there is one, is the login shell, which has since become sudo.
find_group $$ ${1-} 2>/dev/null
trap : USR1
shared=
if [ -z "$setsid" ]; then
	# The command may share our group, and both it and we may signal that.
	shared=$group
	trap '' HUP TERM
fi
{
	exec 5>&1 2>&1 >/dev/null # by exec, or busybox would undo it before a trap runs
	listen | serve
} | monitor || sweep KILL
trap - EXIT
exit 0
