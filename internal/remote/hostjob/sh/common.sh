# shellcheck shell=sh disable=SC2012,SC2034,SC2086,SC2154
# What the wrapper and the scripts that ask about it both need.

# examine_process succeeds if process $1 is alive. It sets $born to what tells it
# from a later one with its pid, and $doing to its state if the host shows that.
examine_process() {
	born='' doing=''
	if [ "$has_proc" ]; then
		read_stat $1
		[ "$stat" ] || return
		set -- $stat
		doing=$1 born=${20}
		[ $1 != Z ] && [ $1 != X ]
	else
		kill -0 $1 || return
		born=$(LC_ALL=C TZ=UTC ps -o lstart= -p $1 | tr -d ' ')
	fi
}

# measure_logs sets $out and $err to the sizes of the logs. wc is the last resort,
# as some read the whole file. In ls -l the size is the fifth field, and the name
# the eighth or ninth.
measure_logs() {
	out='' err=''
	set -f
	IFS=$nl
	# shellcheck disable=SC2045 # the names are fixed
	for line in $(unset BLOCK_SIZE LS_BLOCK_SIZE QUOTING_STYLE; LC_ALL=C exec ls -lnd stderr stdout); do
		unset IFS
		set -- $line
		case ${5-x} in
		*[!0-9]*) continue ;;
		esac
		case $line in
		*' stdout') out=$5 ;;
		*' stderr') err=$5 ;;
		esac
	done
	unset IFS
	set +f
	[ "$out" ] && [ "$err" ] && return
	[ ! -f stdout ] || out=${out:-$(($(wc -c <stdout)))}
	[ ! -f stderr ] || err=${err:-$(($(wc -c <stderr)))}
	out=${out:-0} err=${err:-0}
}
