# shellcheck shell=sh disable=SC2034,SC2086,SC2154,SC3013
# The wrapper: it claims a job's id, runs the job, holds it to its limits, and
# records how it ended. It starts in the records' directory. The client has set
# $instance, $digest, $input, $blocks and the limits.
#
#   monitor -> guard -> attend -> the job -> relay, relay -> the logs
#      ^-- events, from all of them, from timers and from whoever stops the job
#
# Descriptors: 3 the launcher's pipe, 5 events, 6 the launcher's stdin, 7 its "go".

own_pid() { read -r pid _ </proc/self/stat || pid=$(exec /bin/sh -c 'echo $PPID'); }

# sweep kills the wrapper's own processes: its group, only if it leads one.
sweep() { [ $$ -gt 1 ] && kill -KILL -$$; }

give_up() {
	# The launcher clears up, if it is still there to hear.
	trap '' PIPE
	echo "refused $$" >&3 || rm -rf "${records:?}/$stage"
	exit 1
}

# prepare makes all of the record but the claim, with room for the outcome even if
# the disk fills. Input that was cut short must not pass for the whole.
prepare() {
	read -r word <&7 && [ "$word" = go ] && cd "$stage/$id.job" &&
		IFS= read -r job <&6 && IFS= read -r secrets <&6 &&
		cat <&6 >stdin && [ $(($(wc -c <stdin))) = $input ] &&
		true >stdout && true >stderr && printf '%4096s' '' >reserve
}

# claim takes the id. A rename fails if the name belongs to a directory with
# anything in it, so one wrapper wins, and its record appears whole. It has to be
# on the disk before the job starts, or a power cut would let the job run again.
claim() {
	own_pid
	identify
	examine $pid
	started=$(date +%s)
	printf '%s\n' 'inhaul-job 1' "instance $instance" "digest $digest" "boot $boot" "pid $pid" "birth $born" \
		"grace $grace" "started $started" end >claim || return
	sync claim reserve .
	mv "$records/$stage/$id.job" "$records/"
	[ . -ef "$records/$id.job" ] || return
	sync "$records"
	rmdir "$records/$stage"
	return 0
}

# after sends the event $2 in $1 seconds, with the status of its sleep, and sets
# $timer to the pid of that.
after() {
	timer=$({ sleep $1 >/dev/null & echo $!; exec >/dev/null; wait $!; echo "$2 $?" >&5; } &)
}

# note keeps what any event says about the logs.
note() {
	case $event in
	relay) relays="$relays $value" ;;
	capped) capped=yes ;;
	failed) failed=yes ;;
	beat) quiet=0 ;;
	drained) drained=yes ;;
	esac
}

# watch_idle counts the ticks in which the job has printed nothing.
watch_idle() {
	measure
	# A sleep that was killed, or takes no fractions, has measured nothing.
	if [ $value != 0 ]; then tick=$((${tick%.*} + 1))
	elif [ "$out $err" = "$sizes" ]; then quiet=$((quiet + 1))
	else quiet=0 sizes="$out $err"
	fi
	ticker=
	if [ $quiet -ge $ticks ]; then state=${state:-idle}; else after $tick tick; ticker=$timer; fi
}

watch_limit() {
	clock=
	[ $value = 0 ] && state=${state:-timed-out} && return
	value=$((started + ${total%.*} + 1 - $(date +%s)))
	after $((value > 0 ? value : 1)) limit
	clock=$timer
}

# supervise follows the job until it has ended or has to, and sets $state.
supervise() {
	[ "$total" ] && after $total limit && clock=$timer
	[ "$tick" ] && after $tick tick && ticker=$timer
	while read -r event value <&5; do
		note
		case $event in
		pid) [ $value -gt 1 ] && root=$value; echo "root $root"; echo "created $$ $root" >&3 ;;
		exit) state=exited code=$value; break ;;
		drained) state=lost; break ;;
		stop) state=${state:-stopped} ;;
		limit) watch_limit ;;
		tick) watch_idle ;;
		esac
		[ "$state" ] && [ "$root" ] && break
	done
	[ -z "$clock$ticker" ] || kill -KILL $clock $ticker
}

