# shellcheck shell=sh
# The suite's commands, which doc.go describes. A line before this script sets
# the arguments. Every wait is bounded, in case the driver ends nothing.
mark="${TMPDIR:-/tmp}/transporttest-$2"

byte() {
	# shellcheck disable=SC2059 # the format is the byte, in octal
	printf "\\$(($1 / 64))$(($1 / 8 % 8))$(($1 % 8))"
}

# repeat_line WORD N prints N bytes of lines that hold WORD. OpenBSD has no "head -c".
repeat_line() {
	width=$((${#1} + 1))
	yes "$1" 2>/dev/null | head -n $(($2 / width))
	printf "%.$(($2 % width))s" "$1"
}

# A zombie is dead: in a container nothing may ever collect it.
running() {
	if [ -r /proc/self/stat ]; then
		state=$(cat "/proc/$1/stat" 2>/dev/null)
		state=${state##*") "}
	else
		state=$(ps -o stat= -p "$1" | tr -d ' ')
	fi
	case $state in
	'' | Z* | X*) return 1 ;;
	esac
}

case $1 in
exit) exit "$2" ;;
signal) kill "-$2" $$ ;;
both)
	echo out
	echo err >&2
	;;
bytes)
	i=0
	while [ $i -lt 256 ]; do
		byte $i
		byte $((255 - i)) >&2
		i=$((i + 1))
	done
	;;
flood)
	repeat_line stdout "$2" &
	repeat_line stderr "$2" >&2
	wait
	;;
converse)
	echo ready
	while read -r line; do echo "got $line"; done
	;;
env) /bin/sh -c "[ \"\${$2+set}\" ] && printf '%s\\n' \"\$$2\"" ;;
pwd) pwd -P ;;
pollute)
	export TRANSPORTTEST_STATE=polluted
	cd /dev || exit
	;;
mark) : >"$mark" ;;
unmark) [ -f "$mark" ] && rm "$mark" ;;
alive)
	shift
	for pid; do
		if running "$pid"; then echo "$pid"; fi
	done
	;;
hang)
	sleep 100 &
	echo $$ $!
	wait
	;;
stubborn)
	trap '' TERM HUP
	orphan=$({ exec sleep 100 >/dev/null 2>&1 & echo $!; } | cat) # or ksh93 would wait for it
	sleep 100 &
	echo $$ $! "$orphan"
	wait
	;;
polite)
	# Should the first child get TERM before this shell does, the second keeps
	# the shell there for its own.
	trap ': >"$mark"; exit 0' TERM
	sleep 100 &
	echo $$ $!
	wait
	sleep 10 &
	wait
	;;
later)
	echo $$
	sleep 1
	: >"$mark"
	;;
drain)
	trap '' TERM
	echo $$
	cat >/dev/null && : >"$mark"
	;;
spew)
	echo $$
	if [ "$2" = 2 ]; then exec yes >&2; fi
	exec yes
	;;
*)
	echo "no such verb: $1" >&2
	exit 64
	;;
esac
