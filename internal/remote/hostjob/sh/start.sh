# shellcheck shell=sh disable=SC2086,SC2154
# Starting a job's wrapper. The client has set $nonce, $workdir and, in the
# environment, $inhaul_wrapper. Stdin is for the wrapper.

# detach runs its arguments as an orphan, in a session of its own, with none of our
# markers. It avoids &, which would leave INT and QUIT ignored for good.
detach() {
	# shellcheck disable=SC2046 # names are single words
	unset INHAUL_ $(env | LC_ALL=C sed -n 's/^\(INHAUL_[A-Za-z0-9_]*\)=.*/\1/p')
	env --default-signal true && set -- env --default-signal "$@"
	setsid=/usr/bin/setsid
	[ -x $setsid ] || setsid=$(command -v setsid)
	# The second leads a group, and so has to fork.
	[ "$setsid" ] && exec "$setsid" "$setsid" "$@"
	set -m
	"$@" &
}

# hand_over starts the wrapper and passes on its one line. The wrapper waits for
# "go", which comes only once it is out of reach of whatever may end this script.
hand_over() {
	exec 6<&0 8<>"$stage/$id.job/events"
	# shellcheck disable=SC2016 # for the wrapper's shell, and short for ps
	{
		(detach /bin/sh -c 'eval "$inhaul_wrapper"' inhaul-job "$id" "$home" $mask) 7<"$stage/$id.job/events" 8>&- </dev/null
		echo go >&8
	} | { read -r line; printf '%s\n' "$line"; }
}

create() {
	if [ "$workdir" ] && ! (cd "$home" && cd "$workdir"); then
		cd "$home" || exit
		[ -d "$workdir" ] && fail chdir denied
		[ -e "$workdir" ] && fail chdir file
		fail chdir missing
	fi
	stage=.new.$nonce
	if said=$(mkdir $stage "$stage/$id.job" 2>&1 && mkfifo "$stage/$id.job/events" 2>&1); then
		echo send
		said=$(hand_over)
		printf 'wrapper %s\n' "$said"
		said="cannot write to $dir: its disk may be full"
		[ -d "$stage/$id.job" ] || said='another job with this id was removed meanwhile'
	fi
	rm -rf $stage
	[ -e "$id.job" ] || fail other "$said"
}

start_job() {
	mask=$(umask)
	umask 077
	if ! open_records; then
		why=$(mkdir -p "$dir" 2>&1) || fail other "$why"
		open_records || fail missing "$dir was removed"
	fi
	[ -e "$id.job" ] || create
	open_job && look_at_job
}
