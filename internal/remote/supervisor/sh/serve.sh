# shellcheck shell=sh disable=SC2034,SC2086,SC2154
# The supervisor's process that runs commands, and passes their streams on.

serve() {
	trap 'echo ended >&5' EXIT # or the monitor would wait for a command that never comes
	(serve_requests)           # which a command can kill, as its parent
}

# serve_requests runs commands in the foreground: in the background they would inherit
# ignored INT and QUIT.
serve_requests() {
	uses_left=0 doublings=4
	# shellcheck disable=SC3040 # ksh93 would wait only for the last process of a pipeline
	case ${KSH_VERSION-} in Version*) set -o pipefail ;; esac
	while read -r verb payload; do
		case $verb in
		run)
			if keep_relays; then
				run_on_kept_relays </dev/null
				continue
			fi
			run </dev/null
			;;
		feed) feed 2>/dev/null | run ;;
		guard)
			has_argument $payload 2>/dev/null || exit
			echo "pid $payload" >&5 && say ready
			continue
			;;
		probe) ;;
		*) continue ;;
		esac
		echo ready >&5 || exit
		# Without a session to each command, a sweep could hit an earlier one's daemon.
		if [ "$setsid" ]; then say ready; else say spent; fi
	done
	close_kept_relays
}

# feed is the command's stdin. Only the client's word ends it, so that a dead
# link never passes for the end of input, and neither does a TERM from outside.
feed() {
	trap '' HUP PIPE TERM
	# For bulk.sh, which cannot open descriptor 1: during "say" that is the channel.
	exec 6>&1
	if [ "$has_proc" ]; then own_pid; else pid=0; fi
	echo "feeder $pid" >&5
	say feeder $pid
	while read -r verb text; do
		case $verb in
		input)
			# shellcheck disable=SC2059 # the client encodes bytes as a format
			printf "$text" || exit
			say taken
			;;
		fifo) { say taken && cat; } <"$text" || exit ;;
		eof) exit ;;
		esac
	done
	[ "$setsid" ] && exec sleep 100000000
	while kill -0 $$; do sleep 1; done # nothing may sweep it up
}

# run starts relays for one command. It lasts until both have seen the end of their
# input, so "closed" follows the last byte of the output, and nothing can reach the next command's.
run() {
	if [ -t 3 ]; then
		await_command 7>&1 8>&1 | (relay) >&3
	else
		{ await_command 8>&1 | (relay) >&4 7>&-; } 7>&1 | (relay) >&3
	fi
	say_twice closed
}

await_command() {
	[ "$setsid" ] || { set -m; } 2>/dev/null
	(launch)
	set -- $?
	exit_status $1
	# The monitor stops listening before it kills: a killed command has no status.
	echo "exit $1" >&5 && say_twice exit $status 3>&7 4>&8
}

launch() {
	exec 2>&4
	trap - HUP TERM
	own_pid
	echo "pid $pid" >&5 || exit
	# A job that this command starts may have no other group to stay in.
	[ "$setsid" ] || export INHAUL_GROUP="$pid:$shared"
	set -- $setsid
	eval "$payload"
	exec "$@" >&7 2>&8 3>&- 4>&- 5>&- 6<&- 7>&- 8>&- 9<&-
}
