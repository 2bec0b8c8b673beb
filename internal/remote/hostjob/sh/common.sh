# shellcheck shell=sh disable=SC2012,SC2034,SC2086
# What the wrapper and the scripts that ask about it both need.

# identify sets $boot to this boot's id, or to nothing if the host has none.
identify() {
	read -r boot </proc/sys/kernel/random/boot_id && return
	boot=$(PATH=$PATH:/usr/sbin:/sbin; sysctl -n kern.bootsessionuuid || sysctl -bn kern.boot_id | od -An -tx1 | tr -d ' \n')
}

# examine succeeds if process $1 is alive. It sets $born to what tells it from a
# later one with its pid, and $doing to its state.
examine() {
	born='' doing=''
	if [ -r /proc/self/stat ]; then
		read -r stat <"/proc/$1/stat" || return
		set -- ${stat##*) }
		doing=$1 born=${20}
		[ $1 != Z ] && [ $1 != X ]
	else
		kill -0 "$1" || return
		born=$(LC_ALL=C TZ=UTC ps -o lstart= -p "$1" | tr -d ' ')
	fi
}

# measure sets $out and $err to the sizes of the logs. Some wc would read them.
measure() {
	out=0 err=0
	set -f
	# shellcheck disable=SC2046 # the words are wanted
	set -- $(unset BLOCK_SIZE LS_BLOCK_SIZE QUOTING_STYLE; LC_ALL=C exec ls -lnd stderr stdout)
	set +f
	while [ $# -ge 9 ]; do
		case $9 in stdout) out=$5 ;; stderr) err=$5 ;; esac
		shift 9
	done
}
