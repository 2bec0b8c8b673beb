# shellcheck shell=sh disable=SC2034,SC2086,SC2154
# Reading the process table, from /proc or else from ps. Each function that selects
# processes adds their pids to $found, and fails if the table could not be read.

add_found() {
	case " 0 1 $found " in
	*" $1 "*) ;;
	*) found="$found $1" ;;
	esac
}

# grep_proc selects the processes whose /proc file $1 matches the pattern $2. The
# last file is grep's own argument list, which matches: it proves that grep ran.
grep_proc() {
	file=
	set -- -e "$mark=" -e "$2" /proc/[0-9]*/$1 # before the fork, or grep would find itself
	# shellcheck disable=SC2013 # these paths are single words
	for file in $(LC_ALL=C exec grep -lE "$@" /proc/self/cmdline); do
		file=${file#/proc/}
		[ $file = self/cmdline ] || add_found ${file%/*}
	done
	[ "$file" = self/cmdline ]
}

# select_marked selects the processes with $mark in their environment. A ps that
# shows environments shows its own, so finding none means that it does not.
select_marked() {
	if [ "$has_proc" ]; then
		grep_proc environ "$mark="
		return
	fi
	pid=
	for pid in $(env "$mark=1" ps axeww -o pid= -o command= | LC_ALL=C sed -n "/${mark}[=]1/s/^ *\([0-9]*\).*/\1/p"); do
		add_found $pid
	done
	[ "$pid" ]
}

# read_table takes a snapshot for the functions below, unless they have /proc. It
# sets $rows to a word PID:PARENT:GROUP for each process that is not a zombie.
read_table() {
	[ "$has_proc" ] && return
	columns='-o pid= -o ppid= -o pgid='
	rows=$({ ps -A $columns -o stat= || ps -A $columns; } | living_rows)
	rows=$nl$rows
	[ "$rows" != "$nl" ]
}

living_rows() {
	while read -r pid parent leader state; do
		case $state in
		Z*) ;;
		*) echo $pid:$parent:$leader ;;
		esac
	done
}

# select_related selects the processes whose parent is among the pids $2. If $1 is
# "members", it also selects those whose group or session one of them leads.
select_related() {
	pattern=x
	for pid in $2; do pattern="$pattern|$pid"; done
	if [ "$has_proc" ]; then
		# After the name and the state come the parent, the group and the session.
		skipped='([0-9]+ ){0,2}'
		grep_proc stat "\) . ${1:+$skipped}($pattern) "
		return
	fi
	for row in $rows; do
		parent=${row#*:}
		case "$pattern|" in
		*"|${parent%:*}|"*) add_found ${row%%:*} ;;
		*"|${row##*:}|"*) [ -z "$1" ] || add_found ${row%%:*} ;;
		esac
	done
}

# read_stat sets $stat to what follows the name in /proc/$1/stat. The name can
# hold a newline. $stat is empty if the process is gone, or the shell cannot read it.
read_stat() {
	stat=
	while read -r line; do stat=${line##*\) }; done <"/proc/$1/stat"
}

# is_alive reports whether process $1 is in the table, and no zombie.
is_alive() {
	if [ -z "$has_proc" ]; then
		case $rows in
		*"$nl$1:"*) return 0 ;;
		*) return 1 ;;
		esac
	fi
	read_stat $1
	case $stat in
	'') [ -e /proc/$1/stat ] ;;
	[ZX]*)
		# Its first thread has ended, but others may not have.
		set -- /proc/$1/task/*
		[ $# -gt 1 ]
		;;
	esac
}

# has_argument reports whether process $1 has the pattern $2 in its argument list.
# Where the host cannot tell, it reports whether the process exists.
has_argument() {
	if [ "$has_proc" ]; then
		grep -q "$2" /proc/$1/cmdline
	elif ps -p $$ -o pid= >/dev/null; then
		ps -ww -p $1 -o args= | grep -q "$2"
	else
		kill -0 $1
	fi
}
