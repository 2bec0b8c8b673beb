# shellcheck shell=sh disable=SC2034,SC2086,SC2154
# Finding and reporting records. The client has set $dir, and $id where there is
# one. The package comment has the lines that are printed.

exec 2>/dev/null
home=$PWD
probe_host
read_boot_id

fail() {
	printf 'error %s\n' "$*" | tr '\n' ' '
	echo
	exit 0
}

# locate_records sets $dir to the absolute path of the records.
locate_records() {
	case $dir in
	/*) return ;;
	esac
	[ -d "$HOME" ] || fail missing "the home directory $HOME does not exist"
	if [ -z "$dir" ]; then
		read -r machine </etc/machine-id
		case $machine in
		'' | *[!0-9a-f]*) machine=$(uname -n) ;;
		esac
		dir=.inhaul/jobs/$machine
	fi
	dir=$HOME/${dir#\~/}
}

# open_records enters the directory. It fails only if that certainly does not exist.
open_records() {
	if ! cd "$dir"; then
		known=$dir
		while [ "$known" ] && [ ! -e "$known" ]; do known=${known%/*}; done
		[ "$known" != "$dir" ] && [ -d "${known:-/}" ] && [ -x "${known:-/}" ] && return 1
		fail denied "cannot enter $dir"
	fi
	# Whoever can write here can forge an outcome, or have processes killed.
	extended_test -O . || fail denied "$dir belongs to another user"
	case $(ls -ld .) in
	d????w* | d???????w*) fail denied "others can write to $dir" ;;
	esac
	[ -r . ] || fail denied "cannot read $dir"
}

# open_job enters the record of $id and reads its claim. It fails if there is none.
# The record stays the current directory even if it is removed, and its id reused.
open_job() {
	record=$dir/$id.job version='' instance='' wrapper='' birth='' since='' grace=''
	if ! cd "$record"; then
		[ -e "$record" ] || return 1
		cd "$record" || record=
	fi
	[ "$record" ] && [ -f claim ] || return 0
	left=32
	while [ $((left -= 1)) -ge 0 ] && read -r key value; do
		case $key:$value in
		inhaul-job:*) version=$value ;;
		boot:*) since=$value ;;
		birth:*) birth=$value ;;
		*:*[!0-9A-Z.]*) ;;
		instance:*) instance=$value ;;
		grace:*) grace=$value ;;
		pid:[2-9] | pid:[1-9][0-9]*) wrapper=$value ;;
		esac
	done <claim
	return 0
}

# record_is_current reports whether the current directory still has the job's name.
record_is_current() {
	extended_test . -ef "$record"
}

wrapper_is_alive() {
	[ "$version" = 1 ] && [ "$wrapper" ] && [ "$since" = "$boot" ] && examine_process $wrapper && [ "$born" = "$birth" ]
}

# check_job sets $state. The wrapper writes the outcome before it ends, so the
# wrapper is looked for first.
check_job() {
	if wrapper_is_alive; then
		state=alive
	elif [ "$since" = "$boot" ]; then
		state=dead
	else
		state=rebooted
	fi
	if [ "$record" ] && [ -e outcome ]; then state=ended; fi
}

# print_file prints up to $2 lines of the record's file $1, each led by its name.
print_file() {
	[ -f $1 ] || return
	left=$2
	while [ $((left -= 1)) -ge 0 ] && IFS= read -r line; do
		printf '%s %.2000s\n' $1 "$line"
	done <$1
}

# print_job prints the job as it was last checked.
print_job() {
	printf 'job %s\nstate %s\n' "$id" $state
	[ "$record" ] || return 0
	print_file claim 32
	if [ $state = ended ]; then
		print_file outcome 32
		print_file facts 2000
	else
		echo "size $out $err"
	fi
	record_is_current || echo gone
}

report_job() {
	check_job
	[ $state = ended ] || measure_logs
	print_job
}

list_jobs() {
	echo "now $(date +%s)"
	for name in *.job; do
		case $name in
		*"$nl"* | *[[:cntrl:]]*) continue ;;
		esac
		id=${name%.job}
		open_job && report_job
	done
}

# require_instance ends the script if the client meant an earlier job with this id.
require_instance() {
	[ -z "$expected" ] || [ -z "$instance" ] || [ "$expected" = "$instance" ] || fail instance
}

# await_wrapper waits a moment for a wrapper that has written its outcome.
await_wrapper() {
	echo just-ended
	left=100
	while wrapper_is_alive && [ $((left -= 1)) -ge 0 ]; do sleep 0.02 || break; done
}
