# shellcheck shell=sh disable=SC2034,SC2086,SC2154
# The wrapper: it claims a job's id, runs the job, holds it to its limits, and
# records how it ended. It starts in the records' directory. The client has set
# $instance, $digest, $input, $blocks, $held, the limits, and how to drain.
#
#   monitor -> guard -> run_job -> the job -> relay, relay -> the logs
#      ^-- events, from all of them, from timers and from whoever stops the job
#
# Descriptors: 3 the launcher's pipe, 5 events, 6 the launcher's stdin, 7 its "go".

# give_up tells the launcher the word $1, and exits.
give_up() {
	# The launcher clears up, if it is still there to hear.
	trap '' PIPE
	echo "$1 $$" >&3 || rm -rf "${records:?}/$stage"
	exit 1
}

# prepare_record makes all of the record but the claim, with room for the outcome
# even if the disk fills. Input that was cut short must not pass for the whole.
prepare_record() {
	read -r word <&7 && [ "$word" = go ] && cd "$stage/$id.job" || return
	IFS= read -r payload <&6 || give_up short
	IFS= read -r secrets <&6 || give_up short
	cat <&6 >stdin && received=$(wc -c <stdin) || return
	[ $received = $input ] || give_up short # unquoted, as some wc pad the number
	true >stdout && true >stderr && printf '%4096s' '' >reserve
}

# claim_id takes the id. A rename fails if the name belongs to a directory with
# anything in it, so one wrapper wins, and its record appears whole. It has to be
# on the disk before the job starts, or a power cut would let the job run again.
claim_id() {
	own_pid
	read_boot_id
	examine_process $pid
	started=$(date +%s)
	printf '%s\n' 'inhaul-job 1' "instance $instance" "digest $digest" "boot $boot" "pid $pid" "birth $born" \
		"grace $grace" "started $started" end >claim || return
	flush claim reserve .
	mv "$records/$stage/$id.job" "$records/"
	extended_test . -ef "$records/$id.job" || return
	flush "$records"
	rmdir "$records/$stage"
	return 0
}

# start_timer sends the event $2 in $1 seconds, with the status of its sleep, and sets
# $timer to the pid of that. It is an orphan, so that its end interrupts no read.
start_timer() {
	# Through a pipe, or ksh93 would wait for the timer's end.
	timer=$({ run_timer $1 $2 & } | { read -r line && echo $line; })
}

run_timer() {
	exec sleep $1 >/dev/null &
	echo $!
	exec >/dev/null
	wait $!
	echo "$2 $?" >&5
}

# next_event reads an event, and keeps what it says about the logs.
next_event() {
	read -r event value <&5 || return
	case $event in
	relay) relays="$relays $value" ;;
	capped) capped=yes ;;
	failed) failed=yes ;;
	output) quiet=0 ;;
	drained) drained=yes ;;
	stop) stop_asked=yes ;;
	esac
}

# check_idle counts the ticks in which the job has printed nothing.
check_idle() {
	measure_logs
	if [ $value != 0 ]; then
		# A sleep that was killed, or takes no fractions, has measured nothing.
		tick=$((${tick%.*} + 1))
	elif [ "$out $err" = "$sizes" ]; then
		quiet=$((quiet + 1))
	else
		quiet=0 sizes="$out $err"
	fi
	idle_timer=
	if [ $quiet -ge $ticks ]; then
		state=${state:-idle}
	else
		start_timer $tick tick
		idle_timer=$timer
	fi
}

# seconds_left sets $left to the whole seconds until the total limit, rounded up.
seconds_left() {
	left=$((started + ${total%.*} + 1 - $(date +%s)))
}

check_limit() {
	limit_timer=
	if [ $value = 0 ]; then
		state=${state:-timed-out}
		return
	fi
	seconds_left # its sleep was killed, or takes no fractions
	start_timer $((left > 0 ? left : 1)) limit
	limit_timer=$timer
}

