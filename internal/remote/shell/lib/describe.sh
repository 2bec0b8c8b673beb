# shellcheck shell=sh disable=SC2086,SC2154
# Facts about processes, for package diagnose, whose comment lists them. Nothing
# here sends a signal, follows a link out of /proc or asks about a mount, for that
# would hang where the command does.

# describe_processes prints facts about the pids that it is given, the root first.
describe_processes() (
	export LC_ALL=C PATH="/usr/bin:/bin:$PATH" QUOTING_STYLE=literal
	exec 2>/dev/null </dev/null
	unset IFS
	if [ "$has_proc" ]; then
		cd /proc && describe_from_proc "$@"
	else
		describe_from_ps "$@"
	fi
	exit 0
)

fact() {
	set -- "$*"
	if [ ${#1} -lt 400 ]; then print_line "$1"; else printf '%.399s\n' "$1"; fi
}

# facts_from_lines makes a fact, led by $1, of each of the first $2 lines of its input.
facts_from_lines() {
	left=$2
	while [ $left -gt 0 ] && IFS= read -r line; do
		fact "$1 $line"
		left=$((left - 1))
	done
}

# describe_from_ps asks twice, as one "running" does not make a process busy.
describe_from_ps() {
	for verb in ps ps-later; do
		[ $verb = ps ] || sleep 0.1
		# POSIX has neither stat nor wchan.
		{
			ps -A -o pid= -o ppid= -o stat= -o wchan= -o ucomm= ||
				ps -A -o pid= -o ppid= -o comm= | sed 's/^ *[0-9]* *[0-9]*/& ? -/'
		} | while read -r pid rest; do
			case " $* " in
			*" $pid "*) fact $verb $pid "$rest" ;;
			esac
		done
		fact listed
	done
}

# read_text reads the file $1 into $text, as one line: a name can hold newlines.
read_text() {
	text=
	while IFS= read -r part || [ "$part" ]; do text=${text:+$text?}$part; done <"$1"
	[ "$text" ]
}

# describe_threads also notes what more is worth asking: $moving for a second
# sample, $locking for the locks, and $filing for threads that may wait on a file.
describe_threads() {
	left=64
	for task in "$1"/task/*; do
		[ $((left -= 1)) -ge 0 ] || break
		read_text $task/stat || continue
		text=${text##*\) }
		state=${text%% *}
		read_text $task/wchan
		wchan=${text:-0}
		read_text $task/syscall
		fact task $1 ${task##*/} $state "$wchan" "$text"
		case $state:$wchan in
		R:* | *:do_wait) moving=yes ;;
		*:*lock_inode_wait* | *:*flock* | *:*setlk*) locking=yes ;;
		D:* | S:0 | *:*fuse* | *:request_wait_answer* | *:*rpc* | *:*nfs* | *:wait_for_response* | *:*ceph* | *:p9_* | *:autofs* | *:wait_for_partner* | *:fifo_open*)
			filing="$filing $task"
			[ $wchan != 0 ] || locking=yes moving=yes
			;;
		esac
	done
}

# describe_path prints the path that the system call of thread $1 was given: its
# first argument if that is an address, or its second after AT_FDCWD.
describe_path() {
	read -r _ first second _ <$1/syscall || return
	case $first in
	0x*ffffff9c) first=$second ;;
	0x?????*) ;;
	*) return ;;
	esac
	# By printf, since some shells count in 32 bits.
	text=$(dd if=$1/mem bs=1 skip="$(printf %d $first)" count=300 | tr '\n\0' '?\n')
	fact path ${1%%/*} ${1##*/} "${text%%"$nl"*}"
}

# describe_mounts prints the mounts that have a server, and what may tell which
# of them process $1 is using.
describe_mounts() {
	grep -E '^[^ ]+ [^ ]+ (fuse|nfs|cifs|smb|ceph|9p|virtiofs|lustre|afs|autofs)' $1/mounts |
		while read -r _ point type _; do printf '%s %s\n' "$type" "$point"; done |
		facts_from_lines "mount $1" 200
	readlink $1/cwd | facts_from_lines "cwd $1" 1
	tr '\n\0' '?\n' <$1/cmdline | grep '^/' | facts_from_lines "arg $1" 8
}

# describe_descriptors also adds the inodes of sockets to $sockets.
describe_descriptors() {
	left=128 IFS=$nl
	set -f
	# shellcheck disable=SC2045 # only ls reads many links in one process
	for line in $(exec ls -ln $1/fd); do
		[ $((left -= 1)) -ge 0 ] || break
		fact "fd $1 $line"
		case $line in
		*' -> socket:['*']')
			line=${line##*\[}
			sockets="$sockets|${line%]}" networked=$1
			;;
		esac
	done
	set +f
	unset IFS
}

describe_name() {
	read_text $1/comm && fact name $1 "$text"
}

describe_locks() {
	while read -r _ arrow _ _ owner waiter _; do
		case "$arrow:$tree " in
		'->:'*" $waiter "*) fact blocked $waiter $holder && describe_name $holder ;;
		'->:'*) ;;
		*) holder=$owner ;;
		esac
	done <locks
	# /proc/locks names neither the file, nor who has inherited a lock.
	printf '%s\n' [0-9]*/fdinfo/* | xargs grep -l '^lock:' | head -n 200 | while IFS=/ read -r holder _ fd; do
		readlink $holder/fd/$fd | facts_from_lines "held $holder" 1
		describe_name $holder
	done
	for file in $pidfiles; do
		holder=
		read -r holder <$file
		case $holder in
		'' | *[!0-9]*) ;;
		*) describe_name $holder && fact pidfile $holder $file ;;
		esac
	done
}

describe_from_proc() {
	tree='' moving='' locking='' filing='' sockets='' pidfiles='' room=200
	for pid; do
		[ $((room -= 1)) -ge 0 ] || break
		read_text $pid/stat || continue
		fact proc $pid "$text"
		tree="$tree $pid"
		# These wait for a lock by sleeping and trying again.
		case $text in
		*' (apt'* | *' (unattended-upgr) '* | *' (apk) '*) locking=yes ;;
		*' (yum) '* | *' (dnf'* | *' (zypper) '*)
			locking=yes pidfiles='/run/yum.pid /run/zypp.pid /var/lib/dnf/rpmdb_lock.pid /var/cache/dnf/*_lock.pid'
			;;
		esac
	done
	# Only now, so that facts which are cut short still name each process.
	for pid in $tree; do describe_threads $pid; done
	[ $room -lt 0 ] || fact listed
	fact arch "$(uname -m)"
	for pid in $tree; do describe_descriptors $pid; done

	room=8 last=
	for task in $filing; do
		[ $((room -= 1)) -ge 0 ] || break
		[ "$last" = ${task%%/*} ] || describe_mounts ${task%%/*}
		last=${task%%/*}
		describe_path $task
	done
	for protocol in ${sockets:+tcp tcp6 udp udp6}; do
		grep -E " (${sockets#|}) " $networked/net/$protocol | facts_from_lines "socket $protocol" 100
	done
	[ -z "$locking" ] || describe_locks
	[ -z "$moving" ] || sleep 0.1
	for pid in $tree; do read_text $pid/stat && fact later $pid "$text"; done
}
