#!/bin/dash
# The ps of a host without /proc. It refuses what a script cannot rely on in
# FreeBSD, OpenBSD and macOS alike, and has procps answer the rest from a mount
# namespace that has /proc. It runs setuid root, as the ps of macOS does.
set -f

refuse() {
	echo "ps: $1" >&2
	exit 1
}

# add_columns LIST reads the argument of one -o.
add_columns() {
	# POSIX and FreeBSD take all that follows "=" for the heading, so
	# "pid=,ppid=" is one column there and two elsewhere.
	case $1 in
	*=*[,\ ]*) refuse "$1: a heading runs to the end of the argument" ;;
	esac
	IFS=', '
	for column in $1; do
		case ${column%%=*} in
		# POSIX
		args | comm | etime | group | nice | pcpu | pgid | pid | ppid | rgroup | ruser | time | tty | user | vsz) ;;
		# All three systems, and procps too
		%cpu | %mem | command | flags | gid | lstart | pri | rgid | rss | ruid | start | stat | svgid | svuid) ;;
		sig | sigcatch | sigignore | sigmask | tpgid | tt | ucomm | uid | wchan) ;;
		# Their state has the letters that follow the first.
		state) column=stat${column#state} ;;
		*) refuse "${column%%=*}: keyword not found" ;;
		esac
		columns="$columns -o $column"
	done
	unset IFS
}

# The options that are left out, such as -f, -g and -u, differ in meaning.
columns='' chosen='' others=false detached=false environment='' width=79
# All three take their first options without a dash, and then "e" adds the environment.
case ${1-} in
[a-zA-Z]*)
	first=$1
	shift
	set -- "-$first" "$@"
	case $first in *e*) environment=e ;; esac
	;;
esac
while getopts :AaeU:o:p:t:wx option; do
	case $option in
	A) others=true detached=true ;;
	a) others=true ;;
	x) detached=true ;;
	e) ;; # With a dash, it adds the environment on FreeBSD and OpenBSD, and is -A on macOS.
	o) add_columns "$OPTARG" ;;
	p | t | U)
		case $chosen$OPTARG in
		*[,\ ]*) refuse "-$option $OPTARG: OpenBSD selects by one value only" ;;
		esac
		chosen="-$option $OPTARG"
		;;
	w) width=$((width == 79 ? 131 : 131072)) ;;
	:) refuse "option requires an argument -- $OPTARG" ;;
	*) refuse "illegal option -- $OPTARG" ;;
	esac
done
shift $((OPTIND - 1))
[ $# -eq 0 ] || refuse "illegal argument: $1"

if [ -z "$chosen" ]; then
	case $others,$detached in
	true,true) chosen=-A ;;
	false,true) chosen="-U $(id -ru)" ;;
	*) chosen=a ;; # Those that have a terminal; procps cannot also select by user.
	esac
fi
# shellcheck disable=SC2086 # The variables hold several arguments.
PATH=/.lab/private/bin exec /.lab/nsenter --mount=/.lab/private/with-proc \
	ps --cols "$width" $environment $chosen ${columns:--o pid,tt,stat,time,command}
