# shellcheck shell=sh disable=SC2034,SC2086,SC2154,SC3013,SC3067
# Finding and reporting records. The client has set $dir, and $id where there is
# one. The package comment has the lines that are printed.

exec 2>/dev/null
home=$PWD

fail() { printf 'error %s\n' "$*" | tr '\n' ' '; echo; exit 0; }

# locate sets $dir to the absolute path of the records.
locate() {
	case $dir in /*) return ;; esac
	[ -d "$HOME" ] || fail missing "the home directory $HOME does not exist"
	if [ -z "$dir" ]; then
		read -r machine </etc/machine-id
		case $machine in '' | *[!0-9a-f]*) machine=$(uname -n) ;; esac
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
	[ -O . ] || fail denied "$dir belongs to another user"
	case $(ls -ld .) in d????w* | d???????w*) fail denied "others can write to $dir" ;; esac
	[ -r . ] || fail denied "cannot read $dir"
}

# open_job enters the record of $id and reads its claim. It fails if there is none.
# The record stays the current directory even if it is removed, and its id reused.
open_job() {
	record=$dir/$id.job version='' instance='' pid='' birth='' since='' grace=''
	if ! cd "$record"; then
		[ -e "$record" ] || return 1
		cd "$record" || { record=; return 0; }
	fi
	left=32
	[ -f claim ] && while [ $((left -= 1)) -ge 0 ] && read -r key value; do
		case $key:$value in
		inhaul-job:*) version=$value ;;
		boot:*) since=$value ;;
		birth:*) birth=$value ;;
		*:*[!0-9A-Z.]*) ;;
		instance:*) instance=$value ;;
		grace:*) grace=$value ;;
		pid:[2-9] | pid:[1-9][0-9]*) pid=$value ;;
		esac
	done <claim
	return 0
}

alive() { [ "$version" = 1 ] && [ "$pid" ] && [ "$since" = "$boot" ] && examine $pid && [ "$born" = "$birth" ]; }

# inspect sets $sign. The wrapper writes the outcome before it ends, so it is
# looked for first.
inspect() {
	if alive; then sign=alive
	elif [ "$since" = "$boot" ]; then sign=dead
	else sign=rebooted
	fi
	[ "$record" ] && [ -e outcome ] && sign=ended
	return 0
}

# quote prints up to $2 lines of the record's file $1, each led by its name.
quote() {
	left=$2
	[ -f $1 ] && while [ $((left -= 1)) -ge 0 ] && IFS= read -r line; do
		printf '%s %.2000s\n' $1 "$line"
	done <$1
}

# report prints the job as it was last inspected.
report() {
	printf 'job %s\nsign %s\n' "$id" $sign
	[ "$record" ] || return 0
	quote claim 32
	if [ $sign = ended ]; then quote outcome 32; quote facts 2000
	else echo "size $out $err"
	fi
	[ . -ef "$record" ] || echo gone
}

look_at_job() {
	inspect
	[ $sign = ended ] || measure
	report
}

list() {
	echo "now $(date +%s)"
	for name in *.job; do
		case $name in *[[:cntrl:]]*) continue ;; esac
		id=${name%.job}
		open_job && look_at_job
	done
}

# same_job ends the script if the client meant an earlier job with this id.
same_job() {
	[ -z "$expected" ] || [ -z "$instance" ] || [ "$expected" = "$instance" ] || fail instance
}

# let_wrapper_end waits a moment for a wrapper that has written its outcome.
let_wrapper_end() {
	echo watched
	left=100
	while alive && [ $((left -= 1)) -ge 0 ]; do sleep 0.02 || break; done
}

identify
