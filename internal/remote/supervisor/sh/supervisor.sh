# shellcheck shell=sh disable=SC2086,SC2154
# The supervisor: three processes that run the client's commands, one at a time.
# The package comment has the protocol.
#
#   channel -> listen -> serve -> the command -> relay, relay -> channel
#                 \________\_____> monitor

# route passes on the client's lines, until one that is for listen, or their end.
# It never blocks: the client sends no more input than the pipe to serve can hold.
route() {
	while read -r verb rest; do
		case $verb in
		run | feed | guard | probe | input | eof) printf '%s %s\n' "$verb" "$rest" ;;
		lease | look) return ;;
		*) echo "$verb $rest" >&5 ;;
		esac
	done
	verb=hangup
}

listen() {
	trap '' HUP
	timers=0 looks=0
	route
	while :; do
		case $verb in
		lease) timers=$((timers + 1)); lease $timers $rest >&5 & ;;
		look)
			looks=$((looks + 1))
			{ eval "$rest"; gather; } </dev/null 3>&- 4>&- 5>&- | { eval "$rest"; tell $looks; } >/dev/null 3>&- &
			echo "looker $looks $!" >&5
			;;
		*) break ;;
		esac
		# In a shell with no children: when one ends, busybox drops the half-read line.
		{ rest=$(route >&6; printf '%s %s' $verb "$rest"); } 6>&1
		verb=${rest%% *} rest=${rest#* }
	done
	echo hangup >&5
	exec >&-
	wait
}

# lease is timer number $1, of $2 seconds. The monitor kills all but the newest.
lease() {
	LC_ALL=C sleep "$2" 5>&- >/dev/null &
	echo "timer $1 $!"
	wait $! && echo "expired $1"
}

# serve runs commands in the foreground: in the background they would inherit
# ignored INT and QUIT. A run lasts until both relays have seen the end of their
# input, so "ready" proves that nothing of it can reach the next one's output.
serve() {
	while read -r verb job; do
		case $verb in
		run) run </dev/null ;;
		feed) feed | run ;;
		guard) is_session $job && echo "pid $job" >&5 && say ready && continue; exit ;;
		probe) ;;
		*) continue ;;
		esac
		echo ready >&5 || exit
		# Without a session to each command, a sweep could hit an earlier one's daemon.
		if [ "$setsid" ]; then say ready; else say spent; fi
	done
	echo ready >&5 # in case the link died between "begin" and its job
}

# feed is the command's stdin. Only the client's word ends it, so that a dead
# link never passes for the end of input.
feed() {
	trap '' HUP PIPE
	# For bulk.sh, which cannot open descriptor 1: during "say" that is the channel.
	exec 6>&1
	own_pid
	say feeder $pid
	while read -r verb text; do
		# shellcheck disable=SC2059 # the client encodes bytes as a format
		case $verb in
		input) printf "$text" || exit; say taken ;;
		eof) exit ;;
		esac
	done
	exec sleep 100000000
}

run() {
	if [ -t 3 ]; then attend 7>&1 8>&1 | (relay) >&3
	else { attend 8>&1 | (relay) >&4 7>&-; } 7>&1 | (relay) >&3
	fi
}

# relay copies one stream to the channel. Once that is closed, or the supervisor
# ends, it discards the rest, so that a daemon does not die of SIGPIPE.
relay() {
	exec 3>&- 4>&- 5>&-
	trap : HUP TERM
	LC_ALL=C cat && return # a locale would only take time to load
	trap '' HUP TERM
	exec cat >/dev/null
}

attend() {
	[ "$setsid" ] || set -m
	(launch)
	status=$?
	# The monitor stops listening before it kills: a killed command has no status.
	echo exit >&5 && bracket exit $status
}

launch() {
	own_pid
	echo "pid $pid" >&5 || exit
	bracket started $pid 7>&3 8>&4
	set -- $setsid
	eval "$job"
	exec "$@" >&7 2>&8 3>&- 4>&- 5>&- 7>&- 8>&-
}

# monitor follows the state of the command until something has to end.
# shellcheck disable=SC2034 # $mark is for tree.sh
monitor() {
	trap : HUP INT TERM
	trap '' PIPE
	state=ready stop='' closed='' timer='' newest=0 looker='' looking='' looked=''
	while read -r event a b c; do
		case $event in
		begin) state=starting mark=$a grace=$b leave=$c root='' tag='' ;;
		pid) state=running tag=$b; [ "$a" -gt 1 ] && root=$a ;;
		exit) state=exited ;;
		ready) case $state in starting | running) stop=failure; break ;; *) state=ready ;; esac ;;
		cancel) case $state in starting | running) stop=cancel grace=$a ;; esac ;;
		hangup) closed=yes ;;
		looker) end_look; [ $a = "$looked" ] || looking=$a looker=$b ;;
		looked) looked=$a; [ $a != "$looking" ] || looker= ;;
		expired) [ $a -lt $newest ] || stop=lease timer='' ;;
		timer)
			if [ $a -gt $newest ]; then old=$timer timer=$b newest=$a; else old=$b; fi
			[ -z "$old" ] || kill -KILL $old
			;;
		esac
		[ "$stop" = lease ] && break
		case $state in
		running) [ "$closed" ] && [ -z "$leave" ] && stop=${stop:-hangup}; [ "$stop" ] && break ;;
		exited) [ "$closed" ] && break ;;
		ready) [ "$closed" ] && [ "$timer" ] && kill -KILL $timer && timer= ;;
		esac
	done
	exec </dev/null
	case $state in
	starting | running) stop_command ;;
	exited) leave_daemons ;;
	ready) if [ -z "$closed" ] || [ "$timer" ]; then leave_daemons; fi ;;
	esac
}

end_look() {
	[ -z "$looker" ] || kill -KILL $looker
	looker=
}

stop_command() {
	end_look
	[ -z "$timer" ] || kill -KILL $timer
	# A guarded terminal is not our child: its pid may have gone to a stranger.
	# A zombie has no arguments, and still names the session.
	[ "$tag" ] && ! is_session $root $tag && grep -q . "/proc/$root/cmdline" && root=
	# shellcheck disable=SC2034 # for tree.sh
	sure='' awake=${tag:+$root}
	[ -r /proc/self/stat ] || kill -0 -${root:-x} || sure=unsure
	end_tree $grace
	{ sleep 1; sweep KILL; } &
	for pid in $seen; do say killed $pid; done
	for pid in $members; do say survivor $pid; done
	say stopped ${stop:-failure} $sure
	# A client that cancelled is listening: let the relays finish first.
	if [ "$stop" != cancel ] || [ "$members" ]; then sweep KILL; fi
	return 1
}

# leave_daemons ends the supervisor after a command that exited by itself.
leave_daemons() {
	[ -z "$timer" ] || kill -KILL $timer
	if [ "$setsid" ]; then sweep TERM; else kill -TERM $$; fi
	return 0
}

# sweep signals the supervisor's own processes: its group, only if it leads one.
sweep() { [ $$ -gt 1 ] && { kill -"$1" -$$ || kill -"$1" $$; }; }

setsid=/usr/bin/setsid
[ -x $setsid ] || setsid=$(command -v setsid)
{ listen | serve; } 5>&1 >/dev/null | (monitor) || sweep KILL
exit 0