# supervise follows the job until it has ended or has to, and sets $state.
supervise() {
	if [ "$total" ]; then start_timer $total limit && limit_timer=$timer; fi
	if [ "$tick" ]; then start_timer $tick tick && idle_timer=$timer; fi
	while next_event; do
		case $event in
		pid)
			[ $value -gt 1 ] && root=$value
			echo "root $root"
			echo "created $$ $root" >&3
			;;
		exit) state=exited code=$value && break ;;
		drained) state=lost && break ;;
		stop) state=${state:-stopped} ;;
		limit) check_limit ;;
		tick) check_idle ;;
		esac
		[ "$state" ] && [ "$root" ] && break
	done
	[ -z "$limit_timer$idle_timer" ] || kill -KILL $limit_timer $idle_timer
}

# redact copies facts, without the job's environment values in the paths that end them.
redact() {
	eval "set -- $secrets"
	while IFS= read -r line; do
		fact=${line%%/*}
		line=${line#"$fact"}
		for secret; do
			clean=
			while [ "${line#*"$secret"}" != "$line" ]; do
				clean="$clean${line%%"$secret"*}<redacted>" line=${line#*"$secret"}
			done
			line=$clean$line
		done
		printf '%s\n' "$fact$line"
	done
}

# diagnose records what the tree is waiting for, but does not wait long for that.
# shellcheck disable=SC2030 # its variables are its own
diagnose() {
	{
		members=$root shared='' # whose orphans include the timer below
		scan_tree && describe_processes $members | redact >facts
		echo diagnosed >&5
	} >/dev/null &
	start_timer 3 diagnosed
	while next_event && [ "$event" != diagnosed ]; do :; done
	[ "$value" ] || kill -KILL $timer
}

# check_relays sets $busy if a relay is not asleep, and so has more to write, and
# $stuck if it is blocked on the disk.
check_relays() {
	busy='' stuck=''
	for relay in $relays; do
		examine_process $relay
		case $doing in
		R) busy=yes ;;
		[DT]) busy=yes stuck=yes ;;
		esac
	done
}

# drain waits for the end of the job's output, which a daemon can put off for ever.
# It gives up after $drain_rounds rounds of $drain_step seconds, or $drain_quiet in
# which the logs did not grow, but lets busy relays have ten.
drain() {
	rounds=0 quiet=0 stuck=''
	[ $state = exited ] || stop_asked=yes
	while [ -z "$drained" ]; do
		measure_logs
		sizes="$out $err"
		start_timer $drain_step round
		while next_event && [ "$event" != round ] && [ -z "$drained" ]; do :; done
		if [ "$drained" ]; then
			kill -KILL $timer
			return
		fi
		measure_logs
		rounds=$((rounds + 1)) quiet=$((quiet + 1))
		[ "$out $err" = "$sizes" ] || quiet=0
		check_relays
		if [ "$busy" ] && [ $rounds -lt 10 ]; then continue; fi
		if [ "$stop_asked" ] || [ $rounds -ge $drain_rounds ] || [ $quiet -ge $drain_quiet ]; then break; fi
		if [ "$total" ] && seconds_left && [ $left -le 0 ]; then break; fi
	done
	[ -z "$stuck" ] || failed=yes
}

# print_some prints its first argument and at most 150 more, so that the outcome fits.
print_some() {
	line=$1 left=150
	shift
	for word; do
		[ $((left -= 1)) -ge 0 ] && line="$line $word"
	done
	echo "$line"
}

# shellcheck disable=SC2031 # end_tree has set $members
write_outcome() {
	measure_logs
	{
		printf '%s\n' "instance $instance" "state $state" "ended $(date +%s)" "size $out $err" \
			"capped ${capped:-no}" "failed ${failed:-no}"
		case $state in
		exited) echo "exit $code" ;;
		idle) echo "limit $idle_text" ;;
		timed-out) echo "limit $total_text" ;;
		esac
		if [ $state != exited ]; then
			echo "sure $sure"
			print_some killed $seen
			print_some survivors $members
		elif [ -z "$drained" ]; then
			echo 'open yes'
		fi
		echo end
	} 1<>reserve || return
	flush stdout stderr reserve
	mv reserve outcome && flush .
}

# shellcheck disable=SC2031 # diagnose has changed only its own $shared
monitor() {
	trap '' PIPE
	claim_id || give_up refused
	echo go
	supervise
	case $state in
	idle | timed-out) diagnose ;;
	esac
	[ $state = exited ] || end_tree $grace >/dev/null
	[ -z "$cgroup" ] || remove_cgroup
	drain
	write_outcome
	echo over
	# A daemon that the job has left still needs the relays, and may share our group.
	if [ $state != exited ] || { [ "$drained" ] && [ -z "$shared" ]; }; then sweep KILL; fi
}

# guard ends the job if the monitor dies: nothing would hold it to its limits.
guard() {
	trap '' HUP INT TERM PIPE
	read -r word || exit
	echo go
	while read -r word value; do
		case $word in
		root) root=$value ;;
		over) exit ;;
		esac
	done
	end_tree $grace >/dev/null
	sweep KILL
}

# copy_capped becomes a cat that can write no more than the log limit.
copy_capped() {
	own_pid
	echo "relay $pid" >&5
	command -v ulimit >/dev/null || exec prlimit --fsize=$((blocks * 512)) cat
	case ${BASH_VERSION-} in
	3.*) ulimit -f $((blocks / 2)) ;; # macOS's sh, whose blocks are of 1,024 bytes
	*) ulimit -f $blocks ;;
	esac
	exec cat
}

# relay copies one stream to the log $1, as far as the cap and the disk allow. It
# discards the rest, so that the job neither blocks nor dies of SIGPIPE.
relay() {
	trap '' XFSZ
	(copy_capped) >>$1 && return
	measure_logs
	[ $1 = stdout ] || out=$err
	if [ $((out / 512)) -ge $blocks ]; then echo capped; else echo failed; fi >&5
	# The idle limit has to go on seeing output, though the log no longer grows.
	exec 6<&0
	while [ "$tick" ] && [ -e reserve ] && [ $(($(dd bs=1 count=1 | wc -c))) = 1 ]; do
		echo output >&5
		cat <&6 >/dev/null &
		pause $tick
		kill -KILL $!
		echo output >&5
	done
	exec cat >/dev/null
}

# The payload calls these four; see package launch.
require_bytes() { holds_bytes "$1" || exit 126; }
require_cgroup() { enter_cgroup || exit 126; }
enter_directory() { cd "$1" || exit 126; }
before_exec() { :; }

launch() {
	own_pid
	exec <stdin >&7 2>&8 3>&- 7>&- 8>&-
	rm -f stdin
	trap - HUP TERM
	echo "pid $pid" >&5 || exit
	umask $mask
	cd "$home" 2>/dev/null || cd /
	set -- $setsid
	eval "$payload"
	exec "$@" 5>&-
}

await_job() {
	[ "$setsid" ] || set -m
	(launch)
	exit_status $?
	echo "exit $status" >&5
}

run_job() {
	read -r word || exit
	{ await_job 8>&1 | (relay stderr) >/dev/null 7>&-; } 7>&1 | (relay stdout)
	echo drained >&5
}

unset inhaul_wrapper payload secrets # which must not be exported
exec 3>&1 >/dev/null 2>&1
id=$1 home=$2 mask=$3 records=$PWD stage=.new.$instance mark=INHAUL_JOB_$instance
root='' shared='' awake='' state='' limit_timer='' idle_timer='' stop_asked=''
relays='' capped='' failed='' drained='' quiet=0 sizes='0 0'
probe_host
if [ "$setsid" ]; then
	find_group $$
else
	# The job may share our group, and both it and we may signal that.
	find_group $$ $4
	shared=$group
	trap '' HUP TERM
fi
[ $held = false ] || find_cgroup self
prepare_record || give_up refused
exec 5<>events 6<&- 7<&-
(monitor) | (guard) | (run_job)
