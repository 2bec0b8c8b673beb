# shellcheck shell=sh disable=SC2086
# look prints facts about the processes whose pids it is given, the root first.
# The package comment lists them. It sends no signal, and never follows a link
# out of /proc or asks about a mount, for that would hang where the command does.
look() (
	cd /proc && [ -r self/stat ] || exit
	export LC_ALL=C PATH="/usr/bin:/bin:$PATH" QUOTING_STYLE=literal
	exec 2>/dev/null </dev/null
	newline=$(printf '\n.')
	newline=${newline%.}

	fact() { printf '%.399s\n' "$*"; }

	# slurp reads the file $1 into $text, as one line: a name can hold newlines.
	slurp() {
		text=
		while IFS= read -r part || [ "$part" ]; do text=${text:+$text?}$part; done <"$1"
		[ "$text" ]
	}

	# each makes a fact, led by $1, of each of the first $2 lines of its input.
	each() {
		left=$2
		while [ $left -gt 0 ] && IFS= read -r line; do
			fact "$1 $line"
			left=$((left - 1))
		done
	}

	threads() {
		left=64
		for task in "$1"/task/*; do
			[ $((left -= 1)) -ge 0 ] || break
			slurp $task/stat || continue
			text=${text##*) }
			state=${text%% *}
			slurp $task/wchan
			wchan=${text:-0}
			slurp $task/syscall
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

	# subject prints the path that the system call of thread $1 was given: its
	# first argument if that is an address, or its second after AT_FDCWD.
	subject() {
		read -r _ first second _ <$1/syscall || return
		case $first in
		0x*ffffff9c) first=$second ;;
		0x?????*) ;;
		*) return ;;
		esac
		text=$(dd if=$1/mem bs=1 skip=$((first)) count=300 | tr '\n\0' '?\n')
		fact path ${1%%/*} ${1##*/} "${text%%"$newline"*}"
	}

	surroundings() {
		grep -E '^[^ ]+ [^ ]+ (fuse|nfs|cifs|smb|ceph|9p|virtiofs|lustre|afs|autofs)' $1/mounts |
			while read -r _ point type _; do printf '%s %s\n' "$type" "$point"; done | each "mount $1" 200
		readlink $1/cwd | each "cwd $1" 1
		tr '\n\0' '?\n' <$1/cmdline | grep '^/' | each "arg $1" 8
	}

	descriptors() {
		left=128 IFS=$newline
		set -f
		# shellcheck disable=SC2045 # only ls reads many links in one process
		for line in $(exec ls -ln $1/fd); do
			[ $((left -= 1)) -ge 0 ] || break
			fact "fd $1 $line"
			case $line in *' -> socket:['*']') line=${line##*[}; sockets="$sockets|${line%]}" networked=$1 ;; esac
		done
		set +f
		unset IFS
	}

	name() { slurp $1/comm && fact name $1 "$text"; }

	locks() {
		while read -r _ arrow _ _ owner waiter _; do
			[ "$arrow" = '->' ] || { holder=$owner; continue; }
			case "$tree " in *" $waiter "*) fact blocked $waiter $holder; name $holder ;; esac
		done <locks
		# /proc/locks names neither the file, nor who has inherited a lock.
		printf '%s\n' [0-9]*/fdinfo/* | xargs grep -l '^lock:' | head -n 200 | while IFS=/ read -r holder _ fd; do
			readlink $holder/fd/$fd | each "held $holder" 1
			name $holder
		done
		for file in $pidfiles; do
			read -r holder <$file
			case $holder in '' | *[!0-9]*) ;; *) name $holder && fact pidfile $holder $file ;; esac
			holder=
		done
	}

	unset IFS
	tree='' moving='' locking='' filing='' sockets='' pidfiles='' room=200
	for pid; do
		[ $((room -= 1)) -ge 0 ] || break
		slurp $pid/stat || continue
		fact proc $pid "$text"
		tree="$tree $pid"
		# These wait for a lock by sleeping and trying again.
		case $text in
		*' (apt'* | *' (unattended-upgr) '* | *' (apk) '*) locking=yes ;;
		*' (yum) '* | *' (dnf'* | *' (zypper) '*)
			locking=yes pidfiles='/run/yum.pid /run/zypp.pid /var/lib/dnf/rpmdb_lock.pid /var/cache/dnf/*_lock.pid'
			;;
		esac
		threads $pid
	done
	[ $room -lt 0 ] || fact listed
	fact arch "$(uname -m)"
	for pid in $tree; do descriptors $pid; done

	room=8 last=
	for task in $filing; do
		[ $((room -= 1)) -ge 0 ] || break
		[ "$last" = ${task%%/*} ] || surroundings ${task%%/*}
		last=${task%%/*}
		subject $task
	done
	for protocol in ${sockets:+tcp tcp6 udp udp6}; do
		grep -E " (${sockets#|}) " $networked/net/$protocol | each "socket $protocol" 100
	done
	[ -z "$locking" ] || locks
	[ -z "$moving" ] || sleep 0.1
	for pid in $tree; do slurp $pid/stat && fact later $pid "$text"; done
	exit 0
)
