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

# serve runs commands in the foreground: in the background they would inherit
# ignored INT and QUIT.
serve() {
	trap 'echo ready >&5' EXIT # or the monitor would wait for a command that never comes
	while read -r verb payload; do
		case $verb in
		run) run </dev/null ;;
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
}

# feed is the command's stdin. Only the client's word ends it, so that a dead
# link never passes for the end of input.
feed() {
	trap '' HUP PIPE
	# For bulk.sh, which cannot open descriptor 1: during "say" that is the channel.
	exec 6>&1
	if [ "$has_proc" ]; then own_pid; else pid=0; fi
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

# run lasts until both relays have seen the end of their input, so "closed" follows
# the last byte of the output, and nothing can reach the next command's.
run() {
	if [ -t 3 ]; then
		await_command 7>&1 8>&1 | (relay) >&3
	else
		{ await_command 8>&1 | (relay) >&4 7>&-; } 7>&1 | (relay) >&3
	fi
	say_twice closed
}

# relay copies one stream to the channel. Once that is closed, or the supervisor
# ends, it discards the rest, so that a daemon does not die of SIGPIPE.
relay() {
	exec 3>&- 4>&- 5>&-
	released=
	if [ "$setsid" ]; then
		trap released=yes TERM
		trap : HUP
	fi
	LC_ALL=C cat 2>/dev/null && return # a locale would only take time to load
	trap '' HUP TERM PIPE
	[ "$released" ] || marker dropped 2>/dev/null
	exec cat >/dev/null 2>&1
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
	exec "$@" >&7 2>&8 3>&- 4>&- 5>&- 7>&- 8>&-
}

# monitor follows the state of the command until something has to end.
monitor() {
	exec >/dev/null 2>&1
	[ -z "$setsid" ] || trap : HUP TERM
	trap : INT
	trap '' PIPE USR1
	state=ready stop='' hung_up='' complaint='' root='' tag=''
	timer='' newest=0 inspector='' inspecting='' inspected=''
	while read -r event a b c; do
		note_event
		[ "$stop" = lease ] && break
		case $state in
		starting) [ "$stop" = failure ] && break ;;
		running)
			if [ "$hung_up" ] && [ -z "$leave" ]; then stop=${stop:-hangup}; fi
			[ "$stop" ] && break
			;;
		exited) [ "$hung_up" ] && break ;;
		ready) [ "$hung_up" ] && stop_timer ;;
		esac
	done
	[ $state != starting ] || abandon_start
	exec </dev/null
	case $state in
	starting) refuse_command ;;
	running) stop_command ;;
	exited) leave_daemons ;;
	ready) if [ -z "$hung_up" ] || [ "$timer" ]; then leave_daemons; fi ;;
	esac
}

note_event() {
	case $event:$state in
	begin:*) state=starting mark=$a grace=$b leave=${c%:*} held=${c#*:} root='' tag='' complaint='' ;;
	pid:*)
		state=running root=$a tag=$b
		if [ "$tag" ]; then a=$root; else a=self; fi
		[ -z "$held" ] || find_cgroup $a
		;;
	exit:starting | ready:starting | ready:running) stop=failure ;;
	exit:*)
		state=exited
		[ "${a:-0}" -le 128 ] || say_signaled $a "$complaint"
		[ -z "$cgroup" ] || remove_cgroup
		;;
	ready:*) state=ready ;;
	cancel:starting | cancel:running) stop=cancel grace=$a ;;
	cancel:*) ;;
	hangup:*) hung_up=yes ;;
	inspector:*)
		stop_inspector
		[ $a = "$inspected" ] || inspecting=$a inspector=$b
		;;
	inspected:*)
		inspected=$a
		[ $a != "$inspecting" ] || inspector=
		;;
	timer:*) replace_timer $a $b ;;
	no-timer:*) [ "$timer" ] || stop=failure ;;
	expired:*) [ $a -lt $newest ] || stop=lease timer='' ;;
	*:starting) stop=failure complaint="$event $a $b $c" ;;
	*) complaint="$event $a $b $c" ;;
	esac
}

replace_timer() {
	if [ $1 -lt $newest ]; then
		kill -KILL $2
	else
		stop_timer
		newest=$1 timer=$2
	fi
}

stop_timer() {
	[ -z "$timer" ] || kill -KILL $timer
	timer=
}

stop_inspector() {
	[ -z "$inspector" ] || kill -KILL $inspector
	inspector=
}

# abandon_start ends the supervisor's other processes, and reads their last events:
# the command may have been launched in spite of all.
abandon_start() {
	sweep USR1 || return
	while [ $state = starting ] && read -r event a b c; do
		[ "$event" != pid ] || note_event
	done
}

refuse_command() {
	stop_timer
	print_line "$complaint" >&4
	say refused
	return 1
}

stop_command() {
	stop_inspector
	stop_timer
	[ "$root" -gt 1 ] || root=
	awake=
	if [ "$tag" ]; then
		# A guarded terminal is not our child: its pid may have gone to a stranger.
		# One that is exiting, or a zombie, has no arguments, and still names the session.
		if ! has_argument $root $tag && has_argument $root . && read_table && is_alive $root; then root=; fi
		awake=$root shared=''
	fi
	end_tree $grace
	{ sleep 1; sweep KILL; } &
	for pid in $seen; do say killed $pid; done
	for pid in $members; do say survivor $pid; done
	[ "$stop" != failure ] || print_line "${inhaul_prefix}complaint $complaint" >&4
	say stopped ${stop:-failure} $sure
	# A client that cancelled is listening: let the relays finish first.
	if [ "$stop" != cancel ] || [ "$members" ] || [ $sure = no ]; then sweep KILL; fi
	return 1
}

# leave_daemons ends the supervisor after a command that exited by itself.
leave_daemons() {
	stop_timer
	# A guarded terminal's shell stays for as long as a daemon holds the terminal.
	if [ "$tag" ] && has_argument $root $tag; then kill -HUP $root; fi
	if [ "$setsid" ]; then sweep TERM; fi
	kill -KILL $$
	return 0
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
{ listen | serve; } 5>&1 2>&1 >/dev/null | monitor || sweep KILL
trap - EXIT
exit 0
