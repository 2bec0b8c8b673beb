# shellcheck shell=sh disable=SC2034,SC2086,SC2154
# The supervisor's process that ends commands. It does nothing that could block, until then.

# monitor follows the state of the command until something has to end.
monitor() {
	exec >/dev/null 2>&1
	[ -z "$setsid" ] || trap : HUP TERM
	trap : INT
	trap '' PIPE USR1
	state=ready mark='' stop='' hung_up='' complaint='' root='' tag=''
	feeder=0 timer='' newest=0 inspector='' inspecting='' inspected=''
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
	ready)
		if [ -z "$mark$hung_up" ]; then
			refuse_command # the others have died before the first command
		elif [ -z "$hung_up" ] || [ "$timer" ]; then
			leave_daemons
		fi
		;;
	esac
}

note_event() {
	case $event:$state in
	begin:*) state=starting mark=$a grace=$b leave=${c%:*} held=${c#*:} root='' tag='' complaint='' feeder=0 ;;
	feeder:*) feeder=$a ;;
	pid:*)
		state=running root=$a tag=$b
		if [ "$tag" ]; then a=$root; else a=self; fi
		[ -z "$held" ] || find_cgroup $a
		;;
	exit:starting | ready:starting | ready:running | ended:starting | ended:running) stop=failure ;;
	ended:*) ;; # after an exit, serve may have left a feeder to sweep up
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
	if [ "$setsid" ]; then
		sweep TERM
		end_feeder
	fi
	kill -KILL $$
	return 0
}

# end_feeder ends a feeder, which ignores TERM. bash loses a signal that comes just as it execs.
end_feeder() {
	for _ in 1 2 3 4 5 6 7 8 9 10; do
		sweep USR1
		[ $feeder != 0 ] && is_alive $feeder || return
		sleep 0.05
	done
}