# hide copies facts, without the job's environment values in the paths that end them.
hide() {
	eval "set -- $secrets"
	while IFS= read -r line; do
		fact=${line%%/*}
		line=${line#"$fact"}
		for secret; do
			clean=
			while [ "${line#*"$secret"}" != "$line" ]; do clean="$clean${line%%"$secret"*}<redacted>" line=${line#*"$secret"}; done
			line=$clean$line
		done
		printf '%s\n' "$fact$line"
	done
}

# diagnose records what the tree is waiting for, but does not wait long for that.
# shellcheck disable=SC2030 # its $members are its own
diagnose() {
	{ members=$root; scan && look $members | hide >facts; echo looked >&5; } >/dev/null &
	after 3 looked
	while read -r event value <&5 && [ "$event" != looked ]; do note; done
}

# drain waits until the logs have all that the job wrote. A daemon can hold them
# open for ever; a relay that is asleep in spite of that has nothing more to read.
drain() {
	rounds=10 stuck=
	while [ -z "$drained" ] && [ $((rounds -= 1)) -ge 0 ]; do
		after 1 round
		while read -r event value <&5 && [ "$event" != round ]; do
			note
			[ -z "$drained" ] || { kill -KILL $timer; return; }
		done
		busy='' stuck=''
		for relay in $relays; do
			examine $relay && case $doing in R) busy=yes ;; [DT]) busy=yes stuck=yes ;; esac
		done
		[ "$busy" ] || break
	done
	[ -z "$stuck" ] || failed=yes
}

# some prints its first argument and at most 150 more, so that the outcome fits.
some() {
	line=$1 left=150
	shift
	for word; do [ $((left -= 1)) -ge 0 ] && line="$line $word"; done
	echo "$line"
}

# shellcheck disable=SC2031 # end_tree has set $members
conclude() {
	measure
	{
		printf '%s\n' "instance $instance" "state $state" "ended $(date +%s)" "size $out $err" \
			"capped ${capped:-no}" "failed ${failed:-no}"
		case $state in
		exited) echo "exit $code" ;;
		idle) echo "limit $idle_text" ;;
		timed-out) echo "limit $total_text" ;;
		esac
		[ $state = exited ] || { echo "sure $sure"; some killed $seen; some survivors $members; }
		echo end
	} 1<>reserve || return
	sync stdout stderr reserve
	mv reserve outcome && sync .
}

monitor() {
	trap '' PIPE
	claim || give_up
	echo go
	supervise
	case $state in idle | timed-out) diagnose ;; esac
	if [ "$state" != exited ]; then
		sure=yes
		[ -r /proc/self/stat ] || kill -0 -${root:-x} || sure=no
		end_tree $grace >/dev/null
	fi
	drain
	conclude
	echo over
	# A daemon that the job has left still needs the relays.
	if [ "$drained" ] || [ "$state" != exited ]; then sweep; fi
}

# guard ends the job if the monitor dies: nothing would hold it to its limits.
guard() {
	trap '' HUP INT TERM PIPE
	read -r word || exit
	echo go
	while read -r word value; do
		case $word in root) root=$value ;; over) exit ;; esac
	done
	end_tree $grace >/dev/null
	sweep
}

# relay copies one stream to the log $1, as far as the cap and the disk allow. It
# discards the rest, so that the job neither blocks nor dies of SIGPIPE.
relay() {
	trap '' XFSZ
	(own_pid; echo "relay $pid" >&5; ulimit -f $blocks; exec cat) >>$1 && return
	measure
	[ $1 = stdout ] || out=$err
	if [ $out -ge $((blocks * 512)) ]; then echo capped; else echo failed; fi >&5
	exec 6<&0
	while [ "$tick" ] && [ -e reserve ] && [ $(($(dd bs=1 count=1 | wc -c))) = 1 ]; do
		echo beat >&5
		cat <&6 >/dev/null &
		pause $tick
		kill $!
		echo beat >&5
	done
	exec cat >/dev/null
}

enter() { cd "$1" || exit 126; }

launch() {
	exec <stdin >&7 2>&8 3>&- 7>&- 8>&-
	rm -f stdin
	own_pid 2>/dev/null
	echo "pid $pid" >&5 || exit
	umask $mask
	cd "$home" 2>/dev/null || cd /
	set -- $setsid
	eval "$job"
	exec "$@" 5>&-
}

attend() {
	[ "$setsid" ] || set -m
	(launch)
	echo "exit $?" >&5
}

work() {
	read -r word || exit
	{ attend 8>&1 | (relay stderr) >/dev/null 7>&-; } 7>&1 | (relay stdout)
	echo drained >&5
}

unset inhaul_wrapper job secrets # which must not be exported
id=$1 home=$2 mask=$3 records=$PWD stage=.new.$instance mark=INHAUL_JOB_$instance
nl=$(printf '\n.')
nl=${nl%.}
root='' state='' clock='' ticker='' relays='' capped='' failed='' drained='' quiet=0 sizes='0 0'
setsid=/usr/bin/setsid
[ -x $setsid ] || setsid=$(command -v setsid)
exec 3>&1 >/dev/null 2>&1
prepare || give_up
exec 5<>events 6<&- 7<&-
(monitor) | (guard) | (work)
